"""Which of several fits of the same data would predict new data best."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from decisionlang.errors import DataError, UsageError, counted, listed
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.ranking import Comparison
from decisionlang.tasks import inputs
from decisionlang.tasks.arguments import whole_number
from decisionlang.workflows.comparing import leaving_out
from decisionlang.workflows.comparing.leaving_out import Estimates
from decisionlang.workflows.comparing.matching import match
from decisionlang.workflows.comparing.pointwise import Pointwise
from decisionlang.workflows.comparing.units import Units, common_units
from decisionlang.workflows.reopening import as_fit, holds_data, members, reopen

FOLDS = 5


def compare(
    fits: Any,
    data: Any = None,
    *,
    unit: str | None = None,
    folds: int | None = None,
    refit: bool = True,
    seed: int = 0,
    progress: Callable[[str, int, int], None] | None = None,
) -> Comparison:
    """Ranks fits, or saved fits' paths, given as a list or as a dict by name.

    `nuts` fits are compared by PSIS-LOO, and are fitted again without the units for which that is
    unreliable, unless `refit` is false. `mle` fits are compared by AIC. Any others, those with survey
    weights, and all if `folds` is given, are cross-validated. `unit` is `row`, or a column whose rows are
    left out together; by default, the outermost `group` key.
    """
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    if unit is not None and not isinstance(unit, str):
        raise UsageError.of("`unit` is `row`, or the name of a column")
    named = _named(fits)
    criterion = _criterion(named, folds, refit)
    count = FOLDS if folds is None else whole_number(folds, "folds", 2)
    pieces = {name: reopen(result, data, f"`{name}`") for name, result in named.items()}
    datasets = {name: [piece.dataset for piece in each] for name, each in pieces.items()}
    matched = match(datasets)
    units = common_units(list(datasets.values()), matched, unit)
    shuffled = rng.permutation(len(units.copies))

    found = {name: Estimates(len(units.copies)) for name in named}
    for (name, total), of_rows in zip(found.items(), units.of_rows, strict=True):
        report = progress or (lambda *_: None)
        for piece, rows in zip(pieces[name], of_rows, strict=True):
            pointwise, estimates = Pointwise(piece, rows, units), Estimates(total.count)
            if criterion == "loo":
                leaving_out.by_psis(pointwise, estimates, rng, functools.partial(report, name))
            elif criterion == "aic":
                leaving_out.at_optimum(pointwise, estimates)
            wanted = (criterion == "kfold") | (estimates.unreliable & refit)
            queue = shuffled[wanted[shuffled] & np.isin(shuffled, pointwise.units)]
            for fold in range(refits := min(count, len(queue))):
                report(f"{name}: fitting again", fold, refits)
                leaving_out.by_refitting(pointwise, np.sort(queue[fold::count]), estimates, rng)
            total.add(estimates, pointwise.units)

    rows = float(
        np.concatenate([each.multiplicity for each in next(iter(datasets.values()))])[matched[0]].sum()
    )
    comparison = Comparison(
        criterion=criterion,
        unit=units.kind,
        key=units.key,
        units=len(units.copies),
        rows=len(matched[0]),
        folds=min(count, len(units.copies)) if criterion == "kfold" else None,
        fits=_ranked(named, found, units, criterion, rows),
        warnings=[text for name in named for text in _warnings(name, named[name], found[name], units)],
        notes=_notes(named, units, data),
    )
    for note in comparison.notes:
        inputs.log.info("note: %s", note)
    for warning in comparison.warnings:
        inputs.log.warning("warning: %s", warning)
    return comparison


def _named(fits: Any) -> dict[str, Fit | GroupedFit]:
    if isinstance(fits, GroupedFit) or not isinstance(fits, Iterable) or isinstance(fits, str):
        fits = [fits]
    named: dict[str, Fit | GroupedFit] = {}
    for given, source in fits.items() if isinstance(fits, Mapping) else ((None, each) for each in fits):
        result = as_fit(source)
        spec = Path(next(iter(next(iter(members(result).values())).sources), "fit")).stem
        stem = os.fspath(source) if isinstance(source, str | os.PathLike) else spec
        name = stem = stem if given is None else str(given)
        for number in range(2, len(named) + 2):
            name = f"{stem} ({number})" if name in named else name
        if isinstance(result, GroupedFit) and (missing := [*result.failures, *result.pending]):
            message = f"`{name}` has no fit for {result.by} {listed(missing, 'or')}, so it cannot be compared"
            raise DataError.of(message, hint="fit it again, leaving out with `--where` any group that fails")
        named[name] = result
    if not named:
        raise UsageError.of("there is no fit to compare")
    return named


def _method(result: Fit | GroupedFit) -> str:
    return next(iter(members(result).values())).method


def _criterion(named: Mapping[str, Fit | GroupedFit], folds: int | None, refit: bool) -> str:
    methods = sorted(set(map(_method, named.values())))
    # AIC's penalty holds only where each row counts as one observation.
    if any("survey_weights" in fit.options for each in named.values() for fit in members(each).values()):
        methods = ["--survey-weights"]
    if folds is None and methods in (["nuts"], ["mle"]):
        return "loo" if methods == ["nuts"] else "aic"
    if not refit:
        reason = "`--folds`" if folds else f"a comparison of {listed(methods)} fits"
        raise UsageError.of(f"{reason} needs each spec to be fitted again", hint="leave out `--no-refit`")
    return "kfold"


@np.errstate(invalid="ignore")
def _standard_error(terms: Array, units: Units) -> float:
    """Of their total."""
    times = units.copies**2 if units.is_survey else units.copies
    return float(np.sqrt(times @ (terms - np.average(terms, weights=units.copies)) ** 2))


@np.errstate(invalid="ignore")
def _ranked(
    named: Mapping[str, Fit | GroupedFit],
    found: Mapping[str, Estimates],
    units: Units,
    criterion: str,
    rows: float,
) -> list[dict[str, Any]]:
    copies = units.copies
    totals = {name: float(copies @ each.left_out) - each.parameters for name, each in found.items()}
    order = sorted(totals, key=lambda name: np.nan_to_num(-totals[name], nan=np.inf))
    records = []
    for name in order:
        own, best = found[name], order[0]
        record: dict[str, Any] = {"name": name, "method": _method(named[name])}
        if criterion == "aic":
            height, count = totals[name] + own.parameters, own.parameters
            record |= {"log_likelihood": height, "parameters": count, "aic": -2 * totals[name]}
            record["bic"] = float(count * np.log(rows) - 2 * height)
        else:
            record |= {"elpd": totals[name], "se": _standard_error(own.left_out, units)}
        scale = -2 if criterion == "aic" else 1
        record["difference"] = scale * (totals[name] - totals[best]) + 0.0
        record["difference_se"] = abs(scale) * _standard_error(own.left_out - found[best].left_out, units)
        if criterion == "loo":
            shapes = own.pareto_k[~np.isnan(own.pareto_k)]
            record |= {
                "p_loo": float(copies @ (own.fitted - own.left_out)),
                "pareto_k_max": float(shapes.max()) if len(shapes) else None,
                "pareto_k_limit": float(own.k_limit),
                "pareto_k_high": int(own.unreliable.sum()),
                "reliable": not own.doubtful.any(),
            }
        if criterion != "aic":
            record["refits"] = own.refits
        records.append(record | {"converged": named[name].converged and not own.unconverged})
    return records


def _warnings(name: str, result: Fit | GroupedFit, found: Estimates, units: Units) -> Iterable[str]:
    if not result.converged:
        yield f"`{name}` did not converge, so its place in the ranking may be wrong"
    elif found.unconverged:
        yield f"{found.unconverged} of the {counted(found.refits, 'refit')} of `{name}` did not converge"
    if doubtful := int(found.doubtful.sum()):
        yield (
            f"leave-one-out is unreliable for `{name}`: Pareto k is above {found.k_limit:.2f} for "
            f"{counted(doubtful, units.kind)}. Without `--no-refit`, it is fitted again with those left out"
        )
    if impossible := int(np.isinf(found.left_out).sum()):
        yield f"`{name}` gives probability 0 to {counted(impossible, units.kind)} that it was not fitted to"


def _notes(named: Mapping[str, Fit | GroupedFit], units: Units, data: Any) -> list[str]:
    notes = []
    if units.cuts:
        notes.append(
            "rows are left out one at a time, each given the rows before it, so this judges how well a "
            "known player or sequence is predicted, and not a new one"
        )
    if data is not None and all(map(holds_data, named.values())):
        notes.append("every fit holds its own data, so the data that was given is not used")
    return notes
