"""Pruning of moves that lose immediately."""

from framework.games.game import Game, State
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.tree import ROOT, Tree


class Pruning(SearchExtension):
    """Below the root, keeps one immediately winning move, or else the moves that allow no winning reply.

    No position's minimax value changes, so proofs stay exact.
    """

    def filter_actions(self, game: Game, state: State, tree: Tree, parent: int, count: int) -> int:
        return count if parent == ROOT else game.sound_actions(state, tree.moves)
