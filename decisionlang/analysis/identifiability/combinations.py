"""Weights that move together unnoticed, the combinations of them that are known, and how to say so."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from decisionlang.analysis.identifiability.expansion import Atom, Product
from decisionlang.errors import listed
from decisionlang.graph.evaluator import Evaluator
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array

INVOLVED = 1e-4
"""A movement below this part of what it could be is rounding."""
_MOST_SHOWN = 6


def own_names(weight: Weight) -> list[str]:
    """Of each entry, with one name for all the labels of a `per` weight."""
    axes = weight.variable.axes
    return list(entry_names(weight.name, axes[:-1] if weight.per else axes))


def echelon(rows: Array) -> Array:
    """The same span, from rows that start with a 1 and hold as many zeros as elimination gives."""
    rows, done = np.array(rows), 0
    for column in range(rows.shape[1]):
        if done == len(rows):
            break
        rows[done:] /= np.linalg.norm(rows[done:], axis=1, keepdims=True)
        pivot = done + abs(rows[done:, column]).argmax()
        if abs(rows[pivot, column]) > INVOLVED:
            rows[[done, pivot]] = rows[[pivot, done]]
            lead = rows[done] / rows[done, column]
            rows -= rows[:, column, None] * lead
            rows[done], done = lead, done + 1
    return np.where(abs(rows) > INVOLVED * abs(rows).max(axis=1, keepdims=True, initial=0) / 10, rows, 0.0)


def product_values(products: Sequence[Product], weights: Mapping[Node, Array]) -> Array:
    """[products, draws]"""
    evaluator = Evaluator(list(dict.fromkeys(atom.node for product in products for atom, _ in product)))
    pairs = zip(evaluator.outputs, evaluator(weights), strict=True)
    tables = {node: table.reshape(node.type.size, -1) for node, table in pairs}
    found = np.ones((len(products), max(table.shape[-1] for table in weights.values())))
    with np.errstate(all="ignore"):
        for row, product in zip(found, products, strict=True):
            for atom, power in product:
                row *= tables[atom.node][atom.entry] ** power
    return found


def _atom_text(story: Story, atom: Atom) -> str | None:
    node = atom.node
    if any(each.role is not Role.WEIGHT for each in node.reads):
        return None
    names = [node.name] if isinstance(node, Variable) else []
    names += [name for name, mark in story.values.items() if mark.node is node]
    # Inside a function, the text names its parameters and not the weights.
    if node.span and all(each.name in node.span.text for each in node.reads):
        names.append(node.span.text if node.span.text.startswith(f"{node.op}(") else f"({node.span.text})")
    return list(entry_names(names[0], node.axes))[atom.entry] if names else None


def _in_order(product: Product) -> list[tuple[Atom, int]]:
    return sorted(product, key=lambda pair: (pair[1] < 0, pair[0].node.serial, pair[0].entry))


def nameable(story: Story, products: Iterable[Product]) -> list[Product]:
    """Those that can be written down, in the order of their weights."""
    kept = {each for each in products if each and all(_atom_text(story, atom) for atom, _ in each)}
    return sorted(kept, key=lambda each: [(a.node.serial, a.entry, -power) for a, power in _in_order(each)])


@dataclass(frozen=True)
class Combination:
    """A sum of multiples of products of weights."""

    terms: Mapping[Product, float]
    text: str
    names: frozenset[str]
    """The entries that it reads."""

    @classmethod
    def of(cls, story: Story, terms: Mapping[Product, float]) -> Combination:
        unit = next(iter(terms.values()))
        terms = {product: _tidied(factor / unit) for product, factor in terms.items()}
        text = "".join(_term_text(story, *term) for term in terms.items()).removeprefix(" + ")
        atoms = [atom for product in terms for atom, _ in product]
        names = [_atom_text(story, atom) or "" for atom in atoms if isinstance(atom.node, Variable)]
        inner = {each for atom in atoms if not isinstance(atom.node, Variable) for each in atom.node.reads}
        names += [name for each in inner for name in entry_names(each.name, each.axes)]
        return cls(terms, text, frozenset(names))

    def values(self, weights: Mapping[Node, Array]) -> Array:
        return np.array(list(self.terms.values())) @ product_values(list(self.terms), weights)


def _tidied(factor: float) -> float:
    short = float(f"{factor:.4g}")
    return short if abs(short - factor) < 1e-6 * abs(factor) else factor


def _term_text(story: Story, product: Product, factor: float) -> str:
    text = f"{abs(factor):.6g}"
    for atom, power in _in_order(product):
        text += f" {'*' if power > 0 else '/'} {_atom_text(story, atom)}"
        text += f" ** {abs(power)}" * (abs(power) > 1)
    return f" {'+' if factor > 0 else '-'} {text.removeprefix('1 * ')}"


def unmoved(
    story: Story, products: Sequence[Product], probes: Iterable[tuple[Array, Array]]
) -> list[Combination]:
    """The products, and the sums of them, that no unnoticed direction changes.

    Each probe is the products' slopes at another point, and the directions that go unnoticed there.
    """
    moves, rank = np.zeros((len(products), 0)), -1
    for slopes, flat in probes:
        reach = np.linalg.norm(slopes, axis=1, keepdims=True)
        if rank < 0:
            first, unit = slopes, np.where(reach > 0, reach, 1.0)
            moving = np.linalg.norm(slopes @ flat, axis=1) > INVOLVED * unit[:, 0]
            still = np.flatnonzero(~moving & (reach[:, 0] > 0)).tolist()
            found = [Combination.of(story, {products[at]: 1.0}) for at in still]
            if not moving.any():
                return found
        moves = np.hstack([moves, slopes @ flat / unit / (reach / unit)[moving].max()])
        vectors, sizes, _ = np.linalg.svd(moves[moving])
        if rank == (rank := int((sizes > INVOLVED / 10).sum())) or rank == moving.sum():
            break
    else:
        return found
    kept = [product for product, is_kept in zip(products, moving, strict=True) if is_kept]
    return found + [
        Combination.of(story, {kept[at]: row[at] / unit[moving][at, 0] for at in np.flatnonzero(row)})
        for row in echelon(vectors[:, rank:].T)
        # Shares add up to 1 whatever the data says.
        if np.linalg.norm(row @ (first / unit)[moving]) > INVOLVED
        and np.linalg.norm(row @ moves[moving]) < INVOLVED * np.linalg.norm(abs(row) @ abs(moves[moving]))
    ]


@dataclass(frozen=True)
class Tangle:
    """Entries that can move together, in so many directions, while no probability changes."""

    names: list[str]
    directions: int
    is_silent: bool
    """Whether no probability changes with any one of them either."""
    is_relative: bool = False


def tangles(
    names: Sequence[str], involved: Array, silent: Array, relative: Collection[str] = ()
) -> list[Tangle]:
    """`involved` is [names, directions]. Those that no probability feels come last, as one.

    Of the `per` entries that are `relative`, the data knows all but the common level.
    """
    network = nx.Graph((int(name), -1 - int(direction)) for name, direction in np.argwhere(involved))
    found, idle = [], []
    for component in sorted(map(sorted, nx.connected_components(network)), key=max):
        members, directions = [at for at in component if at >= 0], [-1 - at for at in component if at < 0]
        if all(names[at] in relative for at in members):
            found.append(Tangle([names[at] for at in members], len(directions), False, is_relative=True))
        elif len(members) == 1 or silent[directions].all():
            idle += [at for at in members if names[at] not in relative]
        else:
            found.append(Tangle([names[at] for at in members], len(directions), False))
    return found + [Tangle([names[at] for at in sorted(idle)], len(idle), True)] * bool(idle)


def about(tangle: Tangle, found: Sequence[Combination]) -> list[Combination]:
    """Those that read it, less the products that are a shorter one times weights from outside."""
    own = [each for each in found if each.names.intersection(tangle.names)]
    inside = [
        next(iter(each.terms)) for each in own if len(each.terms) == 1 and each.names <= {*tangle.names}
    ]
    return [
        each
        for each in own
        if len(each.terms) > 1 or not any(other < next(iter(each.terms)) for other in inside)
    ]


def what_is_known(
    tangle: Tangle, combinations: Sequence[Combination], value: Callable[[Combination], str] = lambda _: ""
) -> str:
    own = [f"`{each.text}`{value(each)}" for each in about(tangle, combinations)]
    if not own:
        return "only a combination of them is known"
    if len(own) > _MOST_SHOWN:
        own[_MOST_SHOWN:] = [f"{len(own) - _MOST_SHOWN} more like them"]
    return f"only {', '.join(own[:-1])} and {own[-1]} are known" if own[1:] else f"only {own[0]} is known"


def remedy(story: Story, tangle: Tangle) -> str:
    if tangle.is_silent:
        return (
            "A term that is the same for every option cancels out, and one that never applies has no effect; "
            "remove it, or give it a feature that varies"
        )
    for weight in story.weights:
        axes = weight.variable.axes
        if tangle.is_relative and tangle.names[-1] in (own := own_names(weight)):
            entry = list(entry_names(weight.name, axes))[own.index(tangle.names[-1]) * len(axes[-1])]
            return (
                f"Measure them against one, as with `--set '{entry}=0'`, or use a method with a proper prior"
            )
        if (
            len(axes) == 1 == tangle.directions
            and tangle.names == own_names(weight)
            and np.isinf(weight.bounds).all()
        ):
            fixed = f"{weight.name}[{axes[0]} except {axes[0].options[-1]}]"
            return f"Measure them against one option, which `{fixed}` fixes at 0"
    shared = {name for each in story.weights if not each.per for name in own_names(each)}
    last = [name for name in tangle.names if name in shared][-1:] or tangle.names[-1:]
    count = "one" if tangle.directions == 1 else f"{tangle.directions} of them"
    return f"Pin {count}, as with `--set '{last[0]}=…'`, or replace them with fewer weights"


def names_of(tangle: Tangle) -> str:
    return listed(tangle.names, most=30)
