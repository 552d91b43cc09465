"""How often `compare` picks the spec that made the data, with and without hidden states.

python benchmarks/comparing.py [--datasets 10] [--draws 500]
"""

import argparse
import logging

import numpy as np

import decisionlang as dl

HEAD = "group id\norder round\nfeature gold ~ normal(0, 1)\nweight w ~ normal(0, 2)\n"
SPECS = {
    "greedy": (HEAD + "decision dig: bool ~ logistic(w * gold)", {"w": 1.0}),
    "habit": (
        HEAD + "weight habit ~ normal(0, 2)\n"
        "decision dig: bool ~ logistic(w * gold + habit * (2 * previous(dig, false) - 1))",
        {"w": 1.0, "habit": 0.6},
    ),
    "moods": (
        HEAD + "weight zeal ~ halfnormal(2)\nweight swing ~ uniform(0, 0.5)\nstate keen: bool ~ uniform()\n"
        "decision dig: bool ~ logistic(w * gold + zeal * (2 * keen - 1))\nupdate keen ~ tremble(keen, swing)",
        {"w": 1.0, "zeal": 1.5, "swing": 0.05},
    ),
    "tastes": (
        HEAD + "weight spread ~ halfnormal(1)\nweight taste per id ~ normal(w, spread)\n"
        "decision dig: bool ~ logistic(taste * gold)",
        {"w": 1.0, "spread": 1.0},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=10)
    parser.add_argument("--draws", type=int, default=500)
    arguments = parser.parse_args()
    logging.getLogger("decisionlang").setLevel(logging.ERROR)
    models = {name: dl.compile(text) for name, (text, _) in SPECS.items()}
    design = dict(zip(("id", "round"), np.indices((60, 30)).reshape(2, -1), strict=True))
    print("| true spec | ranked first | clearly beaten | median lead in elpd |\n|---|---|---|---|")
    for truth, (_, weights) in SPECS.items():
        leads, beaten = [], 0
        for seed in range(arguments.datasets):
            data = models[truth].simulate(design, weights, seed=seed).select("id", "round", "gold", "dig")
            fits = {name: each.fit(data, chains=2, draws=arguments.draws) for name, each in models.items()}
            ranked = {fit["name"]: fit for fit in dl.compare(fits).fits}
            own = ranked.pop(truth)
            leads.append(own["elpd"] - max(fit["elpd"] for fit in ranked.values()))
            beaten += -own["difference"] > max(4, 2 * own["difference_se"])
        first = sum(lead > 0 for lead in leads)
        print(f"| {truth} | {first} of {len(leads)} | {beaten} | {np.median(leads):.1f} |", flush=True)


if __name__ == "__main__":
    main()
