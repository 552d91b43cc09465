"""Changes to the features of a dataset, such as `fare[car] = fare[car] * 1.2`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.analysis.expressions import Checker
from decisionlang.analysis.scope import Scope
from decisionlang.data import recurrence, schema
from decisionlang.data.dataset import Dataset
from decisionlang.data.notes import notes_on_texts
from decisionlang.data.weights import Values
from decisionlang.data.words import trimmed
from decisionlang.errors import DataError, Diagnostic, Source, SpecError, UsageError, did_you_mean, listed
from decisionlang.graph.evaluator import evaluate, over_rows
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.graph.story import Feature
from decisionlang.ops.operators import WHOLE_TOLERANCE
from decisionlang.ops.tables import align
from decisionlang.ops.types import Array, Kind, Type, option_type
from decisionlang.syntax import tree
from decisionlang.syntax.parser import parse_expression
from decisionlang.tasks.inputs import compile_loop, tell

_SIGN = re.compile(r"([-+*/]?)(?<![=!<>])=(?!=)")
_READS = "a what-if reads features, the `let`s made of them, keys, and the columns that `keep` names"
_EXAMPLE = "'fare[car] = fare[car] * 1.2'"


@dataclass(frozen=True)
class WhatIf:
    text: str
    target: tree.Expression
    value: tree.Expression


def parsed(given: Any) -> list[WhatIf]:
    if isinstance(given, Mapping):
        given = [
            f"{name} = {str(value).lower() if isinstance(value, bool) else value}"
            for name, value in given.items()
        ]
    texts = [given] if isinstance(given, str) else given or []
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise UsageError.of(f"`what_if` takes text such as {_EXAMPLE}, or a list of them")
    found = []
    for text in texts:
        if not (sign := _SIGN.search(text)):
            raise UsageError.of(f"`{text}` gives no feature a value", hint=f"write one as in {_EXAMPLE}")
        left, right = text[: sign.start()].strip(), text[sign.end() :].strip()
        sides = left, f"{left} {sign[1]} ({right})" if sign[1] else right
        found.append(WhatIf(text, *(parse_expression(Source("--what-if", side)) for side in sides)))
    return found


@dataclass(frozen=True)
class Cells:
    """Some entries of a feature."""

    feature: Feature
    along: list[int]
    chosen: Array
    """Lines up with the feature's table. An entry that has no cell in the file is never chosen."""


