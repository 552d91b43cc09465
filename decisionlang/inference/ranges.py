"""Where a search looks, in coordinates that are all of about unit scale."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from decisionlang.engine.units import NORMAL_QUANTILES


class Ranges(NamedTuple):
    prior: np.ndarray
    """[evenly spaced levels, dimension]: the quantiles of each coordinate."""
    likely: np.ndarray
    """The same, but as the data's units suggest wherever they tell more than the prior."""
    prior_centre: np.ndarray
    centre: np.ndarray
    """The middle of `likely`, but that hidden states tend to last."""
    shares: np.ndarray
    bounded: np.ndarray
    """Whether each coordinate is of a Dirichlet's shares, and whether of any weight with a limit."""
    rugged: list[np.ndarray]
    """Coordinates along which there may be many peaks. Those in one array are different players'."""
    smooth: list[np.ndarray]
    """The same for those along which there may be a few."""

    def standardised(self, which: np.ndarray) -> Ranges:
        """With standard normals in place of these coordinates."""
        prior, likely = (
            np.where(which, NORMAL_QUANTILES[:, None], each) for each in (self.prior, self.likely)
        )
        return self._replace(
            prior=prior, likely=likely, prior_centre=self.prior_centre * ~which, centre=self.centre * ~which
        )

    def of(self, coordinates: np.ndarray) -> Ranges:
        """Of these coordinates alone, in this order."""
        places = np.full(len(self.centre), -1)
        places[coordinates] = np.arange(len(coordinates))
        parts: list[Any] = [
            each[..., coordinates]
            if isinstance(each, np.ndarray)
            else [places[line] for line in each if (places[line] >= 0).all()]
            for each in self
        ]
        return Ranges(*parts)


def at_levels(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """[count, coordinates], for levels from 0 to 1 of that shape or [count, 1]."""
    place = levels * (len(quantiles) - 1)
    below = np.minimum(place.astype(int), len(quantiles) - 2)
    low, high = (quantiles[each, np.arange(quantiles.shape[1])] for each in (below, below + 1))
    return low + (place - below) * (high - low)
