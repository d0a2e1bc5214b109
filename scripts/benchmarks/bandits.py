"""Every bandit agent, through `framework.run` on one core, against its batched NumPy form and pymab."""

import gc
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pymab
from pymab.policies import BernoulliThompsonSamplingPolicy, UCBPolicy

import framework
from benchmarks import INLINE_OVERRIDES, BenchmarkRow, batched, measure_seconds
from framework.bandits.agents import gittins
from framework.bandits.environments.bandit import Bandit
from framework.bandits.environments.shortest_path import BinomialBridge
from framework.bandits.environments.stationary import Bernoulli, Gaussian, LogNormal, ParametricBandit
from framework.bandits.runner import estimate_run_seconds, play_block
from framework.config.registry import find_class
from framework.core.index_policies.rule import BanditAgent

HORIZON = 2000
REQUIRED = {("ucb1", 10): 4.0, ("thompson", 10): 2.5}
FAST_AGENTS = ("explore_then_commit", "sequential_halving")
"""These agents are so fast that start-up would dominate a short launch."""
ENVIRONMENTS: dict[str, type[ParametricBandit]] = {
    "thompson_normal": Gaussian,
    "thompson_lognormal": LogNormal,
}
PATH_AGENTS = {"path_greedy": (0.0, False), "path_dithering": (0.1, False), "path_thompson": (0.0, True)}


@framework.compiled
class MyUCB1(framework.Rule):
    def index(self, arm: Any, step: Any, rng: Any) -> float:
        return arm.mean + math.sqrt(2) * step.root_log_t * arm.inverse_root


@framework.compiled
class MyUniform(framework.Policy):
    def choose(self, history: Any, rng: Any) -> int:
        return rng.integers(history.arms)


def run_benchmarks() -> Iterator[BenchmarkRow]:
    run_launch("ucb1", Bernoulli(), 1, 1)  # loads the libraries
    table_seconds = measure_seconds(lambda: batched.compute_gittins_table(HORIZON))
    for name, batched_agent in batched.BATCHED_AGENTS.items():
        for arms in (10, 2, 1000):
            horizon = 10 * arms if name == "sequential_halving" and arms > 200 else HORIZON
            env = ENVIRONMENTS.get(name, Bernoulli)(means=create_means(arms).tolist())
            rate, steps = measure_rate(
                name,
                env,
                horizon,
                3.0 if (name, arms) in REQUIRED else 2.0 if name in FAST_AGENTS and arms < 1000 else 0.8,
            )
            baseline_rate = measure_numpy_rate(
                batched_agent, arms, horizon, batched_agent.get_batch_size(arms)
            )
            if name == "gittins":  # each side computes its indices once, for the same number of runs
                baseline_rate = steps / (table_seconds + steps / baseline_rate)
            yield create_row(
                f"`{name}`, {arms:,} arms", rate, "NumPy", baseline_rate, REQUIRED.get((name, arms), 2)
            )
            if (name, arms) in REQUIRED:
                yield create_row(f"`{name}`, {arms} arms", rate, "pymab", measure_pymab_rate(name, arms))
    rate = measure_rate("bayes_optimal", Bernoulli(means=create_means(2).tolist()), 200, 2.0)[0]
    yield create_row(
        "`bayes_optimal`, 2 arms, horizon 200",
        rate,
        "NumPy",
        measure_numpy_rate(batched.BayesOptimal, 2, 200, 4000),
        2,
    )
    yield from benchmark_paths()
    yield from benchmark_long_runs()
    env = Bernoulli(means=create_means(10).tolist())
    for user_class, name in ((MyUCB1, "ucb1"), (MyUniform, "uniform")):
        rate, builtin_rate = measure_rate(user_class, env, HORIZON)[0], measure_rate(name, env, HORIZON)[0]
        yield create_row(f"a user's compiled `{name}`, 10 arms", rate, "built in", builtin_rate)


