"""Logs of contexts, actions and rewards, for pre-training and off-policy evaluation."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.bandits.reward_kinds import REWARD_DESCRIPTIONS, classify_rewards, is_reward_subset
from framework.contextual.environments.category_levels import normalise_value, read_actions, read_arms
from framework.contextual.environments.contextual_bandit import ContextualBandit, ContextualProblem
from framework.contextual.environments.dataset import DatasetBandit, check_unused_parameters, read_cached
from framework.contextual.environments.digits import load_digits_dataset
from framework.contextual.environments.feature_encoding import (
    IS_FROZEN,
    EncodedFeatures,
    make_read_only,
    read_bounded_numbers,
)
from framework.contextual.environments.schema_inference import ColumnRole, ColumnSelection, encode_table
from framework.contextual.kernel_drivers import AgentDriver, iterate_batch_ranges
from framework.contextual.loop import RoundBatch
from framework.core.component import Component, Environment
from framework.core.errors import ConfigError, format_suggestions
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, StreamKind
from framework.tables.reader import read_table

_MIN_PROPENSITY = 1e-50


class LoggedDataset(Component):
    """Logged rows to train on. It is a component so that it is sent to each worker only once."""

    encoded_features: Any
    """An `EncodedFeatures`, which as a dataclass cannot be the declared type of a component's field."""
    arms: np.ndarray
    rewards: np.ndarray

    def fit_scaler(self, rows: np.ndarray, batch: RoundBatch) -> np.ndarray:
        """Return a frozen scaler with the statistics of `rows`."""
        scaler = np.zeros(self.encoded_features.get_scaler_shape())
        for _ in self.iterate_batches(rows, scaler, batch):
            pass
        scaler[-1, IS_FROZEN] = 1.0
        return scaler

    def iterate_batches(self, rows: np.ndarray, scaler: np.ndarray, batch: RoundBatch) -> Iterator[slice]:
        """Load the contexts of `rows` into `batch`, and yield the slice of `rows` that it holds each time."""
        batch.available[:] = True
        for first, count in iterate_batch_ranges(0, len(rows), batch):
            _encode_rows(self.encoded_features, scaler, rows[first : first + count], batch)
            batch.features[:count, 1:] = batch.features[:count, :1]  # a log describes only the chosen arm
            yield slice(first, first + count)

    def pretrain_agent(self, agent_driver: AgentDriver, rows: np.ndarray, scaler: np.ndarray) -> None:
        batch = agent_driver.batch
        for row_slice in self.iterate_batches(rows, scaler, batch):
            count = row_slice.stop - row_slice.start
            batch.arms[:count] = self.arms[rows[row_slice]]
            batch.rewards[:count] = self.rewards[rows[row_slice], None]
            agent_driver.play_batch(row_slice.start - len(rows), count)


def read_logged_dataset(path: str, action: str, reward: str, env: ContextualBandit) -> LoggedDataset:
    """Read a log whose contexts and actions are those of `env`. `action` and `reward` are column names."""
    table = read_table(path, "", [action, reward])
    actions, rewards = read_actions(table, action), read_bounded_numbers(table, reward)
    keys = (env.contents.keys if isinstance(env, DatasetBandit) else ()) or list(
        map(normalise_value, env.names)
    )
    arms = np.array([keys.index(key) if key in keys else -1 for key in actions.keys])[actions.codes]
    for row in np.flatnonzero(arms < 0)[:1]:
        name = actions.names[actions.codes[row]]
        raise table.error(
            row,
            f"column {action!r} holds {name!r}, which is not an arm. {format_suggestions(name, env.names[:50])}",
        )
    if not is_reward_subset(classify_rewards(rewards), env.rewards):
        expected = REWARD_DESCRIPTIONS[env.rewards]
        raise ConfigError(
            "", f"column {reward!r} of {path} must hold {expected}, as the environment returns."
        )
    encoded = env.encode_log_contexts(table, [action, reward])
    return LoggedDataset(
        encoded_features=encoded, arms=make_read_only(arms, int), rewards=make_read_only(rewards)
    )