class Editor(Checker):
    """Reads expressions over a dataset's features, in which the labels that the data gave are options too."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(scope := Scope())
        self.dataset, self.values, story = dataset, dict(dataset.values), dataset.story
        self.features = {each.variable.name: each for each in story.features}
        scope.long, scope.values = story.long, {name: each.variable for name, each in self.features.items()}
        for name, mark in story.values.items():
            if all(each.role is Role.FEATURE for each in mark.node.reads):
                scope.values[name] = mark.node
        span = story.decisions[0].span
        scope.declared = dict.fromkeys(scope.values, span)
        self._columns = {name.strip().casefold(): name for name in dataset.table.frame.columns}
        sets = (each for node in scope.values.values() for each in (*node.axes, node.type.options))
        for options in dict.fromkeys(each for each in sets if each and each.name not in scope.values):
            scope.declare(tree.Name(span, options.name), options)

    def check(self, expression: tree.Expression, expected: Type | None = None) -> Node:
        options, listing = expected.options if expected else None, self.dataset.listing
        if options and options.from_data and isinstance(expression, tree.Name | tree.Number | tree.Text):
            word = trimmed(expression.text) if isinstance(expression, tree.Text) else expression.span.text
            labels = listing.labels if listing and options.are_slots else options.options
            if word in labels and not self.scope.is_value(word):
                label = Variable(word, Role.FEATURE, option_type(options), expression.span)
                codes = np.full(len(self.dataset), float(labels.index(word)))
                self.values[label] = listing.slots_of(codes) if listing and options.are_slots else codes
                return label
            if not self.scope.is_value(word):
                hint = did_you_mean(word, labels) or f"it has {listed(labels)}"
                raise SpecError.of(f"the data has no `{options}` called `{word}`", expression.span, hint)
        return super().check(expression, expected)

    def _value(self, what_if: WhatIf, type: Type) -> Array:
        """Besides features, it may read the keys, and the columns that a condition names."""
        scope, dataset = self.scope, self.dataset
        names = [part.text for part, _ in tree.walk(what_if.value) if isinstance(part, tree.Name)]
        decided = {dataset.columns[each.cell][0] for each in dataset.story.decisions}
        readable = {name for name in names if self._columns.get(name.casefold()) not in {None, *decided}}
        scope.keys = {name for name in readable if not scope.owners(name)}
        try:
            node = self.fitted(what_if.value, type, what_if.target.span.text)
        except SpecError as error:
            raise SpecError(
                *(replace(each, hint=each.hint or _READS) for each in error.diagnostics)
            ) from None
        for raw in scope.columns.values():
            column = self._columns[raw.variable.name.casefold()]
            if raw.variable not in self.values:
                self.values[raw.variable] = schema.read_feature(dataset.table, raw, [column])
                tell(notes_on_texts([raw], dataset.table, {raw.variable: [column]}))
        return evaluate(node, self.values)

    def cells(self, target: tree.Expression) -> Cells:
        name = target.table if isinstance(target, tree.Index) else target
        feature = self.features.get(name.text) if isinstance(name, tree.Name) else None
        if feature is None or feature.labels or feature.variable.type.kind is Kind.MAP:
            known = [
                name
                for name, each in self.features.items()
                if not each.labels and each.variable.type.kind is not Kind.MAP
            ]
            hint = (
                f"the spec's are {listed(known)}; `--set` changes a weight" if known else "the spec has none"
            )
            raise SpecError.of(f"`{name.span.text}` is not a feature that can be changed", name.span, hint)
        variable, story = feature.variable, self.dataset.story
        along, indices = list[int](), list[Node]()
        if isinstance(target, tree.Index):
            self.check(target)
            along, indices = self.indices(variable, target.indices)
        depth = len(variable.axes) + 1
        chosen = ~np.reshape(
            feature.excepted, np.shape(feature.excepted) + (1,) * (depth - np.ndim(feature.excepted))
        )
        for at, index in zip(along, indices, strict=True):
            if index.axes:
                raise SpecError.of(
                    "this must be one option", target.span, "for all of them, leave the index out"
                )
            places = np.arange(len(variable.axes[at])).reshape(-1, *[1] * (depth - at - 1))
            chosen = chosen & (places == evaluate(index, self.values))
        if not chosen.any():
            raise SpecError.of(f"`{target.span.text}` has no column: `except` fixes it at 0", target.span)
        if story.long and story.long.options in variable.axes:
            chosen = chosen & (
                align(self.values[story.long.present], story.long.present.axes, variable.axes) == 1
            )
        return Cells(feature, along, chosen)

    def change(self, what_if: WhatIf) -> None:
        cells, span = self.cells(what_if.target), what_if.value.span
        variable, count = cells.feature.variable, len(self.dataset)
        axes = tuple(axis for at, axis in enumerate(variable.axes) if at not in cells.along)
        old, value = self.values[variable], self._value(what_if, variable.type.over(axes))
        new = over_rows(np.where(cells.chosen, np.expand_dims(value, cells.along), old), count)
        problems = {"leaves a value undefined": np.isnan(new) & ~np.isnan(old)}
        if cells.feature.whole:
            problems["gives an integer a fraction; use `round(…)`"] = (
                abs(new - np.round(new)) > WHOLE_TOLERANCE
            )
            new = np.round(new)
        for problem, wrong in problems.items():
            if len(rows := np.flatnonzero(wrong.reshape(-1, count).any(axis=0))):
                raise DataError.of(f"this what-if {problem} ({self.dataset.places(rows)})", span)
        self.values[variable] = new
        tell(list(self._other_readers(cells, what_if)))

    def _other_readers(self, cells: Cells, what_if: WhatIf) -> Iterator[Diagnostic]:
        dataset, variable = self.dataset, cells.feature.variable
        own = dataset.columns[variable]
        if len(own) == variable.type.size:
            touched = np.broadcast_to(cells.chosen.any(axis=-1), variable.type.shape).ravel()
            own = [column for column, is_touched in zip(own, touched, strict=True) if is_touched]
        for other, columns in dataset.columns.items():
            if other is not variable and (shared := {*own} & {*columns} - {None}):
                names = listed(sorted(map(str, shared)))
                message = f"a condition or another feature also reads {names}, and sees no change"
                yield Diagnostic(f"under `{what_if.text}`, {message}", other.span, severity="warning")


def with_features(dataset: Dataset, values: Values) -> Dataset:
    """With memories and `previous` worked out again. The decisions stay as they really were."""
    changed, story = replace(dataset, values=dataset.values | values), dataset.story
    carries = [carry for carry in story.carries if not any(carry.lags(each.name) for each in story.decisions)]
    recurrence.resolve(
        replace(story, factors=[], carries=carries), changed.values, len(changed), compile_loop
    )
    return changed


def applied(dataset: Dataset, what_ifs: Sequence[WhatIf]) -> Dataset:
    """Each change sees those before it."""
    editor = Editor(dataset)
    for what_if in what_ifs:
        editor.change(what_if)
    return with_features(
        dataset, {each.variable: editor.values[each.variable] for each in dataset.story.features}
    )
