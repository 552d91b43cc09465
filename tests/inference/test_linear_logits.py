import numpy as np
import pytest
from scipy import optimize, special

import decisionlang as dl
from decisionlang.engine.compiling import compilations

MODEL = dl.compile("""
set Mode { a, b, c }
feature x[Mode]
feature shut[Mode]: bool
weight asc[Mode except a], slope ~ normal(0, 5)
decision choice: Mode ~ softmax(asc + 2 * slope * x + 0.3 * x) mask when shut
""")


def trips(rows):
    rng = np.random.default_rng(0)
    x, shut = rng.normal(size=(3, rows)), (rng.random((3, rows)) < 0.2) * [[0], [1], [1]]
    noisy = np.array([[0], [0.5], [-0.5]]) + x + rng.gumbel(size=x.shape) - 1e3 * shut
    columns = {
        f"{name}_{mode}": table[at]
        for name, table in (("x", x), ("shut", shut))
        for at, mode in enumerate("abc")
    }
    return columns | {"choice": np.array(list("abc"))[noisy.argmax(axis=0)]}, x, shut, noisy.argmax(axis=0)


@pytest.mark.parametrize("rows", [300, 110_000])
def test_the_peak_and_its_errors_need_no_compilation(rows):
    data, x, shut, chosen = trips(rows)
    design = np.stack([*np.broadcast_to(np.eye(3)[1:, :, None], (2, 3, rows)), 2 * x])

    def chances(weights):
        return special.softmax(np.where(shut, -np.inf, np.tensordot(weights, design, 1) + 0.3 * x), axis=0)

    def scores(weights):
        return design[:, chosen, np.arange(rows)] - (design * chances(weights)).sum(axis=1)

    peak = optimize.root(lambda weights: scores(weights).sum(axis=1), np.zeros(3), tol=1e-12).x
    inverse = np.linalg.inv(-optimize.approx_fprime(peak, lambda weights: scores(weights).sum(axis=1), 1e-6))
    sandwich = inverse @ scores(peak) @ scores(peak).T @ inverse
    before = compilations()
    fit = MODEL.fit(data, method="mle")
    assert fit.converged and compilations() == before
    found = fit.summary().filter(fixed=False)
    np.testing.assert_allclose(found["estimate"], peak, atol=1e-7)
    np.testing.assert_allclose(found["sd"], np.sqrt(np.diag(inverse)), rtol=1e-4)
    np.testing.assert_allclose(found["robust_sd"], np.sqrt(np.diag(sandwich)), rtol=1e-4)
    assert fit.log_likelihood == pytest.approx(np.log(chances(peak)[chosen, np.arange(rows)]).sum())
