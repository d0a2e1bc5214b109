"""Linear agents, through `framework.run` with curves recorded, against a NumPy script batched over runs."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np
import pymab
from pymab.policies import LinUCBPolicy

import framework
from benchmarks import INLINE_OVERRIDES, BenchmarkRow, measure_seconds

# Arms, features, action features, horizon, runs, NumPy batch size, required ratios of linucb and of Thompson.
# Each NumPy batch size is near its fastest.
CASES = [
    (10, 10, False, 1000, 8000, 250, 3, None),
    (10, 64, False, 1000, 600, 20, 2, 2),
    (10, 256, False, 1000, 50, 2, 2, 2),
    (100, 10, False, 1000, 1000, 50, 2, 2),
    (100, 64, False, 1000, 120, 3, 2, 2),
    (100, 64, True, 1000, 60, 5, 2, 2),
]
_TABLE_SCRIPT = """
import time, numpy as np, pandas as pd, framework
rng = np.random.default_rng(0)
rows = pd.DataFrame(rng.normal(size=(10**6, 8)).round(4), columns=list("abcdefgh"))
rows["city"], rows["label"] = rng.choice(list("pqrst"), 10**6), rng.choice(list("xyz"), 10**6)
rows.to_parquet("rows.parquet")
del rows
settings = "cluster=inline", "tracking=none", "figures=false"
settings += "env.path=rows.parquet", "env.label=label", "agents=[linucb]"
framework.run("contextual_data", *settings, "runs=1", "horizon=10", quiet=True)
for sizes in (("runs=2",), ("runs=2000", "horizon=1000")):
    started = time.perf_counter()
    framework.run("contextual_data", *settings, *sizes, quiet=True)
    print(time.perf_counter() - started)
