"""A real cluster of local processes, on loopback only."""

import logging
import os
import signal

import numpy as np
import polars as pl
import pytest

import decisionlang as dl

distributed = pytest.importorskip("distributed")

SPEC = "feature x\nweight slope ~ normal(0, 2)\ndecision go: bool ~ logistic(slope * x)"
LOOPBACK = "127.0.0.1:0"


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": LOOPBACK},
        silence_logs=logging.CRITICAL,
    ) as started:
        yield started


@pytest.fixture(scope="module")
def data():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(12), np.arange(30, 42))
    return pl.DataFrame({"who": who, "x": rng.normal(size=len(who)), "go": rng.integers(2, size=len(who))})


def test_losing_a_worker_part_way_changes_no_draw(cluster, data):
    model, options = dl.compile(SPEC), {"by": "who", "chains": 2, "draws": 200}
    here = model.fit(data, **options)
    with distributed.Client(cluster) as client:
        pids, ended = client.run(os.getpid), []

        def end_a_busy_worker(*_):
            if not ended and (busy := [address for address, tasks in client.processing().items() if tasks]):
                ended.append(busy[0])
                os.kill(pids[busy[0]], signal.SIGKILL)

        there = model.fit(data, executor=client.get_executor(), progress=end_a_busy_worker, **options)
        assert ended and ended[0] not in client.scheduler_info()["workers"]
    assert list(there) == list(here) and there.to_dict() == here.to_dict()
    for label in here:
        np.testing.assert_array_equal(there[label].draws["slope"], here[label].draws["slope"])


@pytest.mark.parametrize("words", ["fit --by who", "recover --refits 4"])
def test_the_command_line_takes_its_address(cluster, data, command, folder, words):
    (folder / "slope.dec").write_text(SPEC)
    data.write_csv("slopes.csv")
    line = f"{words} slope.dec slopes.csv --method mle --json"
    there = command(line, "--scheduler", cluster.scheduler_address)
    assert there.status == 0 and there.json == command(line).json
