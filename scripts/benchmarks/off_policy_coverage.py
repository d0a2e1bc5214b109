"""Coverage of the off-policy intervals on simulated logs whose true values are known.

python scripts/benchmarks/off_policy_coverage.py [LOG_COUNT]
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd

from framework.contextual.off_policy.estimators import (
    ImportanceSample,
    compute_paired_differences,
    compute_ranks,
)

ROW_COUNT, ARM_COUNT = 10_000, 40
ARMS = np.arange(ARM_COUNT)
LOGGERS = {
    "geometric": 0.85**ARMS,
    "power_law": (1.0 + ARMS) ** -2.0,
    "four_rare_arms": np.where(ARMS < ARM_COUNT - 4, 1.0, 0.004),
}
"""Unnormalised propensities. The uniform policy's largest weights are 94, 65 and 225."""
TARGETS = {"uniform": np.ones(ARM_COUNT), "first_half": ARMS < ARM_COUNT // 2, "odd_arms": ARMS % 2}
TRENDS = {"flat": np.ones(ARM_COUNT), "rising": np.linspace(0.5, 1.5, ARM_COUNT)}
TRENDS["falling"] = TRENDS["rising"][::-1]
"""Each arm's mean reward as a multiple of the overall mean. The logger rarely takes the last arms."""

type Sampler = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def sample_clicks(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return (rng.random(len(means)) < means) * 1.0


def sample_revenue(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    """Rare purchases of a lognormal amount with mean 50."""
    return sample_clicks(rng, means / 50) * 50 * rng.lognormal(-0.5, 1.0, len(means))


REWARDS: dict[str, tuple[float, Sampler]] = {
    **{f"clicks_{rate}": (rate, sample_clicks) for rate in (0.001, 0.004, 0.02, 0.5)},
    "revenue": (0.25, sample_revenue),
    "losses": (-0.25, lambda rng, means: -sample_revenue(rng, -means)),
    "normal": (2.0, lambda rng, means: rng.normal(means)),
    "lognormal": (1.0, lambda rng, means: means * rng.lognormal(-1.125, 1.5, len(means))),
}


def measure_coverage(logger: str, reward: str, trend: str, log_count: int) -> dict[str, float]:
    """Among the estimates that are reported, the fraction whose interval contains the true value.

    The differences of one log count as covered only if all are, and so do its ranks.
    """
    rng, (mean_reward, sample_rewards) = np.random.default_rng(0), REWARDS[reward]
    means, propensities = mean_reward * TRENDS[trend], LOGGERS[logger] / LOGGERS[logger].sum()
    policies = {name: mass / mass.sum() for name, mass in (TARGETS | {"logger": propensities}).items()}
    true_values = {name: float(policy @ means) for name, policy in policies.items()}
    prediction = np.full(ROW_COUNT, 0.8 * mean_reward)  # a biased reward model
    outcomes = defaultdict(list)
    for _ in range(log_count):
        arms = rng.choice(ARM_COUNT, ROW_COUNT, p=propensities)
        rewards, supported = sample_rewards(rng, means[arms]), {}
        for name, policy in policies.items():
            evidence = ImportanceSample(rewards, (policy / propensities)[arms], prediction, prediction)
            if not evidence.get_rejection_reason():
                supported[name] = evidence
        outcomes["reported"].append("uniform" in supported)
        if "uniform" in supported:
            for estimator, (interval, _) in (
                supported["uniform"].compute_estimates(rng.random(ROW_COUNT)).items()
            ):
                outcomes[estimator].append(interval["low"] <= true_values["uniform"] <= interval["high"])
        pairs = compute_paired_differences(supported)
        outcomes["differences"].append(
            all(
                pair["difference_low"]
                <= true_values[pair["agent"]] - true_values[pair["versus"]]
                <= pair["difference_high"]
                for pair in pairs
            )
        )
        values = {name: true_values[name] for name in supported}
        ranks = compute_ranks(supported, pairs)
        outcomes["ranks"].append(all(is_rank_covered(ranks[name], name, values) for name in ranks))
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


def is_rank_covered(rank: str, name: str, true_values: dict[str, float]) -> bool:
    """Whether the range holds every rank that the policy has under some order of the ties."""
    gaps = np.array(list(true_values.values())) - true_values[name]
    bounds = [int(bound) for bound in rank.split(" to ")]
    return bool(bounds[0] <= 1 + (gaps > 1e-12).sum() and (gaps >= -1e-12).sum() <= bounds[-1])


if __name__ == "__main__":
    log_count = int(sys.argv[1]) if sys.argv[1:] else 300
    cases = itertools.product(LOGGERS, REWARDS, TRENDS)
    table = pd.DataFrame({case: measure_coverage(*case, log_count) for case in cases}).T
    print(table.round(3).to_string(), "\nLowest coverage by reward:", sep="\n")
    print(table.groupby(level=1).min().round(3).to_string())