"""


def run_numpy_baseline(
    is_thompson: bool, arms: int, features: int, has_shared_weights: bool, horizon: int, runs: int
) -> np.ndarray:
    """Return the mean regret curve of the same agent on the same problem, by rank-one updates and BLAS products.

    Shared Thompson keeps a square root of the covariance, so that it too needs no fresh factorisation.
    """
    rng, run_indices, regret = np.random.default_rng(0), np.arange(runs), np.zeros(horizon)
    models = 1 if has_shared_weights else arms
    true_weights, weights = rng.normal(size=(runs, models, features)), np.zeros((runs, models, features))
    inverse = np.tile(np.eye(features), (runs, models, 1, 1))
    for t in range(horizon):
        x = rng.normal(scale=features**-0.5, size=(runs, arms if has_shared_weights else 1, features))
        if has_shared_weights:
            means = (x @ true_weights.transpose(0, 2, 1))[..., 0]
            perturbation = (inverse[:, 0] @ rng.normal(size=(runs, features, 1))) if is_thompson else 0
            scores = (x @ (weights.transpose(0, 2, 1) + perturbation))[..., 0]
            if not is_thompson:
                gains = x @ inverse[:, 0]
                scores += np.sqrt(np.einsum("rad,rad->ra", gains, x))
        else:
            column = x.transpose(0, 2, 1)
            means, scores = (true_weights @ column)[..., 0], (weights @ column)[..., 0]
            gains = (inverse.reshape(runs, -1, features) @ column).reshape(runs, arms, features)
            scores += np.sqrt((gains @ column)[..., 0]) * (
                rng.normal(size=(runs, arms)) if is_thompson else 1
            )
        arm = scores.argmax(axis=1)
        regret[t] = (means.max(axis=1) - means[run_indices, arm]).mean()
        chosen_features, model = (
            (x[run_indices, arm], (slice(None), 0)) if has_shared_weights else (x[:, 0], (run_indices, arm))
        )
        error = (
            means[run_indices, arm]
            + rng.normal(size=runs)
            - np.einsum("rd,rd->r", weights[model], chosen_features)
        )
        if has_shared_weights and is_thompson:
            root = (chosen_features[:, None] @ inverse[model])[:, 0]
            gain, denominator = (
                (inverse[model] @ root[..., None])[..., 0],
                1 + np.einsum("rd,rd->r", root, root),
            )
            inverse[model] -= (gain / (denominator + np.sqrt(denominator))[:, None])[:, :, None] * root[
                :, None
            ]
        else:
            gain = gains[run_indices, arm]
            denominator = 1 + np.einsum("rd,rd->r", gain, chosen_features)
            inverse[model] -= (gain / denominator[:, None])[:, :, None] * gain[:, None]
        weights[model] += gain * (error / denominator)[:, None]
    return regret.cumsum()


def run_launch(
    agent: str, arms: int, features: int, has_shared_weights: bool, horizon: int, runs: int
) -> framework.Result:
    problem = f"env.arms={arms}", f"env.features={features}", f"env.action_features={has_shared_weights}"
    sizes = f"agents=[{agent}]", f"horizon={horizon}", f"runs={runs}"
    return framework.run("contextual_linear", *problem, *sizes, *INLINE_OVERRIDES, quiet=True)


def measure_pymab_rate(arms: int, features: int, horizon: int, runs: int = 40) -> float:
    contexts = pymab.environments.GaussianContextProvider(arms, features, std=features**-0.5)
    weights = np.random.default_rng(0).normal(size=(arms, features))
    experiment = pymab.Experiment(
        environment=pymab.LinearContextualEnvironment(theta=weights, context_provider=contexts),
        policies={"linucb": LinUCBPolicy(n_arms=arms, n_features=features)},
        config=pymab.ExperimentConfig(horizon=horizon, n_replicates=runs, seed=0),
    )
    return runs * horizon / measure_seconds(experiment.run)


def run_benchmarks(
    clock: Callable[[], float] = time.perf_counter, repeats: int = 3
) -> Iterator[BenchmarkRow]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    for *problem, horizon, runs, batch_size, required_ucb, required_thompson in CASES:
        for agent, required in (("linucb", required_ucb), ("linear_thompson", required_thompson)):
            run_launch(agent, *problem, 2, 1)
            rates = []
            for _ in range(repeats):
                started = clock()
                baseline_regret = run_numpy_baseline(agent != "linucb", *problem, horizon, batch_size)[-1]
                baseline_end = clock()
                regret = run_launch(agent, *problem, horizon, runs).agents[agent]
                rates.append(
                    (
                        horizon * runs / (clock() - baseline_end),
                        horizon * batch_size / (baseline_end - started),
                    )
                )
            error = regret["regret_spread"]["sd"] * (1 / runs + 1 / batch_size) ** 0.5
            if abs(regret["regret"]["mean"] - baseline_regret) > 5 * error:
                raise AssertionError(
                    f"{agent} on {problem} has regret {regret['regret']}, and NumPy's {baseline_regret}"
                )
            rate, baseline_rate = map(median, zip(*rates, strict=True))
            workload = (
                f"`{agent}`, {problem[0]} arms by {problem[1]} features{', shared weights' * problem[2]}"
            )
            yield BenchmarkRow(
                workload,
                f"{rate:,.0f} steps/s",
                f"batched NumPy {baseline_rate:,.0f}",
                rate / baseline_rate,
                required,
            )
            if (agent, required) == ("linucb", 3):
                baseline_rate = measure_pymab_rate(*problem[:2], horizon)
                yield BenchmarkRow(
                    workload, f"{rate:,.0f} steps/s", f"pymab {baseline_rate:,.0f}", rate / baseline_rate
                )
    long, short = map(float, subprocess.check_output([sys.executable, "-c", _TABLE_SCRIPT]).split())
    workload = "`linucb` on a million rows: 2,000 runs of 1,000 rounds"
    yield BenchmarkRow(
        workload, f"{short:.2f} s", f"2 whole passes, {long:.2f} s", short / long, 2, is_upper_limit=True
    )
