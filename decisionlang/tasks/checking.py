"""What a fit's data can and cannot tell, as warnings and marks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from decisionlang.analysis.identifiability.combinations import Combination
from decisionlang.data.weights import Values
from decisionlang.diagnostics import nests, peaks, priors, states
from decisionlang.diagnostics.caveats import CAVEATS
from decisionlang.engine.draws import some_draws
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.medians import COMPARED_DRAWS, better_than_medians
from decisionlang.errors import listed
from decisionlang.inference.density import Density
from decisionlang.inference.optimise import Optimum
from decisionlang.ops.types import Array
from decisionlang.results.quantity import Quantity
from decisionlang.tasks.findings import Findings
from decisionlang.tasks.given import evenly
from decisionlang.tasks.quantities import Reported
from decisionlang.tasks.uncertainty import Errors, Uncertainty

_DRAWS_FOR_A_MEDIAN = 200
_UNNOTICED = 1e-7
_UNIDENTIFIED = [name for name, caveat in CAVEATS.items() if caveat.unidentified]


class Checks:
    """Turns draws or optima into marked quantities, and gathers `warnings` and `notes` on the way."""

    def __init__(self, likelihood: Likelihood, reported: Reported) -> None:
        self.likelihood, self.reported, self.coordinates = likelihood, reported, reported.coordinates
        self.story = likelihood.graph.story
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.stand_in: list[int] | None = None
        """As a `Fit` has it."""

    def of_draws(self, positions: Array, heights: list[float], modes: list[Array]) -> list[Quantity]:
        """`positions` is [chains, draws, dimension]."""
        quantities = self.reported.quantities(positions)
        draws: Values = {
            weight.variable: np.moveaxis(each.values.reshape(-1, *weight.excepted.shape), 0, -1)
            for weight, each in zip(self.story.weights, quantities, strict=False)
        }
        # One chain's, since chains may have swapped the labels of states.
        middle = np.median(positions[0, :: positions.shape[1] // _DRAWS_FOR_A_MEDIAN + 1], axis=0)
        found = Findings(self.likelihood, self.reported, middle, uses_priors=True)
        # The median of a curved ridge lies off it.
        found.check_separation(np.stack([middle, positions[0, -1]], axis=1))
        known = {
            each.text: _known(each, each.values(draws).reshape(positions.shape[:2])) for each in found.known
        }
        found.tell_tangles(lambda each: _in_words(known[each.text].entries()[0].posterior_row()))
        self._check_states(found, middle, uses_priors=True)
        flat = positions.reshape(-1, positions.shape[-1]).T
        found.tell_leans(priors.leaning(found.terms, self.coordinates, flat, draws))
        found.tell_only_prior(priors.only_prior(self.coordinates, draws, spared=found.marked))
        self._check_peaks(found, heights, modes)
        self._check_medians(found, quantities, draws, positions.shape[:2])
        return [*self._marked(found, quantities, found.equivalents()), *known.values()]

    def _check_medians(
        self, found: Findings, quantities: list[Quantity], draws: Values, shape: tuple[int, ...]
    ) -> None:
        medians = {
            variable: each.point()[..., None] for variable, each in zip(draws, quantities, strict=False)
        }
        picked: Array = np.ravel_multi_index(evenly(shape, COMPARED_DRAWS), shape)
        if (best := better_than_medians(found.terms.total, medians, some_draws(draws, picked))) is not None:
            self.stand_in = list(divmod(int(picked[best]), shape[1]))
            self.notes.append(
                "the medians, taken together, lie outside the posterior, so `fit.weights` and the JSON give "
                "one draw as weights; the saved fit has them all"
            )

    def of_optima(
        self, density: Density, best: Optimum, optima: list[Optimum], is_mle: bool
    ) -> tuple[list[Quantity], bool]:
        """And whether `best` is a peak."""
        position, reported = best.position, self.reported
        if not self.coordinates.dimension:
            errors = Errors(*np.full((3, len(reported.names)), np.nan))
            return reported.quantities(position[None, None], **errors._asdict()), best.converged
        found = Findings(self.likelihood, reported, position, uses_priors=not is_mle)
        spread = Uncertainty(self.likelihood, reported, density, best, is_mle, found.flat.directions)
        has_peak = self._check_plateaus(found, spread, is_mle)
        if not is_mle:
            found.check_separation(position[:, None], spared=spread.on_edge)
        known = {each.text: self._known_at(each, spread) for each in found.known}
        found.tell_tangles(lambda each: _in_words(known[each.text].entries()[0].optimum_row(robust=False)))
        self._check_states(found, position, uses_priors=not is_mle)
        weights = self.coordinates.weights(position[:, None])
        found.tell_leans(priors.stopped(found.terms, self.coordinates, weights, spread.edge_names))
        if not is_mle:
            found.tell_only_prior(priors.only_prior_at_mode(self.coordinates, position, spread.root))
        self.notes += spread.notes
        if converged := best.converged and has_peak:
            tops = [each for each in optima if each.converged]
            self._check_peaks(found, [each.value for each in tops], [each.position for each in tops])
            self.notes += peaks.lower([each.value for each in tops])
        errors = spread.of_reported(np.isin(found.caveats, _UNIDENTIFIED))
        quantities = spread.with_steps(reported.quantities(position[None, None], **errors._asdict()))
        level = [spread.runaways, spread.ridges] if is_mle else [spread.runaways]
        pairs = [position[:, None] + each.sum(axis=1)[:, None] * [-10, 10] for each in level if each.size]
        return [*self._marked(found, quantities, found.equivalents() + pairs), *known.values()], converged

    def _check_plateaus(self, found: Findings, spread: Uncertainty, is_mle: bool) -> bool:
        """Whether no weight has run off."""
        names = spread.named(found.mark_separated(spread.runs_off)) or spread.named(spread.runs_off)
        if names:
            advice = "Use `--method map` or `nuts`, and a prior" if is_mle else "Use a prior"
            found.warnings.append(
                f"there is no best value for {listed(names)}: the likelihood levels off without a peak, as "
                "when the features separate the choices perfectly or an option is never chosen, so the "
                f"estimate is where the search stopped. {advice} that you believe"
            )
        if level := spread.named(found.mark("unidentified", spread.is_level)):
            it = "it" if len(level) == 1 else "them"
            found.warnings.append(
                f"the data does not determine {listed(level)}: the best fit stays the same along a change of "
                f"{it}, as when a player has too few rows, a feature never varies within a player, or a "
                "state is never entered. Pin a value with `--set`, or use `nuts`"
            )
        return not names

    def _known_at(self, combination: Combination, spread: Uncertainty) -> Quantity:
        def values(positions: Array) -> Array:
            return combination.values(self.coordinates.weights(positions))[None]

        errors = {name: each.reshape(()) for name, each in spread.errors(values)._asdict().items()}
        return replace(_known(combination, values(spread.position[:, None])), **errors)

    def _marked(self, found: Findings, quantities: list[Quantity], pairs: list[Array]) -> list[Quantity]:
        self.warnings += found.warnings
        self.notes += found.notes
        if pairs := list(filter(np.size, map(self._unnoticed, pairs))):
            values = self.reported.values(np.hstack(pairs)).T.reshape(len(pairs), 2, -1)
            quantities = [
                each if each.kind == "report" else replace(each, equivalents=table)
                for each, table in zip(quantities, self.reported.split(values), strict=True)
            ]
        tables = self.reported.split(found.caveats.astype(str))
        return [
            replace(each, caveats=table, unidentified=np.isin(table, _UNIDENTIFIED))
            for each, table in zip(quantities, tables, strict=True)
        ]

    @np.errstate(invalid="ignore")
    def _unnoticed(self, pair: Array) -> Array:
        """Two positions, brought so close that no row tells them apart: their direction is not exact."""
        middle = pair.mean(axis=1, keepdims=True)
        for ends in (middle + (pair - middle) * part for part in (1.0, 0.1, 0.01)):
            rows = [self.likelihood.by_row(self.coordinates.weights(each[:, None])) for each in ends.T]
            if (abs(rows[0] - rows[1]) < _UNNOTICED).all():
                return ends
        return pair[:, :0]

    def _check_states(self, found: Findings, position: Array, uses_priors: bool) -> None:
        weights = self.coordinates.weights(position[:, None])
        found.tell_swaps(states.interchangeable(found.terms, self.coordinates, weights, uses_priors))
        found.warnings += nests.warnings(self.story, weights)
        self.notes += states.unused(found.terms, self.coordinates, weights)

    def _check_peaks(self, found: Findings, heights: list[float], positions: list[Array]) -> None:
        if len(heights) > 1 and "label" not in found.caveats:
            own = np.flatnonzero(found.caveats[: self.reported.weight_count] == "")
            values = [self.reported.at(position)[own] for position in positions]
            found.warnings += peaks.twins(heights, values, [self.reported.names[at] for at in own])


def _known(combination: Combination, values: Array) -> Quantity:
    return Quantity(combination.text, "report", (), values, np.zeros((), bool), np.zeros((), bool))


def _in_words(record: dict[str, float | None]) -> str:
    interval = "" if record["low"] is None else f"; 94% interval {record['low']:.4g} to {record['high']:.4g}"
    return "" if record["estimate"] is None else f" ({record['estimate']:.4g}{interval})"
