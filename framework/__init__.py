"""regretlab: fast, repeatable experiments on bandits, MDPs and Monte Carlo tree search.

Each public name is imported on first access, so importing the package loads no dependency. Editors and type
checkers read the `TYPE_CHECKING` imports and the literal `__all__`; both must match `_MODULES`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from framework.app.api import run, sweep
    from framework.app.report import compare
    from framework.app.validation import check
    from framework.bandits.agents.policy import Policy, argmax
    from framework.bandits.environments.bandit import Bandit
    from framework.contextual.agents.policy import ContextualPolicy
    from framework.contextual.environments.contextual_bandit import ContextualBandit
    from framework.contextual.models.reward_model import RewardModel
    from framework.core.component import compiled
    from framework.core.errors import RegretlabError
    from framework.core.index_policies.rule import Arm, Rule, Step
    from framework.core.numerics.random import Random
    from framework.games.game import CHANCE, Game
    from framework.mdp.environment import Simulator
    from framework.mdp.heuristic_policies import RuleOfThumb
    from framework.mdp.learners.learner import Learner
    from framework.mdp.user_defined import ArrayMDP
    from framework.results.result import Result
    from framework.results.serialization import load
    from framework.search.mcts.agent import MCTS
    from framework.search.mcts.backup import Backup
    from framework.search.mcts.expansion import Expansion
    from framework.search.mcts.final_selection import Choice
    from framework.search.mcts.rollout import Playout, Rollout
    from framework.search.player import Decision, Player

__all__ = [
    "CHANCE",
    "MCTS",
    "Arm",
    "ArrayMDP",
    "Backup",
    "Bandit",
    "Choice",
    "ContextualBandit",
    "ContextualPolicy",
    "Decision",
    "Expansion",
    "Game",
    "Learner",
    "Player",
    "Playout",
    "Policy",
    "Random",
    "RegretlabError",
    "Result",
    "RewardModel",
    "Rollout",
    "Rule",
    "RuleOfThumb",
    "Simulator",
    "Step",
    "argmax",
    "check",
    "compare",
    "compiled",
    "load",
    "run",
    "sweep",
]

_MODULES = {
    "run": "app.api",
    "sweep": "app.api",
    "compare": "app.report",
    "load": "results.serialization",
    "Result": "results.result",
    "RegretlabError": "core.errors",
    "compiled": "core.component",
    "Random": "core.numerics.random",
    "Rule": "core.index_policies.rule",
    "Arm": "core.index_policies.rule",
    "Step": "core.index_policies.rule",
    "Policy": "bandits.agents.policy",
    "argmax": "bandits.agents.policy",
    "Bandit": "bandits.environments.bandit",
    "ContextualBandit": "contextual.environments.contextual_bandit",
    "ContextualPolicy": "contextual.agents.policy",
    "RewardModel": "contextual.models.reward_model",
    "check": "app.validation",
    "Simulator": "mdp.environment",
    "ArrayMDP": "mdp.user_defined",
    "RuleOfThumb": "mdp.heuristic_policies",
    "Learner": "mdp.learners.learner",
    "Game": "games.game",
    "CHANCE": "games.game",
    "MCTS": "search.mcts.agent",
    "Player": "search.player",
    "Decision": "search.player",
    "Expansion": "search.mcts.expansion",
    "Rollout": "search.mcts.rollout",
    "Playout": "search.mcts.rollout",
    "Backup": "search.mcts.backup",
    "Choice": "search.mcts.final_selection",
}

if not TYPE_CHECKING:  # so that a type checker reports a misspelled name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'framework' has no attribute {name!r}")
        return getattr(importlib.import_module(f"framework.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
