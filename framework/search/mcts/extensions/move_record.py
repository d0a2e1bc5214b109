"""Records the moves of a simulation, for RAVE and progressive history."""

import numpy as np

from framework.core.errors import ComponentError
from framework.core.numerics.bits import select_branchless, to_scalar64
from framework.games.game import Game, State
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.node import Node
from framework.search.mcts.tree import Tree


class MoveRecord(SearchExtension):
    """Stores each move as the code 2 * `move_id` + player, for the extensions that follow it."""

    rollout_moves: np.ndarray
    """The length of the rollout, followed by its move codes."""
    node_fields = (("move", "i4"),)
    records_moves = True

    @staticmethod
    def allocate(game: Game) -> MoveRecord:
        return MoveRecord(np.zeros(game.max_length + 2, np.int64))

    def on_node_enter(self, game: Game, state: State, node: Node, is_leaf: bool) -> bool:
        self.rollout_moves[0] = 0
        return is_leaf

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        for index in tree.get_children(parent):
            tree.nodes[index]["move"] = _encode_move(game, state, to_scalar64(tree.nodes[index]["action"]))

    def on_rollout_move(self, game: Game, state: State, action: int) -> None:
        self.rollout_moves[0] += 1
        self.rollout_moves[self.rollout_moves[0]] = _encode_move(game, state, action)


def _encode_move(game: Game, state: State, action: int) -> int:
    move_id = game.move_id(state, action)
    if not 0 <= move_id < game.move_ids:
        raise ComponentError("`move_id` must return a value in range(`move_ids`)")
    return 2 * move_id + (game.player(state) & 1)


def get_value_for_mover(move: int, value: float) -> float:
    """Convert player 0's `value` to the value for the player of the move code `move`."""
    return select_branchless(move & 1 == 1, 1.0 - value, value)
