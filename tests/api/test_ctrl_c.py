import signal
import subprocess
import sys
import threading

import pytest

import decisionlang as dl
from decisionlang.inference.chain import Chain


@pytest.fixture
def ctrl_c(monkeypatch):
    """Presses it once a chain has kept some draws."""
    once, call = threading.Lock(), Chain._call

    def call_and_interrupt(chain, *arguments):
        if chain.kept and len(chain.kept.positions) > 100 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return call(chain, *arguments)

    monkeypatch.setattr(Chain, "_call", call_and_interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_the_draws_so_far_are_shown_and_saved_beside_an_earlier_fit(posterior, command, ctrl_c):
    posterior.save("fit.nc")
    run = command("fit boomtown.dec moves.csv --chains 2 --draws 500000 -o fit.nc")
    assert run.status == 130 and "INCOMPLETE" in run.out and "w_rock" in run.out and "interrupted" in run.err
    cut = dl.load_fit("incomplete-fit.nc")
    assert (
        cut.incomplete and not cut.converged and cut.to_dict()["incomplete"] and 50 < cut.shape[1] < 500_000
    )
    assert not dl.load_fit("fit.nc").incomplete


TERMINATED = """
import os, signal
from decisionlang.cli.main import run
from decisionlang.inference.chain import Chain
call = Chain._call
def call_and_terminate(chain, *arguments):
    if chain.kept and len(chain.kept.positions) > 100:
        os.kill(os.getpid(), signal.SIGTERM), os.kill(os.getpid(), signal.SIGTERM)
    return call(chain, *arguments)
Chain._call = call_and_terminate
signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in a background job
run()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without asking it")
def test_sigterm_keeps_the_draws_however_often_it_comes(posterior, folder):
    words = "fit boomtown.dec moves.csv --chains 2 --draws 500000 -o fit.nc"
    run = subprocess.run([sys.executable, "-c", TERMINATED, *words.split()], capture_output=True, timeout=200)
    assert run.returncode == 143 and b"INCOMPLETE" in run.stdout
    assert dl.load_fit("fit.nc").incomplete
