"""Decisions whose utility is a sum of coefficient(weights) x column(data), which need no expression graph."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from decisionlang.analysis.linear import LinearForm, as_entry, linear_form, only_weights
from decisionlang.data.contradictions import at_chosen
from decisionlang.data.dataset import Dataset
from decisionlang.data.merging import merge
from decisionlang.data.weights import Values
from decisionlang.engine import faults, logit_sums
from decisionlang.engine.direct import Direct, General
from decisionlang.engine.transforms import reordered
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import Evaluator, at_rows, descend, evaluate, over_rows
from decisionlang.graph.story import Factor
from decisionlang.graph.zeros import reads_weights
from decisionlang.ops.library import Library
from decisionlang.ops.types import Array

_MOST_COLUMN_ENTRIES = 100_000_000
_MANY_ROWS = 100_000
_FEW_COLUMNS = 8
# Below this, exp cannot overflow, even summed over many options.
SAFE_EXPONENT = 600.0


def fastest_form(decision: Factor, dataset: Dataset) -> Direct:
    rows = np.flatnonzero(dataset.taken(decision) & (dataset.multiplicity > 0))
    if (unsure := np.isnan(dataset.per_row(decision.when)[rows])).any():
        raise faults.undefined(dataset, decision, rows[unsure], dataset.values, {})
    utility = decision.law.utility
    if utility and len(rows) and not decision.domain.many and not reads_weights(decision.domain.open):
        keys = [each.per for each in dataset.story.weights if each.per and not each.per.axes]
        keys = [key for key in dict.fromkeys(keys) if (at_rows(dataset.values[key], rows) >= 0).all()]
        form, options = linear_form(utility, keys), len(decision.domain.outcomes)
        if form and options > 1 and len(form.columns) * options * len(rows) <= _MOST_COLUMN_ENTRIES:
            columns, offset = _contrasts(form, decision, dataset, rows)
            chosen_is_open = dataset.per_row(at_chosen(decision, decision.domain.open))[rows] == 1
            if np.isfinite(columns).all() and (offset < np.inf).all() and chosen_is_open.all():
                is_shared = all(map(only_weights, form.coefficients))
                return (Logit if is_shared else PanelLogit)(
                    decision, dataset, rows, form, Contrasts(columns, offset)
                )
    return General(decision, dataset, rows)


class Contrasts(NamedTuple):
    """How much more utility each other option has than the chosen one: coefficients @ columns + offset."""

    columns: Array
    offset: Array
    """-inf where the option is closed."""


class Logit(Direct):
    """A softmax whose utility is a sum of coefficient(weights) x column(data)."""

    def __init__(
        self, decision: Factor, dataset: Dataset, rows: Array, form: LinearForm, found: Contrasts
    ) -> None:
        self.coefficients = form.coefficients
        tables, places, signs = zip(*map(as_entry, form.coefficients), strict=True)
        distinct = list(dict.fromkeys(tables))
        starts = dict(zip(distinct, np.cumsum([0, *(each.type.size for each in distinct)]), strict=False))
        self._evaluator, self._signs = Evaluator(distinct), np.array(signs)[:, None]
        self._order = np.add([starts[each] for each in tables], places)
        self.sites, kinds = found, np.arange(len(rows))
        if _worth_merging(found, len(rows)):
            examples, kinds = merge(found, len(rows))
            self.sites = Contrasts(*(each.take(examples, axis=-1) for each in found))
        super().__init__(decision, dataset, rows, kinds, self.sites.offset.shape[-1])

    def parameters(self, xp: Library, known: Values) -> list[Array]:
        return list(self.stacked(xp, known))

    def stacked(self, xp: Library, known: Values) -> Array:
        """[coefficients, draws]. Whole tables are joined, since hundreds of slices are slow to compile."""
        tables = [each.reshape(-1, each.shape[-1]) for each in self._evaluator(known, xp)]
        draws = max(each.shape[-1] for each in tables)
        return (
            reordered(xp, xp.concatenate([over_rows(each, draws, xp) for each in tables]), self._order)
            * self._signs
        )

    def site_terms(self, xp: Library, parameters: list[Array], sites: Contrasts) -> Array:
        _, top, total = rival_odds(xp, parameters, sites)
        return -(top + xp.log(total))

    def spread(self) -> Array:
        """The columns' products, whose rank says which coefficients the data can tell apart."""
        columns = self.sites.columns.reshape(len(self.coefficients), -1)
        return columns @ columns.T

    def derivatives(self, coefficients: Array) -> tuple[Array, Array]:
        """The log likelihood's gradient by the coefficients, and minus its Hessian."""
        return logit_sums.sums(self.sites.columns, self.sites.offset, self.repeats, coefficients)[1:]


