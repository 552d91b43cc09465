import numpy as np

from decisionlang.cli.estimates import _ranges
from decisionlang.results.quantity import Quantity


def test_the_median_of_four_players_lies_between_the_middle_two():
    values, no = np.array([[[1.0, 2.0, 4.0, 8.0]]]), np.zeros(4, bool)
    (row,) = _ranges(Quantity("w", "weight", (("id", tuple("abcd")),), values, no, no, per="id"), False)
    assert list(map(float, row[2:])) == [1, 1.75, 3, 5, 8]
