"""The Python drivers of the loop's kernels. They own the memory and attribute errors to a component and step."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from framework.bandits.reward_kinds import get_reward_bounds
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import (
    ROUND,
    ContextObservation,
    ContextualBandit,
    ContextualProblem,
)
from framework.contextual.limits import MAX_MAGNITUDE
from framework.contextual.loop import KernelState, RoundBatch, generate_rounds, play_rounds
from framework.core.component import Component
from framework.core.component_errors import wrap_component_error, wrap_component_errors
from framework.core.errors import ComponentError
from framework.core.numerics.random import Random, StreamKind, derive_key

_BATCH_FLOATS = 2**15
_MAX_BATCH_ROUNDS = 4096
_MAX_BATCH_SECONDS = 0.2


def allocate_batch(problem: ContextualProblem, round_seconds: float) -> RoundBatch:
    """Allocate a batch that fits the CPU cache, and is short enough for a prompt response to Ctrl-C."""
    floats_per_round = ContextObservation.allocate(problem).features.size + 2 * problem.arms
    size = min(
        max(_BATCH_FLOATS // floats_per_round, 4),
        int(_MAX_BATCH_SECONDS / round_seconds),
        problem.rounds,
        _MAX_BATCH_ROUNDS,
    )
    return RoundBatch.allocate(problem, max(1, size))


def iterate_batch_ranges(start: int, stop: int, batch: RoundBatch) -> Iterator[tuple[int, int]]:
    """Yield the first round and the round count of each batch from `start` to `stop`."""
    size = len(batch.arms)
    return ((first_round, min(size, stop - first_round)) for first_round in range(start, stop, size))


class KernelDriver:
    def __init__(self, component: Component, problem: ContextualProblem, batch: RoundBatch) -> None:
        is_checked = component.has_user_classes()
        self.component, self.problem, self.batch = component, problem, batch
        self.state = KernelState(
            ContextObservation.allocate(problem), Random.from_key(0), is_checked, np.zeros(1)
        )
        self.location, self.is_new_run = "", True

    def wrap_error(self, error: Exception) -> ComponentError:
        t = int(self.state.offer.clock[ROUND])
        step_description = "in pre-training" if t < 0 else f"at step {t}"
        return wrap_component_error(
            self.format_error(error), f"{self.location}, {step_description}", self.component
        )

    def format_error(self, error: Exception) -> Exception:
        """Insert the invalid choice into the message, since compiled code cannot format numbers."""
        if isinstance(error, ComponentError) and "{last}" in str(error):
            return ComponentError(
                str(error).format(f"{self.get_invalid_choice():g}", last=self.problem.arms - 1)
            )
        return error

    def get_invalid_choice(self) -> float:
        return self.state.invalid_choice[0]


class EnvironmentDriver(KernelDriver):
    def __init__(self, env: ContextualBandit, problem: ContextualProblem, batch: RoundBatch) -> None:
        super().__init__(env, problem, batch)
        with wrap_component_errors("before its first run", env):
            self.env, self.memory = env, np.zeros(env.memory_shape())
        self.args = env, self.memory, self.state, batch
        self.kernel = generate_rounds.bind(*self.args, 0, 0, 0, True)

    def start_run(self, key: int, location: str) -> None:
        self.key, self.location, self.is_new_run = key, location, True
        self.memory.fill(0.0)

    def generate_batch(self, first_round: int, round_count: int) -> None:
        try:
            self.kernel(*self.args, self.key, first_round, round_count, self.is_new_run)
            if self.state.is_checked:
                self.validate_batch(first_round, round_count)
        except Exception as error:
            raise self.wrap_error(error) from error
        self.is_new_run = False

    def validate_batch(self, first_round: int, round_count: int) -> None:
        """Raise `ComponentError` if a user's environment generated a value outside its declared range."""
        batch, (low, high) = self.batch, get_reward_bounds(self.env.rewards, MAX_MAGNITUDE)
        features, means, rewards, groups = (
            values[:round_count] for values in (batch.features, batch.means, batch.rewards, batch.groups)
        )
        is_unavailable = ~batch.available[:round_count]
        is_valid_feature = np.abs(features) <= MAX_MAGNITUDE
        is_valid_mean = (low <= means) & (means <= high)
        is_valid_reward = (low <= rewards) & (rewards <= high)
        if self.env.rewards == "binary":
            is_valid_reward &= rewards == np.round(rewards)
        is_valid_group = (groups >= 0) & (groups < max(1, self.problem.groups))
        reward_requirement = "finite and within what `rewards` declares"
        for name, values, is_valid, requirement in (
            ("feature", features, is_valid_feature, f"finite, and at most {MAX_MAGNITUDE:g} in magnitude"),
            ("mean", means, is_valid_mean | is_unavailable, f"set, {reward_requirement}"),
            ("reward", rewards, is_valid_reward | is_unavailable, reward_requirement),
            ("group", groups, is_valid_group, "from 0 to `groups` - 1"),
        ):
            if not is_valid.all():
                index = tuple(np.argwhere(~is_valid)[0])
                self.state.offer.clock[ROUND] = first_round + index[0]
                raise ComponentError(f"a {name} is {values[index]:g}: each must be {requirement}")


class AgentDriver(KernelDriver):
    def __init__(self, agent: ContextualPolicy, problem: ContextualProblem, batch: RoundBatch) -> None:
        super().__init__(agent, problem, batch)
        with wrap_component_errors("before its first run", agent):
            self.agent, self.memory = agent, agent.allocate(problem)
        self.args = agent, self.memory, self.state, batch
        self.kernel = play_rounds.bind(*self.args, 0, 0, True)

    def start_run(self, key: int, location: str) -> None:
        self.location, self.is_new_run, key = location, True, derive_key(key, StreamKind.AGENT.value)
        self.state.rng.restart(key)
        try:
            self.agent.reset(self.memory, key)
        except Exception as error:
            raise wrap_component_error(error, f"{location}, at its start", self.agent) from error

    def play_batch(self, first_round: int, round_count: int) -> None:
        try:
            self.agent.set_upcoming_features(self.memory, self.batch.features[:round_count])
            self.kernel(*self.args, first_round, round_count, self.is_new_run)
            if isinstance(self.memory, np.ndarray) and np.isnan(self.memory).any():
                raise ComponentError("its memory holds a NaN, written at or before this step")
        except Exception as error:
            raise self.wrap_error(error) from error
        self.is_new_run = False

    @contextmanager
    def freeze_agent(self, round_count: int) -> Iterator[None]:
        """Wrap a kernel that queries the agent on the first `round_count` rounds of the batch without updating it."""
        with wrap_component_errors(self.location, self.agent):
            self.agent.set_upcoming_features(self.memory, self.batch.features[:round_count])
            try:
                yield
            except ComponentError as error:
                raise self.format_error(error) from error

    def get_invalid_choice(self) -> float:
        """A bandit policy inside `tabular` is validated by its own learner, which stores the invalid choice."""
        return getattr(getattr(self.memory, "learner", None), "invalid_value", self.state.invalid_choice)[0]
