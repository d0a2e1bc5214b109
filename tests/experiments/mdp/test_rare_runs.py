"""Learning experiments: intervals within the possible range, and verdicts that allow for a failed run."""

from pathlib import Path

import pytest


@pytest.fixture
def run_two_actions(run):
    """Episodes of one step. The action `bad` has a regret of 1, so a run of 200 steps has at most 200."""
    Path("choice.csv").write_text(
        "state,action,next_state,probability,reward,terminal\n"
        "start,good,won,0.9,2,true\nstart,good,lost,0.1,0,true\n"
        "start,bad,won,0.4,2,true\nstart,bad,lost,0.6,0,true\n"
    )
    overrides = "env=table", "env.path=choice.csv", "horizon=200"
    return lambda *more, **values: run("mdp_learn", *overrides, *more, **values)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_of_two_runs_are_possible_values(run_two_actions, seed):
    result = run_two_actions("agents=[q_learning,random_policy]", runs=2, seed=seed)
    for metrics in result.agents.values():
        assert 0 <= metrics["regret"]["low"] <= metrics["regret"]["high"] <= 200 + 1e-9
        assert 0 <= metrics["reward"]["low"] <= metrics["reward"]["high"] <= 400
        assert metrics["policy_value"]["high"] <= 1.8 + 1e-6
    curve = result.curves.query("metric == 'regret'")
    assert (curve["low"] >= 0).all() and (curve["high"] <= curve["step"] + 1e-9).all()


def test_learner_needs_enough_runs_to_rule_out_a_failure(run_two_actions):
    def get_verdict(agent, run_count):
        result = run_two_actions(f"agents=[{agent},random_policy]", runs=run_count)
        return result.tables["differences"]["verdict"][0]

    assert get_verdict("bandit_per_state", 4).endswith("runs would settle the means")
    assert get_verdict("bandit_per_state", 40) == "bandit_per_state is better"
    assert get_verdict("value_iteration", 4) == "value_iteration is better"
