"""Nested logits whose fitted scale no one who maximises utility could have."""

from __future__ import annotations

import numpy as np

from decisionlang.analysis.linear import only_weights
from decisionlang.data.weights import Values
from decisionlang.graph.evaluator import evaluate
from decisionlang.graph.nodes import Role
from decisionlang.graph.story import Story

_BELOW_ONE = 0.999


def warnings(story: Story, weights: Values) -> list[str]:
    found = []
    for scale in filter(only_weights, story.nest_scales):
        nests = [f"the nest `{option}`" for axis in scale.axes for option in axis.options] or ["the nests"]
        read = ", ".join(f"`{each.name}`" for each in scale.reading(Role.WEIGHT)) or "fixed"
        found += [
            f"the scale of {nest} ({read}) is {value:.3g}, below 1: options there are less alike than "
            "others, not more, which maximising utility cannot explain. Group the options otherwise, or keep "
            f"the scale from 1 up with `min = 1` in its prior. mlogit would report 1 / scale, {1 / value:.3g}"
            for nest, value in zip(nests, np.ravel(evaluate(scale, weights)), strict=True)
            if value < _BELOW_ONE
        ]
    return list(dict.fromkeys(found))
