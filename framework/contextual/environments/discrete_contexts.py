"""Bernoulli arms with a table of means for each discrete context."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.environments.feature_encoding import EncodedFeatures, encode_discrete_contexts
from framework.contextual.environments.reward_distributions import BernoulliRewardBandit
from framework.contextual.limits import MAX_FEATURES
from framework.core.component import Probability
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random

if TYPE_CHECKING:
    from framework.tables.reader import Table


class DiscreteContexts(BernoulliRewardBandit, name="contextual_tabular"):
    """Bernoulli arms whose `means` have a row for each context. Contexts are equally likely and one-hot encoded."""

    means: tuple[tuple[Probability, ...], ...] = ((0.7, 0.4, 0.3), (0.3, 0.6, 0.4), (0.2, 0.3, 0.8))

    def validate(self) -> None:
        if len({len(row) for row in self.means}) != 1 or not self.means[0] or len(self.means) > MAX_FEATURES:
            raise ConfigError(
                "means", f"needs from 1 to {MAX_FEATURES:,} rows, each with a mean for every arm."
            )

    @cached_property
    def mean_table(self) -> np.ndarray:
        return np.array(self.means, float)

    @property
    def arms(self) -> int:
        return self.mean_table.shape[1]

    @property
    def features(self) -> int:
        return len(self.mean_table)

    groups = features

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        group = rng.integers(len(self.mean_table))
        offer.context[offer.group[0]] = 0.0
        offer.group[0], offer.context[group] = group, 1.0
        for arm in range(len(means)):
            means[arm] = self.mean_table[group, arm]

    def encode_log_contexts(self, log: Table, outcome_columns: Sequence[str]) -> EncodedFeatures:
        return encode_discrete_contexts(log, self.features)

    def get_facts(self) -> dict[str, float]:
        best_mean = self.mean_table.max(axis=1).mean()
        best_single_arm_mean = self.mean_table.mean(axis=0).max()
        return {"best_mean": float(best_mean), "best_single_arm_mean": float(best_single_arm_mean)}
