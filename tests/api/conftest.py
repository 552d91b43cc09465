import json
import shutil
from dataclasses import dataclass

import pytest

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.cli.main import main
from decisionlang.workflows.boomtown_maps import PLAYERS, features


@pytest.fixture(scope="session")
def boomtown():
    return dl.load(SPECS / "boomtown.dec")


@pytest.fixture(scope="session")
def moves(boomtown):
    """Most tests fit these same rows, so that they share one compilation."""
    return boomtown.simulate(features(600, seed=1), PLAYERS["rock-averse"], seed=2)


@pytest.fixture(scope="session")
def posterior(boomtown, moves):
    return boomtown.fit(moves, chains=2, seed=3)


@pytest.fixture
def folder(moves, tmp_path, monkeypatch):
    """The current folder, with the spec, the moves and their true weights."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SPECS / "boomtown.dec", tmp_path)
    moves.write_csv("moves.csv")
    (tmp_path / "true.json").write_text(json.dumps(PLAYERS["rock-averse"]))
    return tmp_path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(folder, capsys):
    """Runs a command line in this process."""

    def run(words, *more):
        capsys.readouterr()
        return Outcome(main([*words.split(), *map(str, more)]), *capsys.readouterr())

    return run
