"""The interface of index policies, which select both a bandit's arm and a child in a search tree."""

import dis
from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple

from framework.core.component import Agent, constant
from framework.core.numerics.random import Random

RewardSupport = Literal["binary", "unit", "positive", "any"]
"""The support of the rewards: {0, 1}, [0, 1], (0, inf), or all finite numbers."""


class Arm(NamedTuple):
    """The statistics of one arm, or of one move in a search tree. A field that a rule never reads costs nothing."""

    pulls: float
    """The number of pulls; in a tree, the visit count of the move."""
    total: float
    """The sum of the rewards."""
    mean: float
    """The sample mean of the rewards."""
    variance: float
    """The sample variance of the rewards, with divisor `pulls`."""
    inverse_root: float
    """1 / sqrt(pulls)."""


class Step(NamedTuple):
    """The quantities that are common to all arms in one round."""

    t: float
    """The number of completed rounds; in a tree, the visit count of the parent."""
    log_t: float
    """ln t."""
    root_log_t: float
    """sqrt(ln t)."""
    arms: int
    """The number of arms."""
    horizon: float
    """The number of rounds in the run; NaN in a tree."""


class BanditAgent(Agent):
    """An agent that can play a multi-armed bandit."""

    rewards: ClassVar[RewardSupport] = "any"
    """The assumed support of the rewards. An environment with rewards outside it rejects the agent."""

    def check_compatibility(self, arms: int, horizon: int) -> None:
        """Raise `ConfigError` if the agent does not support `arms` arms and `horizon` rounds."""

    def estimate_seconds(self, arms: int) -> float:
        """Return the approximate run time of one compiled round with `arms` arms, used to size work units."""
        return 1e-8 + 2e-9 * arms


class Rule(BanditAgent):
    """An index policy: it scores each arm from that arm's own statistics, and the largest index is selected.

    Subclass it, declare each parameter as a field, and implement `index`. The same rule serves as a bandit
    agent and as the `selection` of `MCTS`.
    """

    forced_pulls: ClassVar[bool] = True
    """Whether each arm is pulled once before `index` is called. A tree always visits each move once."""
    needs_horizon: ClassVar[bool] = False
    """True for a rule that is defined only over the rounds of a bandit run, and so cannot be used in a tree."""

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        """Compute the index of one arm.

        Args:
            arm: The arm's statistics.
            step: The quantities common to all arms in this round.
            rng: The only source of randomness that the rule may use.

        Returns:
            The index, which must not be NaN.
        """
        raise NotImplementedError("a Rule must implement index(arm, step, rng)")

    @constant
    def reads_variance(self) -> bool:
        """Whether the loop must maintain sums of squared rewards for this rule."""
        return _may_read(type(self).index, 1, "variance")

    @constant
    def reads_time(self) -> bool:
        """Whether an arm's index can change in a round in which the arm is not pulled."""
        return self.uses_rng or _may_read(type(self).index, 2, "t", "log_t", "root_log_t")

    @constant
    def uses_rng(self) -> bool:
        """Whether `index` may use its `rng` argument."""
        return _may_read(type(self).index, 3)


def _may_read(method: Callable[..., float], position: int, *attributes: str) -> bool:
    """Return False only if the bytecode uses argument `position` solely to read fields other than `attributes`."""
    code = getattr(method, "__code__", None)
    if (
        code is None
        or code.co_argcount <= position
        or (name := code.co_varnames[position]) in code.co_cellvars
    ):
        return True
    for instruction, next_instruction in pairwise(dis.get_instructions(code)):
        if "LOAD_FAST" in instruction.opname:
            *other_names, last_name = (
                instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            )
            reads_field = next_instruction.opname == "LOAD_ATTR" and next_instruction.argval in (
                *Arm._fields,
                *Step._fields,
            )
            if name in other_names or (
                name == last_name and (not reads_field or next_instruction.argval in attributes)
            ):
                return True
    return False
