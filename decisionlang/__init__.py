"""A small language for models of how people decide."""

import importlib
from typing import TYPE_CHECKING, Any

from decisionlang.errors import DataError, DecisionError, SpecError, UsageError

if TYPE_CHECKING:
    from decisionlang.model import Model, compile, load
    from decisionlang.results.fit import Fit, GroupedFit
    from decisionlang.results.storage import load_fit
    from decisionlang.workflows.demos import demo

__all__ = [
    "DataError",
    "DecisionError",
    "Fit",
    "GroupedFit",
    "Model",
    "SpecError",
    "UsageError",
    "compile",
    "demo",
    "load",
    "load_fit",
]

# Imported on first use, so that `import decisionlang` costs next to nothing.
_HOMES = {
    "Model": "model",
    "compile": "model",
    "load": "model",
    "Fit": "results.fit",
    "GroupedFit": "results.fit",
    "load_fit": "results.storage",
    "demo": "workflows.demos",
    "recover": "workflows.recovery",
    "compare": "workflows.comparison",
    "report": "workflows.reporting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
