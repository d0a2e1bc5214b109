"""The base class of bandit environments. A user's own environment subclasses `Bandit`."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.bandits.reward_kinds import check_reward_declaration
from framework.core.component import Component, Environment, constant, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.random import Random

MAX_ARMS = 100_000
MAX_DELAY = 10**6
ArmCount = Annotated[int, Interval(ge=1, le=MAX_ARMS)]


class ActionKind(NamedTuple):
    """What an action is. An agent and an environment are compatible only if they have the same kind."""

    name: str
    item_name: str
    """What an entry of `means` belongs to. It is also a column name in the table of pulls."""
    is_listed: bool
    """Whether each action is one entry of `means`, rather than a combination of several."""
    advice: str
    """For a user whose agent has another kind."""


ARMS = ActionKind("arms", "arm", is_listed=True, advice="Choose other agents=[...].")


class Bandit(Environment):
    """A multi-armed bandit. Its true means are the oracle for regret; agents see only the rewards.

    A subclass defines `arms` (a field, class attribute or property), `start` and `reward`. It overrides
    `move` if its means change, and `rewards` if their range is narrower than all finite numbers.
    """

    delay: Annotated[int, Interval(ge=0, le=MAX_DELAY)] = 0
    """The additional rounds before a reward is observed."""
    batch: Annotated[int, Interval(ge=1, le=MAX_DELAY)] = 1
    """Rewards are delivered to the agent only after every `batch` rounds."""

    adversarial: ClassVar[bool] = False
    """Whether regret is to the best single arm in hindsight, instead of each round's best."""
    action_kind: ClassVar[ActionKind] = ARMS
    state_class: ClassVar[type | None] = None
    """A subclass of `EnvironmentState` to use instead."""

    @property
    def rewards(self) -> RewardSupport:
        """The range of the rewards: "binary", "unit", "positive" or "any". A value outside it is an error."""
        return "any"

    def start(self, means: np.ndarray, rng: Random) -> None:
        """Initialise the true means for a new run.

        Args:
            means: The output, of shape (arms,). An entry that is left unset raises `ComponentError`.
            rng: The run's random stream, which is the same for every agent.
        """
        raise NotImplementedError("a bandit needs a start method")

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        """Return one reward of `arm`, drawn from `rng`, whose expectation is the arm's current `mean`."""
        raise NotImplementedError("a bandit needs a reward method")

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool | None:
        """Change the true means in place, before each round but the first.

        Args:
            means: The current means, of shape (arms,).
            t: The number of completed rounds, at least 1.
            rng: A random stream for this run and round.

        Returns:
            False if no mean has changed, which saves recomputing the best one; otherwise True or None.
        """
        return False

    def check(self, horizon: int) -> None:
        """Raise `ConfigError` if a run of `horizon` rounds is impossible."""

    def get_facts(self) -> dict[str, Any]:
        """Return the properties that hold in every run, for `Result.facts`."""
        return {}

    def get_notes(self, horizon: int) -> list[str]:
        """Return notes for the report, such as which input was not used."""
        return []

    @property
    def arm_count(self) -> int:
        return getattr(self, "arms", 0)

    @property
    def action_space(self) -> object:
        """All that `AgentState.allocate` learns of the environment."""
        return self.arm_count

    @property
    def names(self) -> list[str] | None:
        """The arms' names in results. With None, arms are identified by their rank in each run, best first."""
        return [str(arm) for arm in range(self.arm_count)] if self.is_nonstationary else None

    @property
    def comparator(self) -> str:
        if self.adversarial:
            return "the best arm in hindsight"
        return "each round's best arm" if self.is_nonstationary else "the best arm"

    @constant
    def is_nonstationary(self) -> bool:
        return type(self).move is not Bandit.move

    @constant
    def is_delayed(self) -> bool:
        return self.delay > 0 or self.batch > 1

    def check_contract(self) -> None:
        """Raise `ConfigError` if `arms` or `rewards` is invalid, or a required method is missing."""
        count = self.arm_count
        if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_ARMS):
            raise ConfigError(
                "arms",
                f"{get_display_name(self)} needs `arms`, an integer from 1 to {MAX_ARMS:,}, not {count!r}.",
            )
        check_reward_declaration(self.rewards, self)
        require_methods(self, Bandit, "start", "reward")


def require_methods(component: Component, base: type, *names: str, page: str = "extending") -> None:
    for name in names:
        if getattr(type(component), name) is getattr(base, name):
            raise ConfigError(
                "", f"{get_display_name(component)} needs a `{name}` method; see docs/{page}.md."
            )
