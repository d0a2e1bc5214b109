"""Environments whose rounds are the rows of a table, each used at most once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge

from framework.bandits.reward_kinds import classify_rewards
from framework.contextual.environments.category_levels import read_arms
from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualBandit
from framework.contextual.environments.feature_encoding import (
    SHUFFLE_KEY,
    EncodedFeatures,
    make_read_only,
    read_bounded_numbers,
)
from framework.contextual.environments.schema_inference import ColumnRole, ColumnSelection, encode_table
from framework.contextual.limits import MAX_ARMS
from framework.core.component import Component, constant
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.bits import find_lowest_bit, shift_right, to_scalar64
from framework.core.numerics.random import Random, mix_bits, offset_key
from framework.tables.reader import Table, read_table

_FEISTEL_ROUNDS = 8
_MIN_CACHED_BYTES = 10**6
_read_cache: dict[str, Any] = {}


class DatasetContents(NamedTuple):
    encoded_features: EncodedFeatures
    names: list[str]
    outcomes: np.ndarray
    """The index of the correct arm, of shape (rows,), or the reward of each arm, of shape (rows, arms)."""
    rewards: RewardSupport
    roles: Sequence[ColumnRole] = ()
    keys: Sequence[str] = ()
    """The normalised arm names for matching a log's actions, if they cannot be derived from `names`."""


class DatasetBandit(ContextualBandit):
    """A table in which the reward of each arm is known in each row, and is also its mean.

    A subclass defines `read_contents` and `shuffle`.
    """

    reserved: Annotated[int, Ge(0)] = 0
    """The number of initial rows that are not played, and so are available for pre-training."""

    is_continuous = True

    def read_contents(self) -> DatasetContents:
        raise NotImplementedError

    def validate(self) -> None:
        self.get_input_data()

    def get_input_data(self) -> object:
        return self.contents

    @cached_property
    def contents(self) -> DatasetContents:
        return self.read_contents()

    @cached_property
    def encoded_features(self) -> EncodedFeatures:
        return self.contents.encoded_features

    @cached_property
    def outcomes(self) -> np.ndarray:
        return self.contents.outcomes

    @constant
    def is_labelled(self) -> bool:
        return self.outcomes.ndim == 1

    @constant
    def is_shuffled(self) -> bool:
        return getattr(self, "shuffle", False)

    def memory_shape(self) -> tuple[int, int]:
        return self.encoded_features.get_scaler_shape()

    def start(self, memory: np.ndarray, rng: Random) -> None:
        memory[-1, SHUFFLE_KEY] = shift_right(rng.bits(), 11)

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        self.deal_dataset_row(offer, means, memory)

    def deal_dataset_row(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray) -> None:
        """Pre-training uses the rows before round 0. In a shuffled table their indices wrap around to its end."""
        row = (self.reserved + offer.t) % len(self.outcomes)
        if self.is_shuffled:
            row = permute_index(row, len(self.outcomes), mix_bits(int(memory[-1, SHUFFLE_KEY])))
        offer.group[0] = self.encoded_features.encode_row(row, offer.context, memory)
        for arm in range(len(means)):
            if self.is_labelled:
                means[arm] = 1.0 if arm == to_scalar64(self.outcomes[row]) else 0.0
            else:
                means[arm] = self.outcomes[row, arm]

    def draw_rewards(
        self,
        offer: ContextObservation,
        means: np.ndarray,
        memory: np.ndarray,
        rewards: np.ndarray,
        rng: Random,
    ) -> None:
        for arm in range(len(means)):
            rewards[arm] = means[arm]

    def get_max_horizon(self, pretraining_rounds: int) -> int | None:
        return len(self.outcomes) - max(self.reserved, pretraining_rounds)

    def check_horizon(self, horizon: int, pretraining_rounds: int) -> None:
        row_count, held_out_count = len(self.outcomes), max(self.reserved, pretraining_rounds)
        if pretraining_rounds > self.reserved and not self.is_shuffled:
            message = f"pre-training on {pretraining_rounds:,} rows needs that many before the first round."
            raise ConfigError("reserved", f"{message} Add env.reserved={pretraining_rounds}.")
        if horizon > (max_horizon := row_count - held_out_count):
            message = f"the table has {row_count:,} rows"
            if held_out_count:
                message += f", of which {held_out_count:,} are reserved for pre-training"
            advice = f"Set horizon={max_horizon}, or null." if max_horizon > 0 else "Reserve fewer rows."
            raise ConfigError("", f"{message}: too few for {horizon:,} rounds. {advice}")

    def encode_log_contexts(self, log: Table, outcome_columns: Sequence[str]) -> EncodedFeatures:
        if self.contents.roles:
            return encode_table(log, self.contents.roles)
        return super().encode_log_contexts(log, outcome_columns)

    def get_facts(self) -> dict[str, float]:
        means = (
            np.bincount(self.outcomes) / len(self.outcomes)
            if self.is_labelled
            else self.outcomes.mean(axis=0)
        )
        return {"rows": len(self.outcomes), "best_single_arm_mean": float(means.max())}

    @property
    def arms(self) -> int:
        return len(self.names)

    @property
    def features(self) -> int:
        return self.encoded_features.features

    @property
    def groups(self) -> int:
        return self.encoded_features.groups

    @property
    def names(self) -> list[str]:
        return self.contents.names

    @property
    def rewards(self) -> RewardSupport:
        return self.contents.rewards

    @property
    def comparator(self) -> str:
        return "each row's label" if self.is_labelled else "each row's best arm in hindsight"