class PanelLogit(Direct):
    """A `Logit` whose coefficients differ from player to player. Each player's sites lie together."""

    def __init__(
        self, decision: Factor, dataset: Dataset, rows: Array, form: LinearForm, found: Contrasts
    ) -> None:
        self.coefficients, self._evaluator = form.coefficients, Evaluator(form.coefficients)
        self._keys = [each for each in self._evaluator.inputs if not reads_weights(each)]
        self._read = [each for each in self._evaluator.inputs if reads_weights(each)]
        keys = [over_rows(at_rows(dataset.values[key], rows), len(rows)) for key in self._keys]
        players = merge(keys, len(rows)).kinds
        examples, kinds = merge([players, *found], len(rows))
        # A small saving is not worth a shape that depends on the choices, and so a program of its own.
        if 2 * len(examples) > len(rows):
            examples = np.argsort(players, kind="stable")
            kinds = np.argsort(examples)
        self.players = players[examples]
        self.sites = (
            Contrasts(*(each.take(examples, axis=-1) for each in found)),
            [key[examples] for key in keys],
        )
        super().__init__(decision, dataset, rows, kinds, len(examples))

    def parameters(self, xp: Library, known: Values) -> list[Array]:
        return [known[variable] for variable in self._read]

    def coefficients_at(self, xp: Library, parameters: list[Array], keys: list[Array]) -> list[Array]:
        return self._evaluator(dict(zip([*self._read, *self._keys], [*parameters, *keys], strict=True)), xp)

    def site_terms(self, xp: Library, parameters: list[Array], sites: tuple[Contrasts, list[Array]]) -> Array:
        _, top, total = rival_odds(xp, self.coefficients_at(xp, parameters, sites[1]), sites[0])
        return -(top + xp.log(total))


def _worth_merging(found: Contrasts, rows: int) -> bool:
    """If even a tenth of many rows had a twin, about 20 would meet theirs in a sample of this size."""
    if rows < _MANY_ROWS:
        return True
    some = np.random.default_rng(0).choice(rows, int(20 * rows**0.5), replace=False)
    return len(some) - len(merge([each.take(some, axis=-1) for each in found], len(some)).examples) > 20


def rival_odds(
    xp: Library, coefficients: list[Array] | Array, sites: Contrasts, guarded: bool = True
) -> tuple[Array, Array, Array]:
    """Each other option's odds against the chosen one over exp(top), top, and the odds of all options."""
    if len(coefficients) > _FEW_COLUMNS and np.size(coefficients[0]) == 1:
        contrast = sites.offset + xp.tensordot(xp.asarray(coefficients).ravel(), sites.columns, 1)
    else:
        contrast = sum(
            (each * column for each, column in zip(coefficients, sites.columns, strict=True)), sites.offset
        )
    # Where top is above 0, the chosen option's own term is far too small to matter.
    top = xp.maximum(xp.max(contrast, (0,)) - SAFE_EXPONENT, 0.0) if guarded else 0.0
    odds = xp.exp(contrast - top)
    return odds, top, 1 + xp.sum(odds, (0,))


@np.errstate(all="ignore")
def _contrasts(form: LinearForm, decision: Factor, dataset: Dataset, rows: Array) -> tuple[Array, Array]:
    axes = decision.domain.axes
    chosen = dataset.values[decision.cell][rows].astype(np.intp)[None]
    others = np.arange(len(axes[0]) - 1)[:, None]
    others = others + (others >= chosen)

    # What the columns share is worked out once.
    wanted = [nodes.spread(node, axes) for node in (decision.domain.open, *form.columns, form.offset)]
    readers = Counter(arg for node in descend(wanted) for arg in set(node.args))
    shared = [node for node, count in readers.items() if count > _FEW_COLUMNS and node.args]
    known = dataset.values | dict(zip(shared, dataset.evaluate(shared), strict=True))
    some = slice(None) if len(rows) == len(dataset) else rows
    tables = (over_rows(at_rows(evaluate(node, known), some), len(rows)) for node in wanted)
    is_open = np.take_along_axis(next(tables), others, 0)
    found = np.empty((len(form.columns) + 1, *others.shape))
    for contrast, values in zip(found, tables, strict=True):
        np.subtract(
            np.where(others < chosen, values[:-1], values[1:]),
            np.take_along_axis(values, chosen, 0),
            out=contrast,
        )
    if not (is_open == 1).all():
        found *= is_open
        found[:-1, is_open == 0], found[-1, is_open == 0] = 0.0, -np.inf
    return found[:-1], found[-1]
