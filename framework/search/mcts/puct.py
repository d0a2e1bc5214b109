"""PUCT: selection by the mean value plus an exploration term that is proportional to a prior probability."""

import math

from framework.core.component import NonNegative
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.games.checked_calls import get_checked_prior
from framework.games.game import Game, State
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.node import Node
from framework.search.mcts.tree import Tree


class PUCT(Rule, name="puct"):
    """Q + U, where Q is the mean value and U = priors * P * sqrt(t) / (1 + visits).

    P is the move's prior probability, t is the parent's visit count, and the agent's `priors` is the paper's
    c_puct. `index` gives Q and `PriorBonus` gives U, which an agent can also add to any other rule. A positive
    `c` adds c sqrt(ln t / visits), which the paper does not have. Silver et al. (2017), Mastering the game of
    Go without human knowledge.
    """

    c: NonNegative = 0.0
    config_base = Rule  # the name is valid only in a field of this type: the rule is not an agent by itself

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        return arm.mean + self.c * step.root_log_t * arm.inverse_root


class PriorBonus(SearchExtension):
    """The term U of `PUCT`. The caller writes each child's `prior`, and those of a node's children sum to 1."""

    c_puct: float
    node_fields = (("prior", "f4"),)
    has_bonus = True

    def compute_bonus(self, child: Node, visits: float, mean: float, step: Step) -> float:
        return self.c_puct * math.sqrt(step.t) * to_scalar64(child["prior"]) / (1.0 + visits)


class GamePriorBonus(PriorBonus):
    """Takes P from the game's `prior`, normalized over the children of a node."""

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        total = 0.0
        for index in tree.get_children(parent):
            child = tree.nodes[assume_non_negative(index)]
            child["prior"] = get_checked_prior(game, state, to_scalar64(child["action"]))
            total += to_scalar64(child["prior"])
        for index in tree.get_children(parent):
            child = tree.nodes[assume_non_negative(index)]
            child["prior"] = to_scalar64(child["prior"]) * (1.0 / total)
