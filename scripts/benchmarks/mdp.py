"""Solving against QuantEcon, learning against a loop on Gymnasium, planning against plain Python."""

import math
import random
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

import gymnasium
import numpy as np
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix, eye_array, vstack

from benchmarks import BenchmarkRow, measure_seconds
from benchmarks.plain_uct import PlainSailing, PlainUCT
from framework.mdp.classic import RandomMDP
from framework.mdp.environment import TabularMDP
from framework.mdp.grid import GridWorld
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.learners.q_learning import QLearning
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import PlanningSetup
from framework.mdp.runners.training import TrainingSetup, run_training
from framework.mdp.sailing import Sailing
from framework.mdp.solvers import Fastest
from framework.search.mcts.agent import UCT

DISCOUNT = 0.99
TOLERANCE = 1e-6
_MEMORY_SCRIPT = """
import resource, sys, time
import psutil
from framework.mdp.classic import RandomMDP
from framework.mdp.solvers import Fastest
solver = Fastest(tolerance=1e-6)
solver.solve(RandomMDP(states=10_000).model, 0.99)
before, started = psutil.Process().memory_info().rss, time.perf_counter()
model = RandomMDP(states=int(sys.argv[1])).model
solver.solve(model, 0.99)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print((peak - before) / len(model.successor), time.perf_counter() - started)
"""


def run_benchmarks() -> Iterator[BenchmarkRow]:
    yield benchmark_memory()  # first, since a child process inherits this one's peak
    yield benchmark_solving(
        "a random MDP of 50,000 states, 4 actions and 5 successors", RandomMDP(states=50_000)
    )
    cells = "S" + "." * (200 * 200 - 2) + "G"
    lake = "/".join(cells[start : start + 200] for start in range(0, len(cells), 200))
    yield benchmark_solving("a slippery 200 by 200 grid", GridWorld(map=lake))
    yield benchmark_learning(1_000_000, 100)
    yield benchmark_learning(100_000, None)
    yield benchmark_planning(10_000, 30)
    yield benchmark_planning(1_000, 30)


def to_quantecon(model: SparseModel) -> DiscreteDP:
    """Convert `model`. QuantEcon needs an action in every state, so terminal states get a zero-reward self-loop."""
    terminal_states = np.flatnonzero(model.get_terminal_mask())
    matrix = csr_matrix(
        vstack([model.get_transition_matrix(), eye_array(model.state_count, format="csr")[terminal_states]])
    )
    matrix.sum_duplicates()
    rewards = np.r_[model.expected_reward, np.zeros(len(terminal_states))]
    states, actions = (
        np.r_[model.get_pair_states(), terminal_states],
        np.r_[model.action, np.zeros(len(terminal_states), int)],
    )
    return DiscreteDP(rewards, matrix, DISCOUNT, states, actions)


def benchmark_solving(name: str, env: TabularMDP) -> BenchmarkRow:
    model, baseline = env.model, to_quantecon(env.model)

    def solve_with_framework() -> np.ndarray:
        return Fastest(tolerance=TOLERANCE).solve(model, DISCOUNT).values[0]

    def solve_with_quantecon() -> np.ndarray:  # its values are within epsilon / 2
        return baseline.solve("modified_policy_iteration", epsilon=2 * TOLERANCE, max_iter=10**6).v

    exact = Fastest().solve(model, DISCOUNT).values[0]
    assert all(
        np.abs(solve() - exact).max() <= TOLERANCE for solve in (solve_with_framework, solve_with_quantecon)
    )
    elapsed, baseline_seconds = map(
        median,
        zip(
            *[
                (measure_seconds(solve_with_framework), measure_seconds(solve_with_quantecon))
                for _ in range(7)
            ],
            strict=True,
        ),
    )
    return BenchmarkRow(
        f"values within 1e-6 at discount 0.99: {name}",
        f"{elapsed:.3f} s",
        f"QuantEcon's modified policy iteration {baseline_seconds:.3f} s",
        baseline_seconds / elapsed,
        2,
    )


