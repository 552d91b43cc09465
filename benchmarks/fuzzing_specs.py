"""Feeds damaged specs to the parser or to the whole pipeline, and prints each traceback or hang once.

A spec must run, or get an error that has a place. tests/language runs a short, seeded round of the same.
"""

import argparse
import logging
import random
import signal
import sys
import time
import traceback

from measuring import ROOT, table

sys.path.insert(0, str(ROOT / "tests/language"))

import mutants

HANG_SECONDS = 60
COMPILING_SHARE = 0.02


def parser_case(rng):
    text = mutants.garbled(rng)
    return text, lambda: mutants.parses(text)


def checker_case(rng):
    text = mutants.mutant(rng)
    return text, lambda: mutants.runs(text, rng, compiling=rng.random() < COMPILING_SHARE)


TARGETS = {"parser": parser_case, "checker": checker_case}


def hang(*_):
    raise TimeoutError(f"no answer in {HANG_SECONDS} seconds of processor time")


def fuzz(target, minutes, seed):
    began, failures, cases, accepted = time.monotonic(), set(), 0, 0
    signal.signal(signal.SIGPROF, hang)
    while time.monotonic() - began < 60 * minutes:
        text, attempt = TARGETS[target](random.Random(f"{seed} {cases}"))
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            accepted += attempt()
        except Exception as fault:
            place = traceback.extract_tb(fault.__traceback__)[-1][:2]
            if place not in failures:
                print(f"case {cases}:\n{text!r}\n{traceback.format_exc()}", flush=True)
            failures.add(place)
        cases += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    times = f"{time.monotonic() - began:.0f}", f"{time.process_time():.0f}"
    header = ["target", "wall seconds", "CPU seconds", "cases", "accepted", "distinct failures"]
    table(header, [(target, *times, f"{cases:,}", f"{accepted:,}", len(failures))])
    return len(failures)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("target", choices=TARGETS)
    options.add_argument("--minutes", type=float, default=15)
    options.add_argument("--seed", type=int, default=0)
    logging.disable()
    sys.exit(bool(fuzz(**vars(options.parse_args()))))
