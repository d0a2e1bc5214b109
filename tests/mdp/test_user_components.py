"""Users' simulators and heuristic policies, and the code in the manual."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.launching import REPOSITORY_ROOT
from support.small_mdps import Dart, RowsMDP, is_within_interval, make_interpreted

import framework
from framework import RuleOfThumb
from framework.core.errors import ComponentError
from framework.mdp.classic import BarOrLecture
from framework.mdp.planners.leaf_evaluators import FollowRule
from framework.mdp.planners.rtdp import LookAhead

MANUAL = (REPOSITORY_ROOT / "docs" / "mdps.md").read_text()


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "examples")
    return importlib.import_module("my_simulator")


def create_shop_table():
    """Return the example's shop as a tabular MDP."""
    rows = []
    for stock, order, demand in np.ndindex(11, 11, 7):
        if stock + order <= 10:
            left = max(0, stock + order - demand)
            rows.append(
                (stock, order, left, 1 / 7, 3 * (stock + order - left) - order - 2 * (order > 0) - 0.2 * left)
            )
    return RowsMDP(rows=rows)


def test_example_runs_with_its_documented_command(run, example):
    command = shlex.split(example.__doc__.partition("+exp=")[2])
    result = run(*command, "horizon=300")
    for metric in ("reward", "episode_return"):
        means = {label: metrics[metric]["mean"] for label, metrics in result.agents.items()}
        assert min(means["mine"], means["look_ahead"]) > means["q_learning"]
    assert all(agent["compiled"] for agent in result.execution["agents"].values())
    assert "regret" not in result.agents["mine"] and any("no oracle" in note for note in result.report.notes)


def test_simulated_heuristic_return_matches_exact_value(run, example):
    rule = {"mine": example.TopUp}
    table = RowsMDP(rows=create_shop_table().rows, time_limit=30)
    exact = run("mdp_solve", "discount=1", env=table, agents=rule).agents["mine"]
    simulated = run(
        "mdp_learn", "discount=1", "horizon=30", "runs=500", env=example.Shop(time_limit=30), agents=rule
    )
    assert is_within_interval(simulated.agents["mine"]["reward"], exact["value"]) and exact["shortfall"] > 0
    assert is_within_interval(simulated.agents["mine"]["episode_return"], exact["value"])


@pytest.mark.parametrize("episode_steps", [4, 100])
def test_discounted_return_on_simulator_matches_exact_value(run, example, episode_steps):
    rule = {"mine": example.TopUp}
    exact = run("mdp_solve", "discount=0.95", env=create_shop_table(), agents=rule).agents["mine"]["value"]
    overrides = "discount=0.95", "horizon=1000", "runs=300", f"episode_steps={episode_steps}"
    result = run("mdp_learn", *overrides, env=example.Shop, agents=rule)
    assert is_within_interval(result.agents["mine"]["episode_return"], exact)


def test_compiled_and_interpreted_examples_match(run, example):
    framework.check(example.Shop)
    agents = {
        "q_learning": "q_learning",
        "rule": example.TopUp,
        "planner": LookAhead(samples=40, rollout=FollowRule(rule=example.TopUp(), steps=3)),
    }
    compiled_result, interpreted_result = (
        run("mdp_learn", "runs=2", "horizon=12", "discount=0.5", "episode_steps=6", env=env, agents=agents)
        for env in (example.Shop(), make_interpreted(example.Shop()))
    )
    assert compiled_result.agents == interpreted_result.agents and not any(
        agent["compiled"] for agent in interpreted_result.execution["agents"].values()
    )


class ConstantAim(RuleOfThumb):
    at: float = 0.3

    def choose(self, env, state):
        return self.at


def test_heuristic_policy_supports_continuous_actions(run):
    actual = run(
        "mdp_learn",
        "runs=30",
        "horizon=20",
        env=Dart(),
        agents={"aim": ConstantAim, "uniform": "random_policy"},
    ).agents
    assert is_within_interval(actual["aim"]["reward"], -20 * 0.1**2) and is_within_interval(
        actual["uniform"]["reward"], -20 * (1 / 3 + 0.09 + 0.01)
    )
    with pytest.raises(ComponentError, match="not legal"):
        run("mdp_learn", "runs=1", "horizon=2", env=Dart(), agents=[ConstantAim(at=1.5)])


class EveningChoice(RuleOfThumb):
    evening: object = None

    def choose(self, env, state):
        return self.evening if state == "evening" else "sit_exam"


def test_heuristic_policy_may_return_probabilities(run):
    rule = EveningChoice(evening={"bar": 0.25, "lecture": 0.75})
    actual = run("mdp_solve", "discount=1", env=BarOrLecture, agents={"mine": rule}).agents["mine"]
    assert (actual["value"], actual["shortfall"]) == pytest.approx((0.25 * 2 + 0.75 * 4.5, 0.25 * 2.5))


@pytest.mark.parametrize(
    ("choice", "message"),
    [("lectures", "Did you mean lecture"), ({"bar": 0.5}, "sum to 1"), (None, "None is not legal")],
)
def test_heuristic_policy_error_names_state(run, choice, message):
    with pytest.raises(ComponentError, match=f"in state 'evening'.*{message}"):
        run("mdp_solve", env=BarOrLecture, agents=[EveningChoice(evening=choice)])


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), ids=lambda code: "")
def test_manual_code_blocks_run(code):
    exec(code.replace('"tracking=none"', '"tracking=none", "figures=false"'), {"__name__": "__main__"})
    assert "assert" in code


@pytest.mark.parametrize("command", re.findall(r"^regretlab launch \+exp=(.*)", MANUAL, re.MULTILINE))
def test_manual_commands_run(run, command):
    shutil.copy(REPOSITORY_ROOT / "examples" / "my_mdp.csv", ".")
    result = run(*shlex.split(command))
    best = result.facts["optimal_value"]
    actual = [metrics.get("value") or metrics["policy_value"]["mean"] for metrics in result.agents.values()]
    assert max(actual) <= best + 1e-8 and max(actual) == pytest.approx(best, rel=0.1)


def test_manual_table_is_solved(run):
    Path("table.csv").write_text(re.search(r"```\n(state,action.*?)```", MANUAL, re.DOTALL)[1])
    result = run("mdp_solve", "env=table", "env.path=table.csv", "discount=1")
    assert result.facts["optimal_value"] == pytest.approx(6 / 0.4 + 20)
