"""Commands that need no JAX, as whole processes, beside importing JAX and BlackJAX."""

import argparse
import statistics

from measuring import ROOT, process, table

TALK = ROOT / "specs" / "talk.dec"
YARDSTICK = 'python -c "import jax, blackjax"'
COMMANDS = {
    YARDSTICK: ["-c", "import jax, blackjax"],
    "decisionlang compile talk.dec": ["-m", "decisionlang", "compile", TALK],
    "decisionlang fmt --check talk.dec": ["-m", "decisionlang", "fmt", "--check", TALK],
    'python -c "import decisionlang"': ["-c", "import decisionlang, sys; sys.exit('jax' in sys.modules)"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    # Turns alternate, so that a change in the machine's load falls on all alike. The first fills the caches.
    _, *turns = [
        {name: process(*arguments).seconds for name, arguments in COMMANDS.items()}
        for _ in range(1 + parser.parse_args().repeats)
    ]
    medians = {name: statistics.median(turn[name] for turn in turns) for name in COMMANDS}
    table(
        ["command", "median seconds", "share of the first"],
        [
            [f"`{name}`", f"{seconds:.3f}", f"{seconds / medians[YARDSTICK]:.2f}"]
            for name, seconds in medians.items()
        ],
    )


if __name__ == "__main__":
    main()
