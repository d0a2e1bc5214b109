"""The ablation of MCTS options."""

import numpy as np
import pytest
from support.small_games import RandomTree

from framework.experiments.games.match_base import HeadToHead


def test_ablation_scores_the_agent_with_the_option(run):
    for agent, state in (("uct", "off"), ("mcts", "on")):
        result = run(
            "mcts_ablation",
            f"agents=[{agent}]",
            f"++agents.{agent}.seconds=null",
            f"++agents.{agent}.simulations=8",
            "options=[rule_based]",
            "figures=true",
        )
        assert {"in_agent": state, "verdict": "helps"}.items() <= result.agents["rule_based"].items()


def test_ablation_omits_unsupported_option(run):
    settings = "mcts_ablation", "runs=2", "agents.mcts.seconds=null", "++agents.mcts.simulations=4"
    result = run(*settings, "options=[evaluation,reuse]", env=RandomTree(seed=3), opening_moves=0)
    assert list(result.agents) == ["reuse"] and "Omitted: evaluation" in " ".join(result.report.notes)


def test_relative_speed_uses_only_first_moves():
    # run, side, move number, action, simulations
    moves = [(0, 0, 5, 0, 90), (0, 1, 6, 0, 9000), (1, 1, 5, 0, 200), (1, 0, 6, 0, 1)]
    head_to_head = HeadToHead()
    head_to_head.add_output(np.zeros(2), np.array(moves), seconds=np.array([1.0, 1.0, 2.0, 0.1]))
    assert head_to_head.relative_speed == pytest.approx(0.9)
