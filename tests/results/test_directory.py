"""A result directory is reused only if that is safe, is never overwritten, and is self-contained."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.launching import NO_TRACKING_OR_FIGURES, TINY_MATCH, get_faulty_match, read_summary, run_command

import framework
from framework.core.errors import ConfigError, RegretlabError


def run_match(run, *overrides):
    return run("mcts_connect4", *TINY_MATCH[1:], *overrides)


def read_tree(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("seed=1", "seed: was 0, now 1"),
        ("runs=4", "runs: was 6"),
        ("agents=[parallel,single]", "agents.equal_total"),
    ],
)
def test_conflicting_config_is_rejected_with_its_key(run, override, expected_message):
    run_match(run, "output=out")
    before = read_tree("out")
    with pytest.raises(ConfigError, match=expected_message):
        run_match(run, "output=out", override)
    assert read_tree("out") == before


def test_unrelated_files_are_not_overwritten(run):
    Path("out").mkdir()
    Path("out/config.yaml").write_text("mine: 1")
    with pytest.raises(ConfigError, match="not part of a result"):
        run_match(run, "output=out")


def test_added_runs_and_agents_reuse_stored_units(run):
    overrides = get_faulty_match()[1:]
    first = run("mcts_connect4", *overrides, "runs=10", "output=out")
    extended = run("mcts_connect4", *overrides, "output=out")
    keys = Path("moves").read_text().splitlines()
    # Each launch repeats one game, of at most 21 moves by this agent, to check the user's code.
    assert len(keys) - len(set(keys)) <= 2 * 21 and extended.execution["nodes"]["inline"]["units"] == 10
    assert extended.agents == run("mcts_connect4", *overrides).agents
    assert read_summary("out/superseded/1")["agents"] == first.agents
    with_third_agent = run(
        "mcts_connect4", *overrides, "+agents@agents.third=single", "agents.third.simulations=5", "output=out"
    )
    assert with_third_agent.execution["reused_units"] == 21


def test_edited_code_is_rerun_and_supersedes_old_result(run):
    Path("mine.py").write_text(
        "import framework, weights\n"
        "class Mine(framework.Rollout):\n"
        "    def evaluate(self, game, state, tree, rng):\n"
        "        return weights.VALUE\n"
    )
    values = []
    for value in (0.25, 0.75):
        Path("weights.py").write_text(f"VALUE = {value}")
        result = run(
            "mcts_analyse", "agents.mcts.rollout=mine.Mine", "agents.mcts.simulations=7", "output=out"
        )
        values.append(result.agents["mcts"]["value"])
    assert values == [0.25, 0.75] and read_summary("out/superseded/1")["agents"]["mcts"]["value"] == 0.25
    assert "Ran interpreted, not compiled: mcts." in result.report.notes


def test_immediate_failure_releases_directory(run):
    overrides = [
        *get_faulty_match("output=out")[1:],
        "agents=[]",
        "+agents.other._target_=faulty.FaultyPlayer",
    ]
    overrides = [text for text in overrides if not text.startswith("agents.mcts")] + [
        f"+agents.other.directory='{Path.cwd()}'"
    ]
    with pytest.raises(RegretlabError, match="no idea"):
        run("mcts_connect4", *overrides, "+agents.mine.fails=true")
    assert run("mcts_connect4", *overrides).folder == Path("out")


def test_result_round_trips_and_reruns_from_stored_config(run):
    result = run_match(run, "output=out", "position=44", "agents.parallel.selection.c=0.5", "seed=7")
    loaded = framework.load("out")
    assert (loaded.summary, loaded.config) == (result.summary, result.config)
    pd.testing.assert_frame_equal(loaded.runs, result.runs, check_dtype=False)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_dtype=False)
    run_command("launch", "--config-path", "out", "output=again", "cluster=inline", *NO_TRACKING_OR_FIGURES)
    assert read_summary("again")["agents"] == result.agents


def test_report_rebuilds_tables_and_figures_without_user_code(run):
    run("mcts_connect4", *get_faulty_match("output=out")[1:])
    table = Path("out/tables/summary.tex").read_text()
    shutil.rmtree("out/work")
    for path in ("faulty.py", "out/tables/summary.tex", "moves"):
        Path(path).unlink()
    assert "Round robin" in run_command("report", "out")
    assert Path("out/tables/summary.tex").read_text() == table and Path("out/figures/tree_top.png").exists()
    assert "holds no result" in run_command("report", ".", status=1)
