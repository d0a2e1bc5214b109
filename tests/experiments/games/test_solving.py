"""The experiment that solves positions exactly."""

from pathlib import Path

import pandas
from support.game_fixtures import KNOWN_SCORES, POSITIONS_TEXT

import framework


def test_solving_reports_scores_mismatches_and_unsolved_positions(run):
    Path("positions.txt").write_text(POSITIONS_TEXT + "3344 17\n4\n")
    result = run("connect4_solve", "positions=positions.txt", "agents.solver.node_limit=1e4", "figures=true")
    rows = pandas.read_csv(result.folder / "runs.csv", dtype={"position": str})
    assert list(rows["position"]) == [*KNOWN_SCORES, "3344", "4"]
    assert rows["solver_score"][:4].tolist() == [*KNOWN_SCORES.values(), 18] and rows["move"][2] == 4
    assert not rows["solved"][4] and rows.loc[4, ["move", "value", "solver_score"]].isna().all()
    assert {name: result.agents["solver"][name] for name in ("solved", "unsolved", "agree", "disagree")} == {
        "solved": 4,
        "unsolved": 1,
        "agree": 3,
        "disagree": 1,
    }
    assert result.tables["disagreements"]["line"].tolist() == [4]
    assert (
        framework.load(result.folder).agents == result.agents
        and (result.folder / "figures/nodes.pdf").exists()
    )


def test_edited_file_is_solved_again(run):
    for position, score in KNOWN_SCORES.items():
        Path("positions.txt").write_text(position)
        assert run("connect4_solve", "positions=positions.txt", "output=out").runs[
            "solver_score"
        ].tolist() == [score]


def test_title_describes_sampled_positions(run):
    result = run("connect4_solve", "env=tictactoe", "runs=60", "min_moves=0", "max_moves=30")
    lengths, distinct_count = result.runs["length"], result.runs["position"].nunique()
    assert lengths.max() < 9 and distinct_count < 60
    assert f"of {lengths.min()} to {lengths.max()} moves ({distinct_count} different" in result.report.title
