"""The six experiments at a small size, figures included."""

from pathlib import Path

import numpy as np
import pytest
from support.launching import NO_TRACKING_OR_FIGURES, REPOSITORY_ROOT, read_summary, run_command
from support.small_mdps import is_within_interval

import framework
from framework.core.errors import ConfigError, RegretlabError


def get_figure_names(result):
    """Return the names of the saved figures, after checking that the manual defines every result key."""
    glossary = (
        (REPOSITORY_ROOT / "docs" / "mdps.md").read_text().partition("## Results")[2].partition("\n## ")[0]
    )
    names = {*result.facts, *(name for metrics in result.agents.values() for name in metrics)}
    assert {name for name in names if f"`{name}`" not in glossary} == set()
    return {path.stem for path in (result.folder / "figures").glob("*.png")}


@pytest.mark.parametrize(
    ("settings", "objective", "value"),
    [
        (["discount=0.99"], "discounted", 0.5420259320),
        (["discount=1"], "until termination", 14 / 17),
        (["discount=1", "env.time_limit=100"], "finite-horizon", 0.7441902878),
    ],
)
def test_solving_reports_objective_and_ignores_gymnasium_step_limit(run, settings, objective, value):
    result = run("mdp_solve", "env=gymnasium", *settings)
    assert result.facts["optimal_value"] == pytest.approx(value, abs=1e-10)
    assert (
        result.facts["objective"] == objective
        and result.report.title == f"FrozenLake-v1, solved exactly ({objective})"
    )
    assert isinstance(result.agents["fastest"]["sweeps"], int)


def test_value_iteration_error_is_within_contraction_bound(run):
    result = run(
        "mdp_solve",
        "env=river_swim",
        "discount=0.9",
        "agents=[value_iteration,enumeration,myopic]",
        "figures=true",
    )
    curve = result.curves[result.curves["agent"] == "value_iteration"]
    rate = result.facts["largest_value"] * 0.9 ** curve["step"]
    assert (
        len(curve) > 20
        and (curve["mean"] <= rate + 1e-10).all()
        and curve["mean"].iloc[10] > rate.iloc[10] / 10
    )
    assert result.agents["myopic"]["value"] == pytest.approx(0.005 / 0.1)
    assert get_figure_names(result) == {"error_by_sweep", "value_and_policy"}
    assert framework.load(result.folder).agents == result.agents


def test_labels_remain_strings_in_tables_and_figures(run):
    Path("t.csv").write_text(
        "state,action,next_state,probability,reward\n=1+1,$\\go$,007,1,1\n007,NA,=1+1,1,0\n"
    )
    result = run("mdp_solve", "env=table", "env.path=t.csv", "figures=true")
    solution = framework.load(result.folder).tables["solution"]
    assert solution[["state", "action"]].values.tolist() == [["=1+1", "$\\go$"], ["007", "NA"]]
    assert get_figure_names(result) == {"error_by_sweep", "values"}


def test_nonterminating_heuristic_has_no_value(run):
    result = run(
        "mdp_solve", "env=cliff", "discount=1", "agents=[fixed_policy]", "agents.fixed_policy.otherwise=up"
    )
    assert result.agents["fixed_policy"]["value"] is None and "no finite value" in str(result.report.notes)


def test_runs_are_unchanged_by_added_runs_and_agents(run):
    small = run("mdp_learn", "runs=2", "horizon=3000", "agents=[sarsa]").runs
    result = run("mdp_learn", "runs=4", "horizon=3000", "figures=true")
    assert result.runs.query("agent == 'sarsa' and run < 2").reset_index(drop=True).equals(small)
    assert get_figure_names(result) == {"regret", "policy_value"}
    for label, curve in result.curves.query("metric == 'regret'").groupby("agent"):
        assert len(curve) == 100 and curve["mean"].is_monotonic_increasing
        assert curve["mean"].iloc[-1] == pytest.approx(result.agents[label]["regret"]["mean"])


def test_td_error_is_below_monte_carlo_at_equal_step_size(run):
    result = run("mdp_prediction", "runs=30", "figures=true")
    assert (
        result.agents["td_constant"]["error"]["high"] < result.agents["monte_carlo_constant"]["error"]["low"]
    )
    assert get_figure_names(result) == {"error"}


def test_planner_avoids_myopic_action(run):
    result = run("mdp_sacrifice", "runs=2", "horizon=400", "figures=true")
    bar = result.tables["choices"].set_index("action").loc["bar"]
    assert bar["bandit_per_state"] > 0.7 and bar["uct"] < 0.02
    assert result.agents["bandit_per_state"]["policy_value"]["mean"] == pytest.approx(2)
    assert get_figure_names(result) == {"regret", "policy_value"}


