"""One tracker round of talk.dec, beside one call of an empty jitted function."""

import jax
import numpy as np
from measuring import ROOT, best_time, table

import decisionlang as dl

ROUNDS = 5000


def main():
    model, rng = dl.load(ROOT / "specs" / "talk.dec"), np.random.default_rng(0)
    tracker = model.tracker({"slip": 0.1, "restless": 0.1, "persuasion": 0.5})
    speech, moves = (
        rng.choice(["silence", "offer", "threat"], (ROUNDS, 2)),
        rng.choice(["c", "d"], (ROUNDS, 2)),
    )
    rounds = np.hstack([speech, moves]).tolist()

    def play():
        for says, heard, action, partner_action in rounds:
            tracker.observe(says=says, heard=heard)
            tracker.predict("action")
            tracker.observe(action=action, partner_action=partner_action)
            tracker.belief("expert")
            tracker.next_row()

    empty, argument = jax.jit(lambda x: x), jax.numpy.zeros(())

    def call():
        for _ in rounds:
            empty(argument).block_until_ready()

    ours, theirs = (best_time(function)[0] / ROUNDS * 1e6 for function in (play, call))
    table(
        ["round, µs", "empty call, µs", "calls per round"],
        [[f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}"]],
    )


if __name__ == "__main__":
    main()