class BanditLog(NamedTuple):
    dataset: LoggedDataset
    propensities: np.ndarray
    names: list[str]
    roles: Sequence[ColumnRole] = ()
    labels: np.ndarray | None = None
    """The correct arm of each row, which is known only for a simulated log."""

    def create_problem(self) -> ContextualProblem:
        encoded = self.dataset.encoded_features
        return ContextualProblem(
            len(self.names), encoded.features, False, encoded.groups, len(self.propensities)
        )


class Logged(Environment, ColumnSelection, name="logged"):
    """Your log at `path`, with the `action`, `reward`, `propensity` and context of each decision.

    A propensity is the logging policy's probability of the logged action. Without `path`, a log is simulated
    on the digits by a weak classifier that takes a random action with probability `exploration`, and the true
    values are known.
    """

    path: str | None = None
    action: str = "action"
    reward: str = "reward"
    propensity: str = "propensity"
    exploration: Annotated[float, Interval(ge=0, le=1)] = 0.5

    def validate(self) -> None:
        file_keys = "action", "reward", "propensity", "columns", "ignore", "categories"
        check_unused_parameters(self, self.path, file_keys, ("exploration",))
        self.get_input_data()

    def get_input_data(self) -> object:
        return self.file_log

    @cached_property
    def file_log(self) -> BanditLog | None:
        return None if self.path is None else read_cached(self, self.path, self.read_file)

    def get_log(self, seed: int) -> BanditLog:
        return self.file_log or self.simulate_log(seed)

    def read_file(self) -> BanditLog:
        outcomes = {self.action: "action", self.reward: "reward", self.propensity: "propensity"}
        if len(outcomes) < 3:
            raise ConfigError("", "action, reward and propensity must be three different columns.")
        table = read_table(str(self.path), "path", [*outcomes, *self.get_named_columns()])
        propensities = table.numbers(self.propensity)
        for row in np.flatnonzero((propensities < _MIN_PROPENSITY) | (propensities > 1))[:1]:
            message = f"holds {propensities[row]:g}, and a propensity must be above 0 and at most 1."
            raise table.error(row, f"column {table.get_column_name(self.propensity)!r} {message}")
        _, names, arms = read_arms(table, self.action, "action")
        rewards = make_read_only(read_bounded_numbers(table, self.reward))
        roles = self.infer_roles(table, outcomes)
        encoded = encode_table(table, roles)
        dataset = LoggedDataset(encoded_features=encoded, arms=make_read_only(arms, int), rewards=rewards)
        return BanditLog(dataset, propensities, names, roles)

    def simulate_log(self, seed: int) -> BanditLog:
        """The logging policy prefers the digit whose mean image is nearest in the top three rows of pixels."""
        encoded, names, labels = load_digits_dataset()[:3]
        top_pixels = np.round(1000 * encoded.numbers[:, :24]).astype(int)  # integers make sums exact
        arm_count = len(names)
        centroids = np.array([top_pixels[labels == label].mean(axis=0) for label in range(arm_count)])
        preferred = ((top_pixels[:, None] - centroids.astype(int)) ** 2).sum(axis=2).argmin(axis=1)
        uniforms = draw_uniforms(2 * len(labels), seed, StreamKind.ENVIRONMENT).reshape(2, -1)
        arms = np.where(uniforms[0] < self.exploration, (uniforms[1] * arm_count).astype(int), preferred)
        propensities = self.exploration / arm_count + (1 - self.exploration) * (arms == preferred)
        dataset = LoggedDataset(
            encoded_features=encoded, arms=make_read_only(arms, int), rewards=make_read_only(arms == labels)
        )
        return BanditLog(dataset, propensities, names, labels=labels)


def draw_uniforms(count: int, seed: int, stream: StreamKind) -> np.ndarray:
    values = np.empty(count)
    _fill_uniform(values, Random.from_key(seed, 0, stream))
    return values


@Kernel
def _fill_uniform(values: np.ndarray, rng: Random) -> None:
    for index in range(len(values)):
        values[index] = rng.random()


@Kernel
def _encode_rows(encoded: EncodedFeatures, scaler: np.ndarray, rows: np.ndarray, batch: RoundBatch) -> None:
    for index in range(len(rows)):
        batch.groups[index] = encoded.encode_row(to_scalar64(rows[index]), batch.features[index, 0], scaler)
