"""Checks on the arguments of a Python call, which the command line's parser makes for itself."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from decisionlang.errors import UsageError, did_you_mean, listed

T = TypeVar("T")

READING = ("where", "score_where", "hide", "blank", "row_weights", "survey_weights")


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError.of(f"`{name}` must be a whole number from {least} up, not `{value}`")
    return int(value)


def checking_keywords(owner: type[T]) -> type[T]:
    """Makes each public method refuse an unknown keyword at once. `**reading` stands for `READING`."""
    for name, method in list(vars(owner).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(owner, name, _checked(method))
    return owner


def _checked(method: Callable[..., T]) -> Callable[..., T]:
    _, *names = inspect.signature(method).parameters
    known = [each for name in names for each in (READING if name == "reading" else [name])]

    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> T:
        if unknown := [name for name in keywords if name not in known]:
            hint = did_you_mean(unknown[0], known) or f"it takes {listed(known, most=len(known))}"
            raise UsageError.of(f"`{method.__name__}` has no option `{unknown[0]}`", hint=hint)
        return method(*arguments, **keywords)

    return call
