"""Rollouts: the simulation step, which estimates the value of a new leaf."""

import math

import numpy as np

from framework.core.component import Component
from framework.core.errors import ComponentError
from framework.core.numerics.random import Random
from framework.games.checked_calls import get_checked_evaluation
from framework.games.game import CHANCE, Game, State, get_checked_score
from framework.search.mcts.tree import Tree


class Rollout(Component):
    """Estimates the value of a leaf. A subclass implements `evaluate`."""

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        """Return player 0's value of the non-terminal `state`.

        Args:
            game: The rules.
            state: The leaf's state, at which a player or chance is to move.
            tree: The search tree. `tree.moves` is the action buffer that the game's playouts take.
            rng: The search's random stream.

        Returns:
            A value in [0, 1], or with step rewards any finite return. Otherwise the search raises
            `ComponentError`.
        """
        raise NotImplementedError("a rollout needs an evaluate method")


def run_rollout(rollout: Rollout, game: Game, state: State, tree: Tree, rng: Random) -> float:
    """Call `rollout.evaluate`, and validate its result."""
    value = float(rollout.evaluate(game, state, tree, rng))
    if not (math.isfinite(value) if game.stepwise else 0.0 <= value <= 1.0):
        raise ComponentError("a rollout's value must be finite, and in a game between 0 and 1")
    return value


class Playout(Rollout):
    """A rollout that plays to the end of the game, and returns the final score.

    A subclass implements `action`. It overrides `evaluate` only with a faster equivalent.
    """

    def action(self, game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
        """Return an action for the player to move in the non-terminal `state`.

        `moves` is an action buffer for scratch use. An illegal action raises `ComponentError`.
        """
        raise NotImplementedError("a playout needs an action method")

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        return _run_playout(self, game, state, tree, rng)


class UniformRollout(Playout, name="uniform"):
    """A playout with uniformly random legal moves."""

    def action(self, game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
        return game.random_action(state, moves, rng)

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        return game.random_playout(state, tree.moves, rng)


class WinOrBlock(Playout, name="win_or_block"):
    """A playout that takes an immediate win, and otherwise a random move that allows no winning reply.

    Teytaud and Teytaud (2010), On the huge benefit of decisive moves in Monte-Carlo tree search.
    """

    def action(self, game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
        return game.tactical_action(state, moves, rng)

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        return game.tactical_playout(state, tree.moves, rng)


class RuleBased(Playout, name="rule_based"):
    """A playout by the game's own heuristic, `rule_action`, which defaults to `win_or_block`."""

    def action(self, game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
        return game.rule_action(state, moves, rng)

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        return game.rule_playout(state, tree.moves, rng)


class BlendedRollout(Rollout):
    """The weighted mean of a rollout's value and the game's static `evaluate`."""

    rollout: Rollout
    evaluation_weight: float

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        value = self.rollout.evaluate(game, state, tree, rng)
        return value + self.evaluation_weight * (get_checked_evaluation(game, state) - value)


class RecordedPlayout(Rollout):
    """A playout that reports each move to the extensions."""

    playout: Playout

    def evaluate(self, game: Game, state: State, tree: Tree, rng: Random) -> float:
        return _run_playout(self.playout, game, state, tree, rng)


def _run_playout(playout: Playout, game: Game, state: State, tree: Tree, rng: Random) -> float:
    if game.stepwise:
        raise ComponentError("a playout returns only the final score, and this game has step rewards")
    for _ in range(game.max_length + 1):
        if game.finished(state):
            return get_checked_score(game, state)
        if game.stochastic and game.player(state) == CHANCE:
            state = game.sample_chance(state, tree.moves, rng)[1]
        else:
            action = playout.action(game, state, tree.moves, rng)
            if not (0 <= action < game.actions and game.is_legal(state, action)):
                raise ComponentError("a playout chose an action that is not legal")
            tree.extensions.on_rollout_move(game, state, action)
            state = game.play(state, action)
    raise ComponentError("a game went on for more than `max_length` moves")
