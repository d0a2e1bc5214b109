"""The scaling of root parallelism."""

from support.small_games import ScriptedTree


def test_timed_search_reports_actual_simulations(run):
    settings = "runs=2", "opening_moves=0", "trees=[1]", "simulations=[4]", "agents.opponent.simulations=4"
    [timed] = run("mcts_scaling", *settings, env=ScriptedTree(tree=(0, 0, 0, 0))).timing["speed_up"]
    assert timed["total_simulations"] == 16 * 3  # each tree proves its three moves lost
