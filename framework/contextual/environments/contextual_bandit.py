"""The interface of a contextual environment, and the observation that it gives an agent in each round."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from framework.bandits.environments.bandit import require_methods
from framework.bandits.reward_kinds import check_reward_declaration
from framework.contextual.environments.feature_encoding import EncodedFeatures, encode_raw_features
from framework.contextual.limits import MAX_ARMS, MAX_FEATURES, MAX_GROUPS
from framework.core.component import Environment, Struct, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random

if TYPE_CHECKING:
    from framework.tables.reader import Table


ROUND, ROW = range(2)
require_contextual_methods = partial(require_methods, page="contextual")


class ContextualProblem(NamedTuple):
    """The dimensions of an environment and the length of a run, which an agent receives before it plays."""

    arms: int
    features: int
    action_features: bool
    groups: int
    """The number of discrete contexts, or 0 if contexts are not discrete."""
    rounds: int
    """The number of rounds in a run, including pre-training."""


class ContextObservation(Struct):
    """What an agent observes in a round: the `offer` argument of its methods."""

    arms: int
    """The number of arms."""
    features: np.ndarray
    """Shape (arms, features) if the environment has `action_features`, and otherwise (1, features)."""
    context: np.ndarray
    """A view of the first row of `features`."""
    available: np.ndarray
    """Whether each arm may be chosen in this round. Shape (arms,)."""
    group: np.ndarray
    """The index of the discrete context. Shape (1,)."""
    clock: np.ndarray
    """The index of the round in its run (`ROUND`) and in its batch (`ROW`)."""

    @staticmethod
    def allocate(problem: ContextualProblem) -> ContextObservation:
        features = np.zeros((problem.arms if problem.action_features else 1, problem.features))
        available = np.ones(problem.arms, bool)
        return ContextObservation(
            problem.arms, features, features[0], available, np.zeros(1, int), np.zeros(2, int)
        )

    @property
    def t(self) -> int:
        """The number of completed rounds, which is negative during pre-training."""
        return to_scalar64(self.clock[ROUND])

    def row(self, arm: int) -> int:
        """Return the index of the row of `features` that describes `arm`."""
        return min(arm, len(self.features) - 1)

    def random_arm(self, rng: Random) -> int:
        """Return an available arm, drawn uniformly at random."""
        while True:
            arm = rng.integers(self.arms)
            if self.available[arm]:
                return arm


class ContextualBandit(Environment):
    """The base class of contextual environments.

    In each round it generates a context and the true mean reward of each arm. Agents never observe the means,
    and contexts cannot depend on the agent's choices.

    A subclass defines `arms` and `features` (as fields, class attributes or properties), `deal` and `reward`.
    It may define `action_features` and `groups`, and override `start`, `memory_shape` and `rewards`.
    """

    is_continuous: ClassVar[bool] = False
    """Whether the scored rounds continue the pre-training rounds, without a second call of `start`."""

    @property
    def rewards(self) -> RewardSupport:
        """The kind of rewards that it returns. An agent that assumes a narrower kind is rejected."""
        return "any"

    def memory_shape(self) -> int | tuple[int, ...]:
        """Return the shape of `memory`, the per-run array of floats. This method is never compiled."""
        return 0

    def start(self, memory: np.ndarray, rng: Random) -> None:
        """Draw the problem instance of a new run, such as its true weights, into the zeroed `memory`."""

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        """Generate one round. A value that is not finite or not within `rewards` raises `ComponentError`.

        Args:
            offer: Receives the features, and optionally `available` and `group`.
            means: Receives the mean reward of each available arm. Shape (arms,).
            memory: The state of this run.
            rng: The random stream of this round, which is the same for all agents.
        """
        raise NotImplementedError("a contextual bandit needs a deal method")

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        """Return one random reward of `arm`, drawn from `rng`, whose expectation is `mean`."""
        raise NotImplementedError("a contextual bandit needs a reward method")

    def draw_rewards(
        self,
        offer: ContextObservation,
        means: np.ndarray,
        memory: np.ndarray,
        rewards: np.ndarray,
        rng: Random,
    ) -> None:
        """Write the reward of each arm into `rewards`. Only one is observed, so all use the same random numbers."""
        stream_position = to_scalar64(rng.counter[0])
        for arm in range(len(means)):
            rng.restart(stream_position)
            rewards[arm] = self.reward(arm, to_scalar64(means[arm]), rng) if offer.available[arm] else 0.0

    def check_horizon(self, horizon: int, pretraining_rounds: int) -> None:
        """Raise `ConfigError` if it cannot supply `horizon` rounds after `pretraining_rounds` rounds."""

    def get_max_horizon(self, pretraining_rounds: int) -> int | None:
        """Return the maximum horizon after `pretraining_rounds` rounds, or None if it is unlimited."""
        return None

    def encode_log_contexts(self, log: Table, outcome_columns: Sequence[str]) -> EncodedFeatures:
        """Encode the contexts in `log`. `outcome_columns` names its action and reward columns."""
        return encode_raw_features(log, outcome_columns, self.create_problem(0).features)

    def get_facts(self) -> dict[str, float]:
        """Return the run-independent properties of the problem, for `Result.facts`."""
        return {}

    def create_problem(self, rounds: int) -> ContextualProblem:
        """Return the dimensions that an agent receives for a run of `rounds` rounds."""
        optional = bool(getattr(self, "action_features", False)), getattr(self, "groups", 0)
        return ContextualProblem(self.arm_count, getattr(self, "features", 0), *optional, rounds)

    @property
    def arm_count(self) -> int:
        return getattr(self, "arms", 0)

    @property
    def names(self) -> list[str]:
        """The names of the arms in results and logs."""
        return [str(arm) for arm in range(self.arm_count)]

    @property
    def comparator(self) -> str:
        """A description of the policy against which regret is measured."""
        return "each context's best arm"

    def check_contract(self) -> None:
        """Raise `ConfigError` if a dimension, `rewards` or a required method is invalid or missing."""
        problem = self.create_problem(0)._asdict()
        for key, minimum, maximum in (
            ("arms", 1, MAX_ARMS),
            ("features", 1, MAX_FEATURES),
            ("groups", 0, MAX_GROUPS),
        ):
            if not (isinstance(count := problem[key], int | np.integer) and minimum <= count <= maximum):
                raise ConfigError(
                    "",
                    f"{get_display_name(self)} needs from {minimum} to {maximum:,} `{key}`, not {count!r}.",
                )
        check_reward_declaration(self.rewards, self)
        require_contextual_methods(self, ContextualBandit, "deal")
        if type(self).draw_rewards is ContextualBandit.draw_rewards:
            require_contextual_methods(self, ContextualBandit, "reward")
