import dataclasses
import io
import re
from random import Random

import pytest
from random_syntax import Writer

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.cli.main import main
from decisionlang.errors import Source
from decisionlang.syntax.formatting import format_files, format_text
from decisionlang.syntax.parser import parse_spec

LAID_OUT = """\
# Ways to go.
set Way { north = "N" | 'say "n"', south = -1 }
set Dx { -7..7 }

feature gold[Way except north], state: bool from "{}_x"  # beside
weight w per id ~ normal(0, 1, min = -1)                 # and aligned

let pull(x) = -x ** 2 - gold[Dx.-1] if x not in [1, 2] else (x + 1) * 2
let worth = match way {
  # above an arm
  north | south: 1,  # beside it
  else: 0,
  # before the end
}
decision way: Way when state
  ~ softmax(
    a_coefficient_with_a_long_name * a_feature_with_a_long_name
    + another_coefficient_with_a_long_name * another_feature_with_a_long_name
  )
  # above a mask
  mask when not gold
# The end.
"""
UNTIDY = """

# Ways to go.
set Way{north='N'|'say "n"',south=-1,}set Dx{-7 .. 7}


feature gold[ Way except north ],state:bool
   from "{}_x" # beside
weight w per id~normal(0,1,min=-1)# and aligned

let pull (x)=- x**2-gold[Dx . -1]if x not  in[1,2]else(x+1)*2
let worth=match way{

# above an arm
north|south:1 # beside it
,else:0
      # before the end
}decision way:Way when state~softmax(a_coefficient_with_a_long_name*a_feature_with_a_long_name+
another_coefficient_with_a_long_name*another_feature_with_a_long_name)
# above a mask
mask when not gold
# The end."""


def shape(part):
    if dataclasses.is_dataclass(part):
        return type(part), *(shape(value) for name, value in vars(part).items() if name != "span")
    return tuple(map(shape, part)) if isinstance(part, tuple) else part


def comments(text):
    return [each.rstrip() for each in re.findall(r"""".*?"|'.*?'|(#.*)""", text) if each]


def test_the_layout():
    assert format_text(UNTIDY) == LAID_OUT


@pytest.mark.parametrize("commented", [0, 0.03, 0.5])
def test_the_tree_and_the_comments_are_kept_and_a_second_run_changes_nothing(commented):
    for seed in range(12):
        writer = Writer(Random(f"{seed} {commented}"))
        text = writer.spaced(writer.spec(), commented)
        formatted = format_text(text)
        assert shape(parse_spec(Source("", formatted))) == shape(parse_spec(Source("", text))), text
        assert comments(formatted) == comments(text), text
        assert format_text(formatted) == formatted, text
        assert not re.search(r"[ \t\r]\n|\n\n\n|\n\n\Z|\A\n", formatted), text


def test_spacing_has_no_say_in_the_layout():
    for seed in range(10):
        writer = Writer(Random(seed))
        words = writer.spec()
        assert format_text(writer.spaced(words)) == format_text(" ".join(words))


@pytest.mark.parametrize("joint", [" + ", " and ", " if a else "])
def test_long_statements_are_broken_to_fit(joint):
    names = [f"name_{number}" for number in range(60)]
    text = f"feature {', '.join(names)} keep {joint.join(names)} let x = f([{', '.join(names)}], 1)"
    assert max(map(len, format_text(text).splitlines())) <= 110


@pytest.mark.parametrize(("text", "formatted"), [("", ""), (" \n", ""), ("\ufeff #a ", "#a\n")])
def test_a_spec_without_statements(text, formatted):
    assert format_text(text) == formatted


def test_brackets_are_followed_to_the_limit_and_refused_past_it():
    assert format_text("keep " + "(a + " * 99 + "a" + ")" * 99).count("(") == 99
    with pytest.raises(dl.SpecError, match="nested more than"):
        format_text("keep " + "(" * 2000 + "a" + ")" * 2000)


def test_the_bundled_specs_are_formatted():
    assert format_files(SPECS, check=True) == []


@pytest.fixture
def specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"parts/a.dec": UNTIDY, ".venv/b.dec": UNTIDY, "tidy.dec": LAID_OUT}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, newline="\r\n")
    return lambda: {path.name: path.read_bytes() for path in tmp_path.rglob("*.dec")}


def test_check_names_the_files_and_formatting_touches_no_others(specs, capsys):
    before = specs()
    assert main(["fmt", "--check"]) == 1 and specs() == before
    assert capsys.readouterr().out == "parts/a.dec\n"
    assert main(["fmt"]) == 0 and specs() == before | {"a.dec": LAID_OUT.encode()}
    assert main(["fmt", "--check", "parts", "tidy.dec"]) == 0


def test_a_syntax_error_leaves_every_file_as_it_was(specs, tmp_path, capsys):
    (tmp_path / "wrong.dec").write_text("let x = a && b")
    before = specs()
    assert main(["fmt"]) == 1 and specs() == before
    assert "wrong.dec:1:11" in capsys.readouterr().err


def test_standard_input(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(UNTIDY))
    assert main(["fmt", "-"]) == 0 and capsys.readouterr().out == LAID_OUT
