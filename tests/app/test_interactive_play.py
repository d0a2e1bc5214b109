"""A human against an agent, through the command line."""

import io

from framework.app.cli import main


def test_human_plays_complete_game_and_sees_move_evaluations(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n" + "1\n2\n" * 20))
    monkeypatch.setattr("framework.app.cli._install_signal_handlers", list)
    main(["play", "seed=1", "--second"])
    out = capsys.readouterr().out
    assert "'0' is not a legal move. Legal: 1, 2, 3, 4, 5, 6, 7." in out
    assert "mcts plays 4" in out and "simulations" in out and "win" in out and "You lose" in out
    monkeypatch.setattr("sys.stdin", io.StringIO("D3\n"))
    main(["play", "env=othello", "agents=[alphabeta]"])
    assert "Stopped at position=d3-" in capsys.readouterr().out