class UserDataset(DatasetBandit, ColumnSelection, name="data"):
    """Your CSV or Parquet file at `path`, with a `label` column or with `reward_columns`, one for each arm.

    Each distinct label is an arm, whose reward is 1 in the rows with that label. The other columns are the
    context. Each run permutes the rows independently, unless `shuffle` is false.
    """

    path: str
    label: str | None = None
    reward_columns: list[str] | None = None
    shuffle: bool = True

    def read_contents(self) -> DatasetContents:
        if (self.label is None) == (self.reward_columns is None):
            raise ConfigError("label", "set either env.label=COLUMN or env.reward_columns=[A,B,...].")
        return read_cached(self, self.path, self.read_file)

    def read_file(self) -> DatasetContents:
        reward_columns = self.reward_columns or []
        table = read_table(
            self.path, "path", [*([self.label] if self.label else reward_columns), *self.get_named_columns()]
        )
        if self.label is not None:
            keys, names, codes = read_arms(table, self.label, "label")
            roles = self.infer_roles(table, {self.label: "label"})
            return DatasetContents(
                encode_table(table, roles), names, make_read_only(codes, np.int32), "binary", roles, keys
            )
        names = [table.get_column_name(name) for name in reward_columns]
        if not 2 <= len(set(names)) == len(names) <= MAX_ARMS:
            raise ConfigError("reward_columns", f"needs from 2 to {MAX_ARMS:,} different columns.")
        rewards = make_read_only(np.column_stack([read_bounded_numbers(table, name) for name in names]))
        roles = self.infer_roles(table, dict.fromkeys(names, "reward of an arm"))
        return DatasetContents(encode_table(table, roles), names, rewards, classify_rewards(rewards), roles)


def read_cached[T](owner: Component, path: str, read: Callable[[], T]) -> T:
    """Return `read()`. For a large file it is cached while the file and the fields of `owner` are unchanged."""
    file = Path(path).expanduser()
    if not file.is_file() or (status := file.stat()).st_size < _MIN_CACHED_BYTES:
        return read()
    cache_key = repr(
        (
            type(owner),
            owner.get_field_values(),
            file.resolve(),
            status.st_ino,
            status.st_size,
            status.st_ctime_ns,
        )
    )
    if cache_key not in _read_cache:
        _read_cache.clear()
        _read_cache[cache_key] = read()
    return _read_cache[cache_key]


def check_unused_parameters(
    env: Component, path: str | None, file_keys: Sequence[str], simulation_keys: Sequence[str]
) -> None:
    """Raise `ConfigError` if one of `simulation_keys` is set with `path`, or one of `file_keys` without it."""
    for key in simulation_keys if path else file_keys:
        if getattr(env, key) != getattr(type(env), key):
            raise ConfigError(key, f"has no effect {'with' if path else 'without'} env.path.")


def permute_index(index: int, count: int, key: int) -> int:
    """Apply the permutation `key` of 0 to `count - 1` to `index`, in O(1) time and memory.

    It is a Feistel network with cycle walking. Black and Rogaway (2002), Ciphers with arbitrary finite
    domains.
    """
    size = 256
    while size < count:
        size *= 2
    half_bits = find_lowest_bit(size) // 2
    low_mask, high_mask = (1 << half_bits) - 1, (size >> half_bits) - 1
    while True:
        low, high = index & low_mask, index >> half_bits
        for round_index in range(0, _FEISTEL_ROUNDS, 2):
            low ^= mix_bits(offset_key(key, high * _FEISTEL_ROUNDS + round_index)) & low_mask
            high ^= mix_bits(offset_key(key, low * _FEISTEL_ROUNDS + round_index + 1)) & high_mask
        index = high << half_bits | low
        if index < count:
            return index
