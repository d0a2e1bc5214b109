"""Compiled and interpreted runs agree, and depend only on the config and the seed."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.bandits import as_interpreted, play_runs

from framework.bandits import runner
from framework.bandits.environments.adversarial import Adversary, RewardTable
from framework.bandits.environments.nonstationary import Drifting, DriftingGaussian, Switching
from framework.bandits.environments.shortest_path import BinomialBridge
from framework.bandits.environments.stationary import Bernoulli, Gaussian, LogNormal
from framework.config.registry import get_builtin_classes
from framework.core.index_policies.rule import BanditAgent
from framework.core.index_policies.ucb1 import UCB1
from framework.core.numerics.moments import Moments

AGENTS = get_builtin_classes(BanditAgent)
# Every agent and environment is compiled once, in a pair that another test needs where there is one.
PAIRS = {
    "greedy": ({"initial": 0}, Gaussian),
    "epsilon_greedy": ({"initial": 0}, Gaussian),
    "thompson_normal": ({}, lambda: DriftingGaussian(arms=3, drift=0.2)),
    "thompson_lognormal": ({}, LogNormal),
    "sliding_window_ucb": ({"window": 9}, lambda: Switching(period=7)),
    "discounted_ucb": ({"discount": 0.9}, lambda: Drifting(delay=2, batch=3)),
    "exp3": ({}, lambda: Adversary(period=5)),
    "tsallis_inf": ({}, lambda: RewardTable(path="rewards.csv", delay=3)),
    "gittins": ({"discount": 0.35}, Bernoulli),
    "bayes_optimal": ({}, lambda: Bernoulli(arms=2)),
    "path_greedy": ({}, None),  # `path_dithering` is the same code with one more draw
    "path_dithering": ({}, lambda: BinomialBridge(stages=4, batch=2)),
    "path_thompson": ({}, lambda: BinomialBridge(stages=4)),
}


def stack_outcomes(recorder, runs=slice(None)):
    return np.vstack([recorder.outcomes, recorder.pulls.T])[:, runs]


def stack_curves(recorder):
    return np.vstack([recorder.regret, recorder.best_arm_rate])


@pytest.mark.parametrize("name", sorted(set(AGENTS) - {"path_greedy"}))
def test_batched_compiled_run_equals_single_interpreted_run(name):
    np.savetxt(
        "rewards.csv", np.random.default_rng(0).random((41, 3)), delimiter=",", header="a,b,c", comments=""
    )
    settings, create_env = PAIRS.get(name, ({}, Bernoulli))
    agent, env = AGENTS[name](**settings), create_env()
    batched = play_runs(agent, env, 41, 70, seed=3)
    for runs in (range(37, 38), range(68, 70)):
        single = play_runs(as_interpreted(agent), env, 41, runs, seed=3)
        assert np.array_equal(stack_outcomes(batched, runs), stack_outcomes(single))
        assert np.array_equal(stack_curves(play_runs(agent, env, 41, runs, seed=3)), stack_curves(single))


def test_curves_are_moments_of_runs_for_any_lane_count(monkeypatch):
    agent, env = UCB1(), Bernoulli()
    run_curves = np.array(
        [stack_curves(play_runs(agent, env, 250, range(run, run + 1)))[:, 0] for run in range(5, 155)]
    )
    batched = stack_curves(play_runs(agent, env, 250, range(5, 155)))
    _, mean, m2 = Moments.from_sums(150, batched)
    assert mean == pytest.approx(run_curves.mean(axis=0), rel=1e-12)
    assert m2 == pytest.approx(150 * run_curves.var(axis=0), rel=1e-12)
    monkeypatch.setattr(runner, "MAX_LANES", 7)
    assert np.array_equal(stack_curves(play_runs(agent, env, 250, range(5, 155))), batched)


def test_single_lane_kernel_equals_batched_kernel(monkeypatch):
    expected = play_runs(UCB1(), Bernoulli(), 5000, 2)
    monkeypatch.setattr(runner, "_SINGLE_LANE_MIN_HORIZON", 1)
    assert np.array_equal(stack_outcomes(expected, [0]), stack_outcomes(play_runs(UCB1(), Bernoulli(), 5000)))


def test_slice_length_does_not_change_results():
    sliced = runner.BanditRunner(AGENTS["thompson"](), Bernoulli(), 333, 0, range(70))
    for _ in range(100):
        sliced.run_rounds(7)
    whole = play_runs(AGENTS["thompson"](), Bernoulli(), 333, 70)
    assert np.array_equal(stack_outcomes(sliced.recorder), stack_outcomes(whole))
    assert np.array_equal(stack_curves(sliced.recorder), stack_curves(whole))


def test_additional_runs_and_agents_leave_existing_runs_unchanged(run, monkeypatch):
    """The larger table is also spilled to a file, and written in slices."""
    monkeypatch.setattr("framework.results.memory_map.LARGE_BYTES", 10**5)
    monkeypatch.setattr("framework.results.csv_files._ARROW_BATCH_ROWS", 7000)
    small_runs = run("bandit_bernoulli", "horizon=30", "runs=50", "agents=[thompson]").runs
    large_result = run("bandit_bernoulli", "horizon=30", "runs=11000", "agents=[ucb1,thompson]")
    assert np.array_equal(
        small_runs["reward"], large_result.runs[large_result.runs["agent"] == "thompson"]["reward"][:50]
    )
    lines = Path(large_result.folder, "runs.csv").read_text().splitlines()
    assert lines[0] == "agent,run,regret,reward,best_arm_rate,simple_regret" and len(lines) == 22_001
    assert [float(line.split(",")[2]) for line in lines[1:]] == list(large_result.runs["regret"])


def test_counts_are_exact_beyond_float32_range():
    horizon = 2**24 + 3
    recorder = play_runs(AGENTS["explore_then_commit"](), Bernoulli(means=[1, 0]), horizon, 2)
    assert (recorder.pulls.sum(axis=1) == horizon).all() and (
        recorder.outcomes[1] == recorder.pulls[:, 0]
    ).all()


@pytest.mark.parametrize("name", ["ucb1", "sliding_window_ucb", "uniform", "exp3"])
@pytest.mark.parametrize("env", [Bernoulli(), Bernoulli(arms=100_000), Bernoulli(delay=10**6, batch=10**6)])
@pytest.mark.parametrize("horizon", [1, 10**4, 10**8])
def test_work_unit_memory_is_bounded(monkeypatch, name, env, horizon):
    monkeypatch.setattr(runner.simulate, "bind", lambda *arguments: None)
    agent = AGENTS[name]()
    tracemalloc.start()
    runner.BanditRunner(agent, env, horizon, 0, range(runner.compute_block_size(agent, env, horizon)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
