"""Where each coordinate may lie, by its prior and by the data's units: what the search draws from."""

from __future__ import annotations

import numpy as np

from decisionlang.analysis.linear import is_affine, only_weights
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import Logit, PanelLogit
from decisionlang.engine.transforms import Piece
from decisionlang.engine.units import LEVELS, NORMAL_QUANTILES, Unit, units
from decisionlang.graph.nodes import Node, Role, descend
from decisionlang.graph.story import Story, Weight
from decisionlang.inference.ranges import Ranges
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_BELOW, _MIDDLE, _ABOVE = (round(level * (len(LEVELS) - 1)) for level in (0.16, 0.5, 0.84))
_UNIFORM_LOGIT_SD = 1.7


def has_one_peak(likelihood: Likelihood, coordinates: Coordinates, method: str) -> bool:
    """Logits that are linear in the weights do, unless a heavy-tailed prior disagrees with the data."""
    free = frozenset(weight.variable for weight in coordinates.owners)
    heavy = {each.variable for each in coordinates.owners if each.prior_name == "student_t" and not each.per}
    return all(
        isinstance(part, Logit | PanelLogit)
        and all(
            is_affine(each, free) and (method == "mle" or not each.reads & heavy)
            for each in part.coefficients
        )
        for part in likelihood.parts
    )


@np.errstate(all="ignore")
def ranges(likelihood: Likelihood, coordinates: Coordinates, method: str) -> tuple[Array, Array, Ranges]:
    """The origin and the unit of each coordinate, and the ranges in those units."""
    weights = sorted(dict.fromkeys(coordinates.owners), key=_vagueness)
    found = units(likelihood.dataset, weights)
    size, centre = coordinates.dimension, coordinates.unconstrain()
    prior, likely = np.zeros((2, len(LEVELS), size))
    origin, is_rugged = np.zeros(size), np.zeros(size, bool)
    lines: list[Array] = []
    in_distances = _in_distances(likelihood.graph.story)
    for piece, span in coordinates.spans.items():
        weight = piece.weight
        prior[:, span] = likely[:, span] = centre[span] + NORMAL_QUANTILES[:, None] * _prior_sd(piece)
        if weight.is_simplex or weight not in found:
            continue
        values, is_located = _suggested(piece, found[weight])
        table = _unconstrained(piece, values)
        is_used = np.isfinite(table).all(axis=0) & (table[_ABOVE] > table[_BELOW])
        if method != "mle" and _vagueness(weight) < 3 and weight.prior_name != "student_t":
            usual = piece.value(NUMPY, prior[[_BELOW, _ABOVE], span].T)
            # A size alone does not say where a distance is 0, so it overrules only a far vaguer prior.
            width = (values[_ABOVE] - values[_BELOW]) * (1e3 if weight.variable in in_distances else 1)
            is_used &= is_located | (width < abs(usual[:, 1] - usual[:, 0]))
        likely[:, span] = np.where(is_used, table, prior[:, span])
        origin[span] = np.where(is_used, table[_MIDDLE], 0.0)
        is_rugged[span] = is_located & (is_located.any() and _is_curved(likelihood.graph.story, weight))
        is_rugged[span] |= weight.variable in in_distances
        lines += list(np.arange(size)[span].reshape(-1, piece.labels or 1))
    bounded = (coordinates.bounded_sides > 0) | np.array(
        [w.prior.log_scale for w in coordinates.owners], bool
    )
    origin, spread = np.where(bounded, origin, likely[_MIDDLE]), (likely[_ABOVE] - likely[_BELOW]) / 2
    unit = np.where(bounded | (spread == 0), 1.0, spread)
    tables = prior, likely, centre, _lasting(coordinates, likely[_MIDDLE])
    prior, likely, prior_centre, centre = ((each - origin) / unit for each in tables)
    shares = np.array([weight.is_simplex for weight in coordinates.owners], bool)
    rugged, smooth = ([line for line in lines if is_rugged[line].all() == kind] for kind in (True, False))
    return origin, unit, Ranges(prior, likely, prior_centre, centre, shares, bounded, rugged, smooth)


