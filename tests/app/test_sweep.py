"""Sweeps: validation, failed jobs, reference opponents and comparisons."""

from pathlib import Path

import pandas as pd
import pytest
from support.launching import (
    TINY_MATCH,
    get_faulty_match,
    get_run_statuses,
    query_database,
    read_summary,
    run_command,
)

import framework
from framework.core.errors import ConfigError, RegretlabError
from framework.reporting.figures.sensitivity import plot_sensitivity

INLINE_OVERRIDES = ["cluster=inline", "tracking=none", "figures=false"]


def run_connect4_sweep(*overrides):
    return framework.sweep("mcts_connect4", *TINY_MATCH[1:], *INLINE_OVERRIDES, *overrides, quiet=True)


def test_sweep_matches_single_launches_and_writes_comparison(run):
    command = ["launch", "-m", *TINY_MATCH, "agents.parallel.trees=2,4", "seed=range(2)", "output=out"]
    run_command(*command)
    table = pd.read_csv("out/comparison.csv")
    assert len(table) == 12 and list(table)[:4] == [
        "agents.parallel.trees",
        "seed",
        "agent",
        "reference_score",
    ]
    single_result = run("mcts_connect4", *TINY_MATCH[1:], "agents.parallel.trees=4", "seed=1")
    sweep_metrics = read_summary("out/parallel.trees-4_seed-1")["agents"]
    assert sweep_metrics == {
        label: metrics | {"reference_score": sweep_metrics[label]["reference_score"]}
        for label, metrics in single_result.agents.items()
    }
    assert query_database("SELECT DISTINCT value FROM tags WHERE key = 'regretlab.metric'") == [
        ("reference_score",)
    ]
    row = table.query("`agents.parallel.trees` == 4 and seed == 1 and agent == 'single'")
    assert row["score"].item() == pytest.approx(single_result.agents["single"]["score"]["mean"], rel=1e-14)
    assert (
        Path("out/figures/sensitivity.pdf").exists()
        and not Path("out/parallel.trees-4_seed-1/figures").exists()
    )
    runs = get_run_statuses()
    assert len(runs) == 13 and {
        ("single parallel.trees=4 seed=1", "FINISHED"),
        ("sweep out", "FINISHED"),
    } <= set(runs)
    assert query_database("SELECT DISTINCT value FROM tags WHERE key = 'sweep'") == [("out",)]
    assert len(list(Path("mlartifacts").rglob("sensitivity.png"))) == 1

    run_command(*command)
    assert (
        get_run_statuses() == runs and read_summary("out/parallel.trees-4_seed-1")["execution"]["nodes"] == {}
    )
    output = run_command("compare", "out")
    assert "agents.parallel.trees" in output
    run_command("compare", "mcts_connect4", "--output", "by_name")
    by_name = pd.read_csv("by_name/comparison.csv")
    keys = ["agents.parallel.trees", "seed", "agent", "reference_score", "reference_score_low"]
    assert sorted(by_name[keys].to_numpy().tolist()) == sorted(table[keys].to_numpy().tolist())


def test_failed_job_is_reported_and_other_jobs_finish():
    output = run_command(
        "launch",
        "-m",
        *get_faulty_match("+agents.mine.fails=true,false", "cluster=inline", "output=out"),
        status=1,
    )
    assert "Job mine.fails=True failed" in output and "no idea" in output and "faulty.py, line" in output
    assert dict(get_run_statuses())["mine mine.fails=True"] == "FAILED"
    assert dict(get_run_statuses())["mine mine.fails=False"] == "FINISHED"
    assert len(pd.read_csv("out/comparison.csv")) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agents.parallel.trees=2,0"], "parallel.trees=0"),
        (["cluster.workers=1,null"], "cannot be swept"),
        (["seed=0,1", "tune=true"], "none is swept"),
        (["seed=range(1000)", "runs=range(2,2000,2)"], "100,000 jobs"),
    ],
)
def test_every_job_is_validated_before_any_starts(overrides, message):
    with pytest.raises(ConfigError, match=message):
        run_connect4_sweep(*overrides, "output=out")
    assert not list(Path().iterdir())


def test_output_directory_accepts_added_jobs_and_rejects_other_sweep(run):
    run_connect4_sweep("seed=0,1", "output=out")
    assert len(run_connect4_sweep("seed=0,1,2", "output=out").table) == 9
    for overrides in (["seed=0,5"], ["seed=0,1,2", "opening_moves=2"]):
        with pytest.raises(ConfigError, match="holds a different"):
            run_connect4_sweep(*overrides, "output=out")
    with pytest.raises(ConfigError, match="holds a sweep"):
        run("mcts_connect4", "output=out")


def test_tied_controls_are_ranked_against_a_fixed_opponent():
    comparison = run_connect4_sweep(
        "runs=100", "agents.parallel.simulations=3,200,30", "tune=true", "output=out"
    )
    assert comparison.tuned.set_index("agent").loc["parallel", "best_setting"] == "simulations=200"
    rows = comparison.metric_table.query("agent == 'parallel'").sort_values("agents.parallel.simulations")
    weak, median, strong = rows["reference_score"]
    assert weak < median - 0.1 < strong - 0.2
    assert list(plot_sensitivity(comparison).axes[0].lines[0].get_ydata()) == [weak, median, strong]
    for source in [*comparison.table["source"], *comparison.tuned["source"]]:
        config = framework.load(comparison.folder / source).config
        assert (config["reference"]["trees"], config["reference"]["simulations"]) == (2, 30)
        assert config["agents"]["single"]["simulations"] == config["agents"]["parallel"]["simulations"]