def benchmark_paths() -> Iterator[BenchmarkRow]:
    env, horizon, runs = BinomialBridge(), 200, 16
    for name, settings in PATH_AGENTS.items():
        baseline_rate = (
            runs * horizon / measure_seconds(partial(batched.play_paths, env.graph, runs, horizon, *settings))
        )
        yield create_row(
            f"`{name}`, 184,756 paths, horizon {horizon}",
            measure_rate(name, env, horizon)[0],
            "NumPy",
            baseline_rate,
            2,
        )


def benchmark_long_runs() -> Iterator[BenchmarkRow]:
    env = Bernoulli(means=create_means(10).tolist())
    for name, horizon in (("ucb1", 10**8), ("thompson", 10**7)):
        run_launch(name, env, 10**7, 1)
        rate = horizon / measure_seconds(partial(run_launch, name, env, horizon, 1))
        baseline_rate = measure_numpy_rate(batched.BATCHED_AGENTS[name], 10, 10_000, 1)
        yield create_row(f"`{name}`, 10 arms, one run of {horizon:,}", rate, "NumPy", baseline_rate, 2)


def create_means(arms: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.linspace(0.1, 0.9, arms))


def run_launch(agent: str | type[BanditAgent], env: Bandit, horizon: int, runs: int) -> None:
    gittins.get_index_cache.cache_clear()
    framework.run(
        "bandit_bernoulli", *INLINE_OVERRIDES, agents=[agent], env=env, horizon=horizon, runs=runs, quiet=True
    )


def measure_rate(
    agent: str | type[BanditAgent], env: Bandit, horizon: int, target_seconds: float = 1.0
) -> tuple[float, int]:
    """Return the steps per second and the step count of a launch of about `target_seconds`, without compilation."""
    player = find_class(agent, BanditAgent)()
    play_block(player, env, horizon, 0, range(1))
    gc.collect()  # otherwise the compiler's garbage is collected during the timing
    runs = 64 * math.ceil(0.5 * target_seconds / estimate_run_seconds(player, env, horizon) / 64)
    while (elapsed := measure_seconds(partial(run_launch, agent, env, horizon, runs))) < 0.7 * target_seconds:
        runs = 64 * math.ceil(runs * 1.2 * target_seconds / max(elapsed - 0.1, 0.05) / 64)
    return runs * horizon / elapsed, runs * horizon


def measure_numpy_rate(
    batched_agent: type[batched.BatchedAgent], arms: int, horizon: int, runs: int
) -> float:
    return measure_best_rate(
        runs * horizon, lambda: batched_agent(runs, arms, horizon).play(create_means(arms))
    )


def measure_pymab_rate(name: str, arms: int, runs: int = 50) -> float:
    experiment = pymab.Experiment(
        environment=pymab.BanditEnvironment(means=create_means(arms), reward_model=pymab.BernoulliReward()),
        policies={name: {"ucb1": UCBPolicy, "thompson": BernoulliThompsonSamplingPolicy}[name](n_arms=arms)},
        config=pymab.ExperimentConfig(horizon=HORIZON, n_replicates=runs, seed=0),
    )
    return measure_best_rate(runs * HORIZON, experiment.run)


def measure_best_rate(steps: int, workload: Callable[[], object]) -> float:
    """Return steps per second. A call shorter than 0.2 s is timed twice, and the faster time counts."""
    elapsed = measure_seconds(workload)
    return steps / (min(elapsed, measure_seconds(workload)) if elapsed < 0.2 else elapsed)


def create_row(
    workload: str, rate: float, baseline_name: str, baseline_rate: float, required: float | None = None
) -> BenchmarkRow:
    return BenchmarkRow(
        workload,
        f"{rate / 1e6:.3g} M steps/s",
        f"{baseline_name} {baseline_rate / 1e6:.3g} M",
        rate / baseline_rate,
        required,
    )
