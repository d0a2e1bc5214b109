"""The recursion shared by minimax, alpha-beta, the pre-search of MCTS and the generic oracle."""

import numpy as np

from framework.core.code_digest import is_builtin
from framework.core.component import Struct
from framework.core.errors import ComponentError, ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, multiply_high, to_scalar64
from framework.core.numerics.random import mix_bits
from framework.games.checked_calls import get_checked_evaluation, get_checked_prior
from framework.games.game import CHANCE, NO_ACTION, Game, State, get_checked_score, list_actions

NODES, NODE_LIMIT, LEAVES, ESTIMATES = range(4)
MAX_PLIES = 200
NO_LIMIT = 2**62
_EXACT_DEPTH = MAX_PLIES + 2
_MARGIN = 1e-3
"""Keeps a heuristic estimate strictly between a proved loss and a proved win."""
# An entry stores its search depth plus 1, so that 0 marks an empty entry.
_ENTRY_DTYPE = np.dtype([("key", "i8"), ("lower", "f8"), ("upper", "f8"), ("depth", "i4"), ("action", "i4")])


class AlphaBetaWorkspace(Struct):
    """The working memory of one search."""

    use_pruning: bool
    use_table: bool
    use_evaluation: bool
    """Whether the horizon calls `Game.evaluate`. If not, it counts as a draw, or with `use_table` aborts."""
    counts: np.ndarray
    """The nodes visited, the node limit, the leaves, and the heuristic estimates that were used."""
    moves: np.ndarray
    """One action buffer for each ply."""
    table: np.ndarray

    @staticmethod
    def allocate(
        game: Game, use_pruning: bool, use_evaluation: bool, entry_count: int = 0, node_limit: int = NO_LIMIT
    ) -> AlphaBetaWorkspace:
        moves = np.empty((min(game.max_length, MAX_PLIES), game.action_capacity), np.int32)
        counts = np.array([0, node_limit, 0, 0], np.int64)
        return AlphaBetaWorkspace(
            use_pruning, entry_count > 0, use_evaluation, counts, moves, np.zeros(entry_count, _ENTRY_DTYPE)
        )

    def is_budget_exhausted(self) -> bool:
        return self.counts[NODES] > self.counts[NODE_LIMIT]

    def stop(self) -> None:
        self.counts[NODE_LIMIT] = -1

    def get_entry(self, key: int) -> np.ndarray:
        return self.table[assume_non_negative(multiply_high(mix_bits(key), len(self.table)))]


def check_enumerable(game: Game) -> None:
    """Raise `ConfigError` for a game whose value the recursion cannot compute."""
    if game.stepwise:
        raise ConfigError("", "this search supports only final scores, and the game has step rewards.")
    if game.stochastic and not is_builtin(type(game).sample_chance):
        raise ConfigError(
            "", "this search weights outcomes by `probability`, and the game has its own sampler."
        )


def compute_minimax_value(
    game: Game, workspace: AlphaBetaWorkspace, state: State, depth: int, alpha: float, beta: float
) -> float:
    # A literal 0 would make a second signature, and recursion between two signatures cannot be cached.
    return _search_node(game, workspace, state, depth, assume_non_negative(0), alpha, beta)


search_state = Kernel(compute_minimax_value)


@Kernel
def search_action(
    game: Game,
    workspace: AlphaBetaWorkspace,
    state: State,
    action: int,
    depth: int,
    alpha: float,
    beta: float,
) -> float:
    return compute_minimax_value(game, workspace, game.play(state, action), depth, alpha, beta)