def test_reference_score_equals_a_direct_match_and_survives_added_values(run):
    run_connect4_sweep("agents.parallel.simulations=5,10", "output=out")
    table = run_connect4_sweep("agents.parallel.simulations=5,10,20,40,80", "output=out").table
    agents = {
        label: framework.MCTS(trees=2, simulations=simulations, reuse=False)
        for label, simulations in (("a", 40), ("b", 5))
    }
    expected = run("mcts_connect4", "runs=6", "oracle=false", agents=agents).agents["a"]["score"]["mean"]
    assert table.query("`agents.parallel.simulations` == 40")["reference_score"].iloc[0] == expected


@pytest.mark.parametrize(
    ("override", "metric"),
    [
        ("agents.mine.simulations=4,8", "reference_score"),
        ("agents.mine.selection.c=1,2", "score"),
        ("agents.rival.trees=1,2", "score"),
        ("seed=0,1", "score"),
    ],
)
def test_users_file_gets_a_reference_only_if_the_swept_key_is_tied(override, metric):
    Path("conf/exp").mkdir(parents=True)
    Path("conf/exp/duel.yaml").write_text(
        "# @package _global_\nstudy: match\nruns: 2\nenv: {_target_: connect4}\nagents:\n"
        "  mine: {_target_: mcts, simulations: 4}\n"
        "  rival: {_target_: mcts, simulations: '${agents.mine.simulations}'}\n"
    )
    assert (
        framework.sweep("duel", *INLINE_OVERRIDES, override, config_dir="conf", quiet=True).metric == metric
    )


@pytest.mark.parametrize(
    ("name", "overrides", "key"),
    [
        ("tournament", ["reference=mcts", "reference.priors=${agents.mcts.priors}"], "reference"),
        ("mcts_scaling", ["agents.opponent.priors=${agents.mcts.priors}"], "agents.opponent"),
    ],
)
def test_fixed_opponent_tied_to_a_swept_key_is_refused(name, overrides, key):
    with pytest.raises(ConfigError, match=f"^{key}: changes with the swept key agents.mcts.priors"):
        framework.sweep(name, *INLINE_OVERRIDES, *overrides, "agents.mcts.priors=0,1", quiet=True)


def test_directories_are_compared_by_differing_keys(run):
    for trees in (2, 3):
        run("mcts_connect4", *TINY_MATCH[1:], f"agents.parallel.trees={trees}", f"output=all/{trees}")
    comparison = framework.compare("all/2", "all/3")
    assert (
        comparison.keys == ["agents.parallel.trees", "agents.equal_total.simulations"]
        and len(comparison.table) == 6
    )
    assert framework.compare("all").table.equals(comparison.table)
    run("mcts_analyse", "agents.mcts.simulations=10", "output=other")
    with pytest.raises(RegretlabError, match="measure different things"):
        framework.compare("all", "other")


def test_scaling_study_uses_equal_budgets_and_reports_speedup(run):
    result = run(
        "mcts_scaling", "runs=4", "trees=[1,4]", "simulations=[16]", "timed_simulations=100", "figures=true"
    )
    strength = result.tables["strength"]
    assert set(strength.query("equal == 'total' and trees == 4")["agent"]) == {
        "4x4-visits",
        "4x4-vote",
        "4x4-value",
    }
    assert len(result.agents) == 7 and [row["workers"] for row in result.timing["speed_up"]] == [1]
    agents = {
        "4x16-vote": framework.MCTS(trees=4, simulations=16, merge="vote"),
        "opponent": framework.MCTS(simulations=1024),
    }
    assert (
        run("mcts_connect4", "runs=4", agents=agents).agents["4x16-vote"]["score"]
        == result.agents["4x16-vote"]["score"]
    )


def test_matches_with_and_without_reference_share_a_comparison(run):
    plain = run("mcts_connect4", *TINY_MATCH[1:], "output=plain")
    ranked = run("mcts_connect4", *TINY_MATCH[1:], "reference=random", "output=ranked")
    shown = framework.compare(plain, ranked).metric_table
    assert shown["score"][:3].tolist() == [agent["score"]["mean"] for agent in plain.agents.values()]
    assert shown["reference_score"].isna().tolist() == [True] * 3 + [False] * 3
    run_command("compare", "plain", "ranked", "--output", "both")
    assert Path("both/figures/sensitivity.png").exists()


def test_result_stored_without_a_later_optional_key_is_extended(run):
    run("mcts_connect4", *TINY_MATCH[1:], "output=out")
    stored = Path("out/config.yaml")
    assert "reference: null\n" in stored.read_text()
    stored.write_text(stored.read_text().replace("reference: null\n", ""))
    assert run("mcts_connect4", *TINY_MATCH[1:], "runs=8", "output=out").config["runs"] == 8
