"""`framework.check`, which validates a user's component."""

from collections.abc import Callable
from typing import Any

from framework.bandits.environments.bandit import Bandit
from framework.bandits.validation import check_agent, check_bandit
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import ContextualBandit
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.validation import (
    check_contextual_bandit,
    check_contextual_policy,
    check_reward_model,
)
from framework.core.component import Component
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import BanditAgent
from framework.games.game import Game
from framework.games.validation import check_game
from framework.mdp.environment import MDP
from framework.mdp.learners.learner import Learner
from framework.mdp.validation import check_learner, check_mdp

_CHECKERS: dict[type[Component], Callable[[Any], None]] = {
    BanditAgent: check_agent,
    Bandit: check_bandit,
    ContextualPolicy: check_contextual_policy,
    RewardModel: check_reward_model,
    ContextualBandit: check_contextual_bandit,
    Game: check_game,
    MDP: check_mdp,
    Learner: check_learner,
}


def check(component: Component | type[Component]) -> None:
    """Test a component, or a class with its defaults, against the contract of its base class.

    Args:
        component: A bandit or contextual policy or environment, a reward model, a game, an MDP or a learner.

    Raises:
        RegretlabError: If the component violates the contract, or its base class has no checker.
    """
    cls = component if isinstance(component, type) else type(component)
    checker = next((_CHECKERS[base] for base in cls.__mro__ if base in _CHECKERS), None)
    if checker is None:
        raise ComponentError(
            f"{cls.__name__} is not a subclass of a class that has a checker; see docs/extending.md."
        )
    checker(cls() if isinstance(component, type) else component)