def _search_node(
    game: Game, workspace: AlphaBetaWorkspace, state: State, depth: int, ply: int, alpha: float, beta: float
) -> float:
    """Return player 0's expectiminimax value at `depth`, which does not count chance moves.

    A value outside the open window (`alpha`, `beta`) is only a bound (fail-soft). The value is meaningless
    once the budget is exhausted.
    """
    workspace.counts[NODES] += 1
    if workspace.is_budget_exhausted():
        return 0.5
    if game.finished(state):
        workspace.counts[LEAVES] += 1
        return get_checked_score(game, state)
    mover = game.player(state)
    if (depth == 0 and mover != CHANCE) or ply == len(workspace.moves):
        return _evaluate_horizon(game, workspace, state)
    key, best_move_hint, estimate_count = 0, NO_ACTION, to_scalar64(workspace.counts[ESTIMATES])
    if workspace.use_table:
        key = game.key(state)
        lower, upper, best_move_hint = _probe_table(workspace, key, depth)
        if lower >= beta or upper <= alpha or lower == upper:
            workspace.counts[ESTIMATES] += workspace.get_entry(key)["depth"] != _EXACT_DEPTH
            return lower if lower >= beta else upper
    moves = workspace.moves[ply]
    count = list_actions(game, state, moves)
    if game.stochastic and mover == CHANCE:
        value, total_weight, alpha, beta = 0.0, 0.0, 0.0, 1.0
        for index in range(count):
            probability = game.probability(state, to_scalar64(moves[index]))
            if probability > 0.0:
                value += probability * _search_node(
                    game, workspace, game.play(state, to_scalar64(moves[index])), depth, ply + 1, alpha, beta
                )
                total_weight += probability
        if not total_weight > 0.0:
            raise ComponentError("chance has no action with a positive probability")
        value /= total_weight
    elif mover == 0 or mover == 1:
        if workspace.use_pruning and depth > 1:
            _order_moves(game, state, moves, count, best_move_hint)
        value, child_alpha, child_beta = 2.0 if mover == 1 else -1.0, alpha, beta
        for index in range(count):
            next_state = game.play(state, to_scalar64(moves[index]))
            child_value = _search_node(
                game, workspace, next_state, depth - 1, ply + 1, child_alpha, child_beta
            )
            if (child_value < value) if mover == 1 else (child_value > value):
                value, best_move_hint = child_value, to_scalar64(moves[index])
            if workspace.use_pruning and mover == 1:
                child_beta = min(child_beta, value)
            elif workspace.use_pruning:
                child_alpha = max(child_alpha, value)
            if (workspace.use_pruning and child_alpha >= child_beta) or workspace.is_budget_exhausted():
                break
    else:
        raise ComponentError("player must be 0, 1 or CHANCE")
    if workspace.use_table and not workspace.is_budget_exhausted():
        entry = workspace.get_entry(key)
        entry["key"], entry["action"] = key, best_move_hint
        entry["depth"] = _EXACT_DEPTH if workspace.counts[ESTIMATES] == estimate_count else depth + 1
        entry["lower"], entry["upper"] = value if value > alpha else 0.0, value if value < beta else 1.0
    return value


def _evaluate_horizon(game: Game, workspace: AlphaBetaWorkspace, state: State) -> float:
    workspace.counts[LEAVES] += 1
    workspace.counts[ESTIMATES] += 1
    if not workspace.use_evaluation:
        if workspace.use_table:  # the oracle needs exact values
            workspace.stop()
        return 0.5
    return _MARGIN + (1.0 - 2.0 * _MARGIN) * get_checked_evaluation(game, state)


def _probe_table(workspace: AlphaBetaWorkspace, key: int, depth: int) -> tuple[float, float, int]:
    """Return the stored bounds that are valid at `depth`, and the stored best move of any depth."""
    entry = workspace.get_entry(key)
    if entry["key"] != key or entry["depth"] == 0:
        return 0.0, 1.0, NO_ACTION
    if entry["depth"] != depth + 1 and entry["depth"] != _EXACT_DEPTH:
        return 0.0, 1.0, to_scalar64(entry["action"])
    return to_scalar64(entry["lower"]), to_scalar64(entry["upper"]), to_scalar64(entry["action"])


def _order_moves(game: Game, state: State, moves: np.ndarray, count: int, best_move_hint: int) -> None:
    """Sort `moves[:count]` by insertion: `best_move_hint` first, then by decreasing prior."""
    for index in range(count):
        action, slot = to_scalar64(moves[index]), index
        if action == best_move_hint:
            for slot in range(index, 0, -1):
                moves[slot] = moves[slot - 1]
            slot = 0
        elif game.has_prior:
            prior = get_checked_prior(game, state, action)
            while (
                slot > 0
                and moves[slot - 1] != best_move_hint
                and game.prior(state, to_scalar64(moves[slot - 1])) < prior
            ):
                moves[slot] = moves[slot - 1]
                slot -= 1
        moves[slot] = action
