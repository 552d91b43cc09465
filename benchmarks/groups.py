"""`fit --by` on BoomTown players of 200 moves, beside a NumPyro loop that compiles once.

Both make 4 chains of 1,000 draws for each player, on every core, from an empty compile cache. Our time
includes the diagnostics and saving the fit; the peer only saves its draws. With --peer-players the peer fits
only the first so many, and the time of its loop is scaled up to all.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import ROOT, process, table

import decisionlang as dl
from decisionlang.diagnostics.summaries import measure
from decisionlang.workflows.boomtown_maps import PLAYERS, features

MOVES = 200
SPEC = ROOT / "specs" / "boomtown.dec"
NAMES = ("w_gold", "w_rock", "w_gold_distance", "w_rock_distance", "enough_gold", "enough_rock")


def write_moves(path, players):
    """The paper's two players take turns."""
    player = np.arange(players * MOVES) // MOVES
    rows = pl.DataFrame(features(len(player), seed=1)).with_columns(player=player)
    kinds = (
        dl.load(SPEC).simulate(rows.filter(pl.col("player") % 2 == at), weights, seed=at)
        for at, weights in enumerate(PLAYERS.values())
    )
    pl.concat(kinds).sort("player", maintain_order=True).write_csv(path)


def statistics(draws):
    """[players, weights] of medians, sds, bulk ESS and R-hats, from [players, weights, chains, draws]."""
    found = measure(draws.reshape(-1, *draws.shape[2:]))
    values = np.array([(each.median, each.sd, each.bulk_ess, each.rhat) for each in found])
    return values.T.reshape(4, *draws.shape[:2])


def main(players, peer_players):
    with tempfile.TemporaryDirectory() as folder:
        data, saved, peer_draws = (Path(folder, name) for name in ("moves.csv", "fit.nc", "draws.npz"))
        write_moves(data, players)
        command = "-m", "decisionlang", "fit", SPEC, data, "--by", "player", "-o", saved
        ours = process(*command, statuses=(0, 3), DECISIONLANG_CACHE="")
        peer = process(ROOT / "benchmarks/peers/boomtown_players_numpyro.py", data, peer_players, peer_draws)
        fits = dl.load_fit(saved)
        own = statistics(np.array([[fits[at].draws[name] for name in NAMES] for at in range(players)]))
        other = statistics(np.load(peer_draws)["draws"])
    gaps = abs(own[0, :peer_players] - other[0]) / other[1]
    assert np.median(gaps) < 0.05 and np.quantile(gaps, 0.98) < 0.3, "the posteriors differ"
    scaled = peer.seconds + float(peer.output) * (players / peer_players - 1)
    name = "NumPyro" if peer_players == players else f"NumPyro, scaled up from {peer_players} players"
    rows, rates = [], []
    for label, seconds, (*_, ess, rhat) in (("decisionlang", ours.seconds, own), (name, scaled, other)):
        rates.append(ess.min(axis=1).mean() * players / seconds)
        counts = (f"{each:,.0f}" for each in (seconds, ess.min(axis=1).mean(), rates[-1]))
        leads = f"{seconds / ours.seconds:.1f}", f"{rates[0] / rates[-1]:.1f}"
        rows.append([label, *counts, f"{(rhat.max(axis=1) > 1.01).mean():.1%}", *leads])
    header = [
        "seconds",
        "mean least ESS",
        "ESS per second",
        "R-hat above 1.01",
        "lead in time",
        "lead in ESS/s",
    ]
    table([f"{players:,} players", *header], rows)
    print(f"\nOur peak memory: {ours.megabytes:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=1000)
    parser.add_argument("--peer-players", type=int)
    arguments = parser.parse_args()
    main(arguments.players, min(arguments.peer_players or arguments.players, arguments.players))
