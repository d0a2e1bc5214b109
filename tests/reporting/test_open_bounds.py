"""An Elo interval with an open bound survives storage and is drawn to the edge of its figure."""

import numpy as np
import pytest

import framework
from framework.reporting.dataframes import make_dataframe
from framework.reporting.figures.learning import plot_training
from framework.results.result import Report, Result
from framework.statistics.intervals import flatten_estimate
from framework.statistics.ratings import estimate_elo_gap


def test_clean_sweep_is_stored_with_an_open_bound(run):
    agents = "agents=[mcts,random]", "agents.mcts.simulations=300"
    stored = framework.load(run("tournament", *agents, "runs=10", "opening_moves=1").folder)
    winner, loser = (stored.agents[label]["elo"] for label in ("mcts", "random"))
    assert winner["high"] is None and loser["low"] is None
    assert winner["low"] == pytest.approx(-loser["high"])
    assert ", inf)" in (stored.folder / "tables" / "summary.md").read_text()


@pytest.mark.parametrize("scores", [(0.0, 0.5, 1.0), (1.0, 1.0, 1.0)])
def test_open_elo_band_reaches_the_edge_of_the_axes(scores):
    estimates = [estimate_elo_gap(np.full(20, score)) for score in scores]
    rows = [
        {"iteration": step, **flatten_estimate("elo", estimate)} for step, estimate in enumerate(estimates)
    ]
    points = [{"metric": "elo", "step": step, **estimate} for step, estimate in enumerate(estimates)]
    result = Result(
        agents={"guided": {}, "uct": {}},
        runs=make_dataframe(rows).assign(policy_loss=1.0, value_loss=1.0),
        curves=make_dataframe(points).assign(agent="guided"),
        report=Report("", []),
    )
    axes = plot_training(result).axes[1]
    [band] = axes.collections[0].get_paths()
    assert set(band.vertices[:, 0]) == {0, 1, 2} and band.vertices[:, 1].max() == axes.get_ylim()[1]
    assert (band.vertices[:, 1].min() == axes.get_ylim()[0]) == (scores[0] == 0)