def run_plain_q_learning(steps: int) -> None:
    """Run a typical Q-learning script, on lists, which are faster than NumPy here. It evaluates nothing."""
    env, rng = gymnasium.make("FrozenLake8x8-v1"), random.Random(0)
    values, state = [[0.0] * 4 for _ in range(64)], env.reset(seed=0)[0]
    for _ in range(steps):
        row = values[state]
        best = max(row)
        greedy = [action for action in range(4) if row[action] == best]
        action = rng.randrange(4) if rng.random() < 0.1 else rng.choice(greedy)
        next_state, reward, terminated, truncated, _ = env.step(action)
        row[action] += 0.1 * (
            reward + (0.0 if terminated else DISCOUNT * max(values[next_state])) - row[action]
        )
        state = env.reset()[0] if terminated or truncated else next_state


def benchmark_learning(horizon: int, required: float | None) -> BenchmarkRow:
    problem = MDPProblem(env=Gymnasium(id="FrozenLake8x8-v1"), discount=DISCOUNT)
    training, runs = TrainingSetup(agent=QLearning(), problem=problem, episode_steps=200), 10**7 // horizon
    run_training(training, 100, 0, range(1))
    rates = [
        (
            runs
            * horizon
            / measure_seconds(lambda seed=seed: run_training(training, horizon, seed, range(runs))),
            100_000 / measure_seconds(lambda: run_plain_q_learning(100_000)),
        )
        for seed in range(5)
    ]
    rate, baseline_rate = map(median, zip(*rates, strict=True))
    return BenchmarkRow(
        f"`q_learning` on FrozenLake8x8, runs of {horizon:,} steps, with regret and 100 exact evaluations",
        f"{rate / 1e6:.1f} M steps/s",
        f"a Python loop on Gymnasium {baseline_rate:,.0f} steps/s",
        rate / baseline_rate,
        required,
    )


def benchmark_planning(simulations: int, required: float) -> BenchmarkRow:
    """Both search the 10 by 10 lake from the start, with uniform rollouts of up to 1,000 steps."""
    problem, lake, rates = MDPProblem(env=Sailing(size=10), discount=1), PlainSailing(10), []
    planner = PlanningSetup(agent=UCT(simulations=simulations), problem=problem)
    planner.decide(0, 0, 0)
    for seed in range(3):
        baseline, calls = PlainUCT(lake, seed, simulations), []
        baseline_seconds = measure_seconds(lambda baseline=baseline: baseline.decide((0, 0, 0, 0)))
        elapsed = measure_seconds(
            lambda calls=calls: calls.extend(planner.decide(0, 0, key)[1] for key in range(10))
        )
        rates.append((sum(calls) / elapsed, baseline.call_count / baseline_seconds))
        assert math.isclose(sum(calls) / 10, baseline.call_count, rel_tol=0.3), (
            "the searches' simulator call counts differ"
        )
    rate, baseline_rate = map(median, zip(*rates, strict=True))
    return BenchmarkRow(
        f"`uct` on sailing, 10 by 10, {simulations:,} simulations",
        f"{rate / 1e6:.1f} M simulator calls/s",
        f"plain-Python UCT {baseline_rate / 1e6:.2f} M/s",
        rate / baseline_rate,
        required,
    )


def benchmark_memory() -> BenchmarkRow:
    (small, _), (large, elapsed) = (
        map(float, subprocess.check_output([sys.executable, "-c", _MEMORY_SCRIPT, str(states)]).split())
        for states in (250_000, 1_000_000)
    )
    return BenchmarkRow(
        "peak memory to build and solve 1,000,000 states and 20,000,000 transitions",
        f"{large:.0f} bytes a transition, in {elapsed:.1f} s",
        f"a quarter of that size, {small:.0f} bytes a transition",
        large / small,
        1.2,
        True,
    )
