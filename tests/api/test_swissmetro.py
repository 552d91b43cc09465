"""The figures that Biogeme publishes for its logit model, from the survey's own file."""

import pytest

from decisionlang.bundled import SPECS

NAMES = ["asc[train]", "asc[car]", "b_time", "b_cost"]


@pytest.fixture
def fitted(command, real_data):
    def fit(method):
        result = command(
            f"fit --json --method {method}", SPECS / "swissmetro.dec", real_data / "swissmetro.dat"
        )
        assert result.status == 0 and "leaves out 3,960 of 10,728 rows" in result.err
        assert (result.json["rows"], result.json["warnings"]) == (6768, [])
        return result.json

    return fit


def column(fit, key):
    return [fit["weights"][name][key] for name in NAMES]


def test_maximum_likelihood(fitted):
    fit = fitted("mle")
    assert fit["log_likelihood"] == pytest.approx(-5331.252, abs=1e-3)
    assert column(fit, "estimate") == pytest.approx([-0.70119, -0.15463, -1.27786, -1.08379], abs=1e-5)
    assert column(fit, "robust_sd") == pytest.approx([0.0826, 0.0582, 0.104, 0.0682], rel=3e-3)
    assert column(fit, "sd") == pytest.approx([0.0549, 0.0432, 0.0569, 0.0518], abs=1e-4)
    assert fit["reports"]["value_of_time"]["estimate"] == pytest.approx(1.27786 / 1.08379, rel=1e-5)


def test_posterior(fitted):
    fit = fitted("nuts")
    assert column(fit, "mean") == pytest.approx([-0.700, -0.153, -1.28, -1.08], abs=0.01)
    assert column(fit, "sd") == pytest.approx([0.056, 0.043, 0.058, 0.052], rel=0.08)


def test_checking_the_data_raises_no_warning(command, real_data):
    result = command("compile --json", SPECS / "swissmetro.dec", real_data / "swissmetro.dat")
    assert (result.status, result.json["rows"], result.json["warnings"]) == (0, 6768, [])
