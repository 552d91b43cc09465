import importlib.metadata

import pytest

from decisionlang.cli.main import COMPLETION_VARIABLE, main


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"decisionlang {importlib.metadata.version('decisionlang')}\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_script_calls_back(shell, capsys):
    assert main(["completion", shell]) == 0
    assert f"{COMPLETION_VARIABLE}={shell}_complete" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fi", ["plain,filter", "plain,fit"]),
        ("fit a.dec a.csv --meth", ["plain,--method"]),
        ("fit --method m", ["plain,map", "plain,mle"]),
        ("fit a.dec mo", ["file,mo"]),
        ("score --weights fi", ["file,fi"]),
        ("score --via ex", []),
    ],
)
def test_completion(typed, offered, monkeypatch, capsys):
    monkeypatch.setenv(COMPLETION_VARIABLE, "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"decisionlang {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert main([]) == 0 and capsys.readouterr().out.split() == offered


@pytest.mark.parametrize(
    ("line", "hint"),
    [("fits a.dec a.csv", "did you mean `fit`?"), ("fit a.csv a.dec", "goes before the data")],
)
def test_slips_in_the_command_line(line, hint, capsys):
    assert main(line.split()) == 2 and hint in capsys.readouterr().err