def _lasting(coordinates: Coordinates, centre: Array) -> Array:
    """With most of each row of a transition matrix on its diagonal."""
    centre = centre.copy()
    for piece, span in coordinates.spans.items():
        weight, axes = piece.weight, piece.weight.variable.axes
        if weight.is_simplex and (origin := axes.index(axes[weight.share_axis])) < weight.share_axis:
            options = np.indices(weight.excepted.shape)
            stays = options[origin] == options[weight.share_axis]
            centre[span] = piece.unconstrain(
                (weight.parameters[0] * np.where(stays, 8 * len(axes[origin]), 1)).ravel()
            )
    return centre


def _vagueness(weight: Weight) -> int:
    """The number of sides on which its range is open, or 3 for an improper prior."""
    open_sides = sum(not np.isfinite(bound).all() for bound in weight.bounds)
    return 3 if open_sides and weight.prior_name in ("flat", "jeffreys") else open_sides


def _prior_sd(piece: Piece) -> Array:
    weight = piece.weight
    if not piece.size:
        return np.zeros(0)
    sd = piece.sketch(NUMPY, [each[..., None] for each in weight.parameters])[1][:, 0]
    if weight.prior.keywords and all(piece.sides):
        low, high, width = (each.ravel()[piece.entries] for each in (*weight.bounds, weight.parameters[-3]))
        sd = 4 * width / (high - low)
    return np.minimum(sd, _UNIFORM_LOGIT_SD) if any(piece.sides) else sd


def _suggested(piece: Piece, unit: Unit) -> tuple[Array, Array]:
    """The quantiles of each entry's value, or NaN; and whether they are those of data it is compared with."""
    weight = piece.weight
    size, low, high = (each.ravel()[piece.entries] for each in (unit.size, *weight.bounds))
    places = unit.places.reshape(-1, len(LEVELS))[piece.entries].T
    # Beside an entry that is fixed at 0, the others are differences.
    is_located = (places[_ABOVE] > low) & (places[_BELOW] < high) & ~weight.excepted.any()
    distance = size / 2 * np.exp(1.2 * NORMAL_QUANTILES[:, None])
    values = np.where(
        low >= 0, low + distance, np.where(high <= 0, high - distance[::-1], size * NORMAL_QUANTILES[:, None])
    )
    fits = (values[_BELOW] > low) & (values[_ABOVE] < high) & (8 * size < high - low)
    values = np.where(is_located, places, np.where(fits, values, np.nan))
    margin = np.minimum(values[_ABOVE] - values[_BELOW], high - low) / 100
    return np.where(values <= low, low + margin, np.where(values >= high, high - margin, values)), is_located


def _unconstrained(piece: Piece, values: Array) -> Array:
    tables = np.full((len(values), piece.weight.excepted.size), np.nan)
    tables[:, piece.entries] = values
    return np.where(np.isnan(values), np.nan, np.sort([piece.unconstrain(each) for each in tables], axis=0))


def _in_distances(story: Story) -> set[Node]:
    """The weights in a difference from data whose sign is dropped, as in `(x / width - centre) ** 2`."""
    roots = [factor.log_table for factor in story.factors] + [carry.source for carry in story.carries]
    unsigned = [
        node.args[0]
        for node in descend(roots, lambda node: not node.reads_weights)
        if node.op == "abs"
        or (node.op == "*" and node.args[0] is node.args[1])
        or (node.op == "**" and node.args[1].op == "constant" and not (node.args[1].detail % 2).any())
    ]
    return {
        variable
        for node in descend(unsigned, lambda node: node.op in ("+", "-") or not node.reads_weights)
        if node.op in ("+", "-") and not only_weights(node)
        for variable in node.reading(Role.WEIGHT)
    }


def _is_curved(story: Story, weight: Weight) -> bool:
    """Whether the likelihood may have many peaks along this weight alone."""
    return any(
        weight.variable in factor.reads
        and not (factor.law.utility and is_affine(factor.law.utility, frozenset([weight.variable])))
        for factor in story.factors
    ) or any(weight.variable in carry.source.reads for carry in story.carries)
