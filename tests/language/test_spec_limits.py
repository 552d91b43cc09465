import json
import os
import subprocess
import sys
import tracemalloc

import pytest
from speaking import ANY_DECISION, value_of

import decisionlang as dl
from decisionlang import limits
from decisionlang.analysis.statements import build_story
from decisionlang.errors import Source
from decisionlang.syntax import lalr
from decisionlang.syntax.parser import parse_spec


def repeated(line, count):
    return "".join(line.format(at=at, next=at + 1) + "\n" for at in range(count))


PAST_A_LIMIT = {
    "1,000,000 characters": "#" * limits.SPEC_CHARACTERS,
    "nested more than 100 deep": "let x = " + "-" * 5000 + "1",
    "150 levels": "let f0(a) = a " + repeated("let f{next}(a) = f{at}(a)", 200) + "let x = f200(1)",
    "100,000 repeated parts": "feature x let f0(a) = a "
    + repeated("let f{next}(a) = f{at}(a) + f{at}(a)", 40)
    + "let y = f40(x)",
    "100,000 options": "set S { 1..100001 }",
    "1,000,000,000 entries": "set A, B, C { 1..1000 } let x = A * B * C",
    "500,000 options": repeated("set S{at} {{ 1..100000 }}", 5000),
    "50,000,000 entries": "set A, B { 1..1000 } let t = A * B " + repeated("let t{at} = t + {at}", 5000),
    "80 sets": f"set S {{ a }} feature x[{'S, ' * 80}]",
    "1,000 parts": "set S { a } let d0 = uniform() "
    + repeated("let d{next} = mix(0.5, d{at}, d{at})", 40)
    + "decision some: many(S) ~ d40",
    "100,000 combinations": "set S { 1..100 } group none order file state a, b, c: S ~ uniform() "
    "decision d: bool ~ a + b > c",
}


CAPPED = """
import json, resource, sys
import decisionlang as dl

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for text in json.load(sys.stdin):
    try:
        dl.compile(text)
    except dl.SpecError as error:
        print(json.dumps([each.message for each in error.diagnostics]))
"""


def test_a_spec_past_a_limit_gets_one_error_that_names_it_in_bounded_time_and_memory():
    texts = json.dumps([text + ANY_DECISION for text in PAST_A_LIMIT.values()])
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", CAPPED], input=texts, text=True, env=one_thread)
    for limit, (message,) in zip(PAST_A_LIMIT, map(json.loads, printed.splitlines()), strict=True):
        assert limit in message


def test_includes_cannot_multiply(tmp_path):
    for at in range(30):
        (tmp_path / f"{at}.dec").write_text(f'include "{at + 1}.dec" ' * 2)
    (tmp_path / "30.dec").write_text("")
    with pytest.raises(dl.SpecError, match="at most 100 includes"):
        dl.load(tmp_path / "0.dec")


def test_includes_count_towards_the_characters(tmp_path):
    (tmp_path / "notes.dec").write_text("#" * 600_000)
    with pytest.raises(dl.SpecError, match="1,000,000 characters"):
        dl.compile('include "notes.dec" ' * 2, name=str(tmp_path / "main.dec"))


def calls_to_compile(text):
    """Unlike time, this does not depend on how busy the machine is."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        assert dl.compile(text).graph
    finally:
        sys.setprofile(None)
    return count


def test_ten_times_the_lines_cost_ten_times_the_work():
    line = (
        "feature x{at} weight w{at} ~ normal(0, 1) let f{at}(a) = a * w{at} memory m{at} = 0\n"
        "then d{next}: bool ~ logistic(f{at}(x{at}) + d{at} + m{at}) mask when d{next} and x{at} > 1"
    )
    start = "group none order file decision d0: bool ~ uniform()\n"
    lalr.parser()
    few, many = (calls_to_compile(start + repeated(line, count)) for count in (20, 200))
    assert many < 12 * few


def peak_bytes(text):
    statements = parse_spec(Source("spec", text))
    tracemalloc.start()
    try:
        build_story(statements)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_chain_of_lets_takes_memory_in_proportion_to_its_length():
    line, end = "feature x{at} let v{next} = v{at} + x{at}", "decision on: bool ~ logistic(v{})"
    few, many = (
        peak_bytes(f"let v0 = 0 {repeated(line, count)}{end.format(count)}") for count in (100, 1000)
    )
    assert many < 12 * few


def test_a_long_chain_reads_all_its_features():
    text = "let v0 = 0 " + repeated("feature x{at} let v{next} = v{at} + x{at}", 100)
    assert value_of("v100", text, {f"x{at}": [at] for at in range(100)}) == sum(range(100))


def test_the_parser_is_kept_on_disk_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("DECISIONLANG_CACHE", str(tmp_path))
    fresh, text = lalr.parser.__wrapped__, "let x = match { a not in b: 1, else: 2 }"
    expected = fresh().parse(text, start="spec")
    (kept,) = (path for path in tmp_path.rglob("*") if path.is_file())
    with monkeypatch.context() as patch:
        patch.setattr("lark.Lark.__init__", None)
        assert fresh().parse(text, start="spec") == expected
    kept.write_bytes(kept.read_bytes()[:-100])
    assert fresh().parse(text, start="spec") == expected
