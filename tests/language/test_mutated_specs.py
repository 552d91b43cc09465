import random

import pytest
from mutants import ORIGINALS, garbled, mutant, parses, runs


@pytest.mark.parametrize("text", ORIGINALS, ids=range(len(ORIGINALS)))
def test_the_originals_run(text):
    assert runs(text, random.Random(0))


def test_a_spec_with_a_slip_runs_or_gets_a_located_error():
    rng = random.Random(0)
    assert sum(runs(mutant(rng), rng) for _ in range(120)) > 10


def test_garbled_text_parses_or_gets_a_located_error():
    rng = random.Random(0)
    assert 0 < sum(parses(garbled(rng)) for _ in range(150)) < 150
