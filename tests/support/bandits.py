"""Short bandit runs, for tests that inspect their internal state."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np

from framework import Bandit, Policy
from framework.bandits.runner import BanditRunner
from framework.core.numerics.moments import Moments


def as_interpreted(component):
    """Return a copy of `component` that runs interpreted."""
    component = copy.copy(component)
    vars(component)["is_compiled"] = False
    return component


def play_runs(agent, env, horizon, runs=1, seed=0):
    """Return the recorder of a block of runs. `runs` is a count or a range."""
    return BanditRunner(
        agent, env, horizon, seed, range(runs) if isinstance(runs, int) else runs
    ).run_to_end()


def compute_regrets(*args, **kwargs):
    return play_runs(*args, **kwargs).outcomes[0]


def assert_mean_close(values, expected, reference_error=0.0):
    """The tolerance is four standard errors, including that of the reference value."""
    n, mean, m2 = values if isinstance(values, Moments) else Moments.from_values(values)
    error = math.hypot(math.sqrt(m2) / n, reference_error)
    assert abs(mean - expected) <= 4 * error, (mean, expected, error)


def write_csv(text):
    Path("data.csv").write_text(text)
    return "data.csv"


class FixedArm(Policy):
    arm: int = 0

    def choose(self, history, rng):
        return self.arm


class LoggingBandit(Bandit):
    """Logs each round's arm and reward. Rewards are Bernoulli, or Beta if `is_continuous`."""

    log: Any
    means: tuple[float, ...] = (0.3, 0.5, 0.6, 0.55, 0.1)
    is_continuous: bool = False
    rewards = "binary"

    @property
    def arms(self):
        return len(self.means)

    def start(self, means, rng):
        means[:] = self.means

    def reward(self, arm, mean, rng):
        reward = rng.beta(2 * mean, 2 - 2 * mean) if self.is_continuous else float(rng.random() < mean)
        self.log.append((arm, reward))
        return reward


class BetaLoggingBandit(LoggingBandit):
    is_continuous: bool = True
    rewards = "unit"


def record_run(agent, horizon, env_class=LoggingBandit, run=0, **parameters):
    """Return the arms and the rewards of one run."""
    env = env_class(log=[], **parameters)
    play_runs(agent, env, horizon, range(run, run + 1))
    arms, rewards = zip(*env.log, strict=True)
    return np.array(arms), np.array(rewards)
