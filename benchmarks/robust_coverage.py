"""How often the 94% intervals of `mle` hold the truth, where players differ and the spec ignores that.

Each player has a constant and a slope of their own, and every other player is treated. The truth is the
population-averaged model, by quadrature. `python benchmarks/robust_coverage.py [STUDIES]`
"""

import logging
import sys

import numpy as np
from scipy import optimize, special, stats

import decisionlang as dl

WEIGHTS, SPREADS = np.array([-0.3, 0.6, 0.5]), np.array([[0.7], [0.5]])
LINKS = {"logistic": stats.logistic, "probit": stats.norm}
SIZES = {"equal": [60], "uneven": [20, 40, 160]}


def averaged(link):
    cells = np.array([(1, x, arm) for x in (-1, 1) for arm in (0, 1)])
    nodes, masses = special.roots_hermitenorm(40)
    chances = link.cdf((cells @ WEIGHTS)[:, None] + np.linalg.norm(SPREADS) * nodes) @ masses / masses.sum()

    def loss(point):
        return -chances @ link.logcdf(cells @ point) - (1 - chances) @ link.logsf(cells @ point)

    return optimize.minimize(loss, WEIGHTS, tol=1e-10).x


def coverage(law, clusters, sizes, studies):
    model = dl.compile(
        f"group id feature x, arm weight c, b, k ~ flat() decision y: bool ~ {law}(c + b * x + k * arm)"
    )
    rng, player = np.random.default_rng(0), np.repeat(range(clusters), np.resize(sizes, clusters))
    design = np.array([np.ones(len(player)), np.resize([-1, 1], len(player)), player % 2])
    truth, hits = averaged(LINKS[law]), []
    for _ in range(studies):
        own = (SPREADS * rng.normal(size=(2, clusters)))[:, player]
        y = rng.random(len(player)) < LINKS[law].cdf(WEIGHTS @ design + (own * design[:2]).sum(axis=0))
        data = {"id": player, "x": design[1], "arm": design[2], "y": y}
        ends = model.fit(data, method="mle", starts=1).summary().select("low", "high").to_numpy()
        hits.append((ends[:, 0] < truth) & (truth < ends[:, 1]))
    return np.mean(hits, axis=0)


def main():
    logging.getLogger("decisionlang").setLevel(logging.ERROR)
    studies = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| model | cluster sizes | 5 clusters | 10 | 40 |\n|---|---|---|---|---|")
    for law, sizes in [("logistic", "equal"), ("logistic", "uneven"), ("probit", "uneven")]:
        found = (coverage(law, clusters, SIZES[sizes], studies) for clusters in (5, 10, 40))
        cells = [", ".join(f"{100 * each:.1f}" for each in row) for row in found]
        print(f"| `{law}` | {sizes} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
