"""Processor time and peak memory of compiling a spec, and one with ten times its lines."""

import argparse
import gc
import time
import timeit
import tracemalloc

from measuring import table

import decisionlang as dl

START = "group none order file weight w ~ normal(0, 1) let v0 = w\n"
LINES = {
    "chained `let`s": "feature x{at} let v{next} = v{at} + x{at}",
    "weights and reports": "weight w{at} ~ normal(0, 1) report v{next} = w{at} * w",
    "sets and literals": "set S{at} {{ a{at}, b{at} }} let v{next} = w * sum({{ a{at}: 1, else: 2 }})",
    "functions": "let f{at}(a) = a * {at} let v{next} = f{at}(v{at})",
    "chained memories": "memory v{next} = 0 update v{next} = v{at} + 1",
    "decisions": "feature x{at} decision v{next}: bool ~ logistic(w * x{at}) mask when x{at} > 1 and v{next}",
    "states per row": "state v{next}: bool per row ~ logistic(v{at})",
    "updates of one memory": "feature x{at} update m = m + x{at} let v{next} = m",
}


def spec(line, count):
    lines = (line.format(at=at, next=at + 1) for at in range(count))
    return (
        f"{START}memory m = 0\n"
        + "\n".join(lines)
        + f"\nlet last = v{count} decision done: bool ~ logistic(last)"
    )


def cost(text):
    seconds = min(timeit.repeat(lambda: dl.compile(text), gc.enable, time.process_time, repeat=3, number=1))
    gc.collect()
    tracemalloc.start()
    dl.compile(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def compare(name, count):
    few, many = (cost(spec(LINES[name], lines)) for lines in (count, 10 * count))
    return name, f"{many[0]:.2f}", f"{many[0] / few[0]:.1f}", f"{many[1]:.0f}", f"{many[1] / few[1]:.1f}"


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--lines", type=int, default=5000)
    lines = options.parse_args().lines
    dl.compile(spec(LINES["functions"], 1))
    header = [f"{lines:,} lines of", "seconds", "times a tenth's", "peak MB", "times a tenth's"]
    table(header, [compare(name, lines // 10) for name in LINES])
