"""Flat Monte Carlo: rollouts with no tree."""

import dataclasses

import numpy as np

from framework.core.component import Count
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import Game, State, get_checked_score
from framework.search.mcts.node import create_node_dtype
from framework.search.mcts.rollout import Rollout, UniformRollout, run_rollout
from framework.search.mcts.tree import Tree
from framework.search.player import Decision, MoveEvaluation, Player

_ROUNDS_PER_CALL = 2048


def create_scratch_tree(game: Game) -> Tree:
    """Return an empty tree, which provides the action buffer that a rollout uses."""
    return Tree.allocate(game, create_node_dtype(game, []), 1)


def select_best_action(actions: list[int], values: np.ndarray, rng: Random) -> int:
    """Return the action of greatest value. Ties break uniformly at random."""
    best_indices = np.flatnonzero(values == values.max())
    return actions[best_indices[rng.integers(len(best_indices))]]


class FlatMonteCarlo(Player, name="flat_monte_carlo"):
    """Divides `simulations` rollouts equally among the legal actions, and takes the best mean.

    It is one step of policy improvement on the rollout policy. The budget is rounded up to whole rounds,
    and ties break at random. Tesauro and Galperin (1996), On-line policy improvement using Monte-Carlo
    search.
    """

    simulations: Count = 1000
    rollout: Rollout = UniformRollout()

    def estimate_seconds(self, game: Game) -> float:
        return 1e-4 + self.simulations * 3e-7

    def scale_budget(self, factor: float) -> FlatMonteCarlo:
        return dataclasses.replace(self, simulations=max(1, round(factor * self.simulations)))

    def decide(self, game: Game, state: State, key: int) -> Decision:
        actions, rng, tree = game.list_legal_actions(state), Random.from_key(key), create_scratch_tree(game)
        rounds, totals = -(-self.simulations // len(actions)), np.zeros(len(actions))
        arguments = self.rollout, game, state, np.array(actions), totals, tree, rng
        add_rounds = _add_rounds.bind(*arguments, 0)
        for start in range(0, rounds, _ROUNDS_PER_CALL):
            add_rounds(*arguments, min(_ROUNDS_PER_CALL, rounds - start))
        values = 1 - totals / rounds if game.player(state) == 1 else totals / rounds
        count = rounds * len(actions)
        evaluations = [
            MoveEvaluation(action, rounds, value)
            for action, value in zip(actions, values.tolist(), strict=True)
        ]
        return Decision(
            select_best_action(actions, values, rng),
            count,
            len(actions),
            1.0,
            1,
            leaves=count,
            moves=evaluations,
        )


@Kernel
def _add_rounds(
    rollout: Rollout,
    game: Game,
    state: State,
    actions: np.ndarray,
    totals: np.ndarray,
    tree: Tree,
    rng: Random,
    rounds: int,
) -> None:
    for index in range(len(actions)):
        next_state = game.play(state, to_scalar64(actions[index]))
        for _ in range(rounds):
            value = (
                get_checked_score(game, next_state)
                if game.finished(next_state)
                else run_rollout(rollout, game, next_state, tree, rng)
            )
            totals[index] += game.reward(next_state) + game.discount(next_state) * value
