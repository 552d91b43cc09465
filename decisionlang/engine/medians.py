"""Whether each weight's median, taken together, is a point of the posterior. Along a ridge it need not be."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.staging import one_draw
from decisionlang.errors import DataError

COMPARED_DRAWS = 16
# In log units: where the likelihood is nearly flat, the order of the values is noise.
_SLACK = 0.5


def better_than_medians(
    log_likelihood: Callable[[Values], float], medians: Values, draws: Values
) -> int | None:
    """The draw that explains the data best, if the medians explain it worse than most draws do."""

    def height(weights: Values) -> float:
        try:
            return float(np.nan_to_num(log_likelihood(weights), nan=-np.inf))
        except DataError:
            return -np.inf

    heights = [height(one_draw(draws, at)) for at in range(draw_count(draws))]
    is_inside = height(medians) >= sorted(heights)[len(heights) // 4] - _SLACK
    return None if is_inside else int(np.argmax(heights))