def test_sailing_reports_first_sufficient_budget(run):
    result = run("mdp_sailing", "env.size=5", "runs=30", "max_calls=1000", "figures=true")
    needed = result.tables["calls_needed"].set_index("size")
    assert needed.index.tolist() == [3, 5] and 0 < needed.isna().sum().sum() < needed.size
    for (label, size), budgets in result.tables["budgets"].groupby(["agent", "size"]):
        regrets, calls = budgets["decision_regret"].to_numpy(), budgets["simulator_calls"].to_numpy()
        assert (regrets[:-1] >= 0.1).all() and (np.diff(calls) > 0).all()
        assert (
            needed.loc[size, label] == calls[-1]
            if regrets[-1] < 0.1
            else calls[-1] >= 1000 and np.isnan(needed.loc[size, label])
        )
    assert get_figure_names(result) == {"decision_regret", "calls_needed"}
    assert any("valued by the oracle" in note for note in result.report.notes)


def test_hedging_reports_price_and_ranks_agents(run):
    result = run("mdp_hedging", "runs=40", "figures=true")
    returns = {label: metrics["return"]["mean"] for label, metrics in result.agents.items()}
    assert result.facts["price"] == pytest.approx(0.02783534, abs=5e-9) and get_figure_names(result) == {
        "profit_and_loss"
    }
    assert returns["continuous"] > returns["optimal"] >= returns["planned"] > returns["delta_hedge"]


@pytest.mark.parametrize("cost", [0, 0.01])
def test_hedging_sample_means_match_exact_values(run, cost):
    result = run(
        "mdp_hedging", "agents=[fastest,delta_hedge]", "env.steps=5", f"env.cost={cost}", "runs=1500"
    )
    for label, metrics in result.agents.items():
        runs = result.runs[result.runs["agent"] == label]
        assert is_within_interval(metrics["return"], metrics["value"]) and is_within_interval(
            metrics["profit"], -runs["fees"].mean()
        )
        assert (
            is_within_interval(metrics["squared_error"], -metrics["value"])
            if cost == 0
            else metrics["fees"]["low"] > 0
        )
    assert result.agents["fastest"]["value"] == pytest.approx(result.facts["optimal_value"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mdp_solve agents=[q_learning]", "agents.q_learning: .* takes solvers and heuristic policies"),
        ("mdp_solve agents=[head_for_goal]", "agents.head_for_goal: .* env=sailing"),
        (
            "mdp_solve agents=[policy_iteration] env.time_limit=5",
            "agents.policy_iteration: .*backward_induction",
        ),
        ("mdp_solve env=random_mdp env.states=1e9", "env.states: .* transitions"),
        ("mdp_solve env=gymnasium env.id=Blackjack-v1", "env: .*Blackjack-v1 has none"),
        ("mdp_learn agents=[minimax]", "^agents.minimax: "),
        ("mdp_learn agents=[solver]", "^agents.solver: "),
        ("mdp_learn agents=[proof_number]", "^agents.proof_number: "),
        ("mdp_learn agents=[td_prediction]", "mdp_prediction"),
        ("mdp_learn env.time_limit=5 episode_steps=9", "episode_steps: "),
        ("mdp_prediction env=cliff policy=fixed_policy policy.otherwise=up", "policy: .*no finite value"),
        ("mdp_sailing env=random_walk", "nothing to plan"),
        ("mdp_hedging discount=0.9", "discount: .* must be 1"),
    ],
)
def test_config_error_names_key(run, arguments, message):
    with pytest.raises(ConfigError, match=message):
        run(*arguments.split())


@pytest.mark.parametrize("part", ["rollout=zero", "expansion=widening"])
def test_mdp_components_are_rejected_in_games(run, part):
    with pytest.raises(RegretlabError, match=r"MDPs, not (of|for) games"):
        run("mcts_analyse", "agents=[uct]", f"agents.uct.{part}")


def test_results_are_independent_of_worker_count(run):
    settings = (
        "agents=[q_learning,flat_monte_carlo,myopic]",
        "agents.flat_monte_carlo.simulations=8",
        "runs=4",
        "horizon=200",
    )
    inline = run("mdp_learn", *settings)
    run_command(
        "launch", "+exp=mdp_learn", *settings, *NO_TRACKING_OR_FIGURES, "cluster.workers=2", "output=two"
    )
    assert read_summary("two")["agents"] == inline.agents
    assert Path("two/runs.csv").read_bytes() == (inline.folder / "runs.csv").read_bytes()


def test_nondeterministic_table_is_rejected(run):
    with pytest.raises(ConfigError, match="differs each time"):
        run("mdp_solve", "env=gymnasium", "+env.options.map_name=null")
    drawn = run("mdp_solve", "env=gymnasium", "+env.options={desc:[SF,HG],is_slippery:false}", "discount=0.5")
    assert drawn.facts["optimal_value"] == pytest.approx(0.5)


def test_label_cannot_shadow_column(run):
    with pytest.raises(ConfigError, match=r"agents\.state: .*another label"):
        run("mdp_learn", agents={"state": "q_learning"}, runs=1, horizon=10)


@pytest.mark.parametrize(
    "settings", [["mdp_learn", "horizon=50"], ["mdp_hedging", "env.steps=3", "agents=[delta_hedge]"]]
)
def test_single_run_of_single_agent_is_plotted(run, settings):
    assert get_figure_names(run(settings[0], "agents=[q_learning]", *settings[1:], "runs=1", "figures=true"))
