"""`framework.check` locates a difference between compiled and plain runs, and tolerates heavy tails."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import framework
from framework.core.validation import is_mean_plausible


def has_overflowed(step):
    """From step 8 on, the shifted value reaches 2**63, where only a compiled integer wraps."""
    return int(step << 60 < 0)


def test_compiled_difference_is_reported_with_run_and_step():
    @framework.compiled
    class Wrapping(framework.Policy):
        def choose(self, history, rng):
            return has_overflowed(history.t) % history.arms

    with pytest.raises(framework.RegretlabError, match=r"first in run 0, by step 8\. .*near tie"):
        framework.check(Wrapping)


class Pareto(framework.Bandit):
    arms: int = 2
    shape: float = 1.2
    error_factor: float = 1.0

    def start(self, means, rng):
        means[:] = 1.0, 2.0

    def reward(self, arm, mean, rng):
        scale = self.error_factor * mean * (self.shape - 1) / self.shape
        return scale * math.exp(rng.exponential() / self.shape)


def test_pareto_environment_passes_only_with_its_true_mean():
    framework.check(Pareto(shape=1.1))
    with pytest.raises(framework.RegretlabError, match="100,000 of its rewards average"):
        framework.check(Pareto(shape=2.0, error_factor=0.5))


@given(st.floats(1.02, 4), st.sampled_from([-1, 1]), st.integers(0, 2**32))
def test_true_mean_of_a_heavy_tail_is_plausible(shape, sign, seed):
    rewards = sign * (1 + np.random.default_rng(seed).pareto(shape, 2000))
    assert is_mean_plausible(rewards, np.array(sign * shape / (shape - 1)))
