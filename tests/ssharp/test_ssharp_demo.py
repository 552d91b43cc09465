import polars as pl

from decisionlang.workflows import ssharp, ssharp_games


def test_the_demo_makes_each_comparison_and_says_that_it_is_simulated(tmp_path, monkeypatch):
    monkeypatch.setattr(ssharp, "PARTNERS", ssharp.PARTNERS[1:4])
    monkeypatch.setattr(ssharp_games, "ROUNDS", 8)
    demo = ssharp.run(tmp_path, seed=0)
    assert "simulated" in demo.text[0]
    methods, talk, liars, strategies, *_ = demo.tables.values()
    assert methods["predicting"].to_list() == ["action"] * 2 + ["plan"] * 2 + ["intent"] * 2
    assert methods.filter(given="no talk")["over all states"].to_list() == talk["without"].to_list()
    assert liars["players"].to_list() == ["honest", "liars"]
    defections = (pl.read_csv(tmp_path / "games.csv")["ssharp_action"] == "d").mean()
    assert round(strategies.filter(strategy="alld")["its accuracy"].item() - 100 * defections, 9) == 0
    assert (tmp_path / "timeline.png").read_bytes().startswith(b"\x89PNG")
