"""Perfect play: a specialized solver for Connect4, and alpha-beta without a horizon for every other game."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from framework.core.component import Count
from framework.core.errors import RegretlabError
from framework.core.system.cancellation import run_cancellable
from framework.games.connect4 import Connect4
from framework.games.game import NO_ACTION, Game, State, get_checked_score
from framework.search.exact import alpha_beta, connect4_solver
from framework.search.exact.alpha_beta import MAX_PLIES, AlphaBetaWorkspace, check_enumerable, search_state
from framework.search.player import Decision, MoveEvaluation, Player

_INITIAL_NODE_BUDGET = 20_000
_UNTHREADED_NODES = 1_000_000
_MAX_TABLE_ENTRIES = 2**22
_get_connect4_memory = cache(connect4_solver.allocate_memory)


class PositionSolution(NamedTuple):
    """If the node limit was reached, `action` is `NO_ACTION`, and `value` and `score` are NaN."""

    nodes: int
    action: int = NO_ACTION
    """An optimal action."""
    value: float = math.nan
    """The value for the player to move: 1 a win, 1/2 a draw, 0 a loss."""
    score: float = math.nan
    """The score of `connect4_solver`, which also encodes the length of the game. NaN for other games."""


class GameSolver(Player, name="solver"):
    """Perfect play, by exact search of up to `node_limit` nodes per position. In Connect4 it wins fastest.

    The default limit is 10^10 for Connect4, 10^8 for another compiled game and 10^6 for an interpreted one.
    """

    node_limit: Count | None = None

    def check_compatibility(self, game: Game) -> None:
        check_enumerable(game)

    def get_node_limit(self, game: Game) -> int:
        return self.node_limit or (10**10 if type(game) is Connect4 else 10**8 if game.is_compiled else 10**6)

    def estimate_memory_bytes(self, game: Game) -> int:
        return min(32 * self.get_node_limit(game), 32 * _MAX_TABLE_ENTRIES)

    def estimate_seconds(self, game: Game, moves_played: int = 0) -> float:
        if type(game) is not Connect4:
            return 0.02
        return 1e-4 + min(1.45 ** (game.max_length - moves_played) * 1e-6, self.get_node_limit(game) / 3e7)

    def warm_up(self, game: Game, state: State) -> None:
        GameSolver(node_limit=1).solve(game, state)

    def decide(self, game: Game, state: State, key: int) -> Decision:
        solution = self.solve(game, state)
        if solution.action == NO_ACTION:
            raise RegretlabError(
                f"the position was not solved in {self.get_node_limit(game):,} nodes. Increase node_limit"
            )
        evaluation = MoveEvaluation(solution.action, solution.nodes, solution.value, solution.value)
        return Decision(solution.action, nodes=solution.nodes, moves=[evaluation])

    def solve(self, game: Game, state: State) -> PositionSolution:
        """Solve an unfinished `state` that is not a chance node."""
        if type(game) is not Connect4:
            values, nodes = self.compute_action_values(game, state)
            if np.isnan(values).all():
                return PositionSolution(nodes)
            return PositionSolution(nodes, int(np.nanargmax(values)), float(np.nanmax(values)))
        result, nodes = self.run_connect4_solver(
            game, lambda search: search(*state, -game.max_length, game.max_length)
        )
        if result is None:
            return PositionSolution(nodes)
        return PositionSolution(nodes, int(result[1]), _convert_score_to_value(result[0]), result[0])

    def compute_action_values(self, game: Game, state: State) -> tuple[np.ndarray, int]:
        """Return each action's value for the player to move, of shape (actions,), and the node count.

        Illegal actions have NaN, and so do all actions if the node limit was reached.
        """
        values, legal = np.full(game.actions, np.nan), game.list_legal_actions(state)
        if type(game) is Connect4:
            result, nodes = self.run_connect4_solver(
                game, partial(_compute_connect4_values, game, state, legal)
            )
        else:
            result, nodes = self.solve_states(game, [game.play(state, action) for action in legal])
        if result is not None:
            values[legal] = np.abs(game.player(state) - np.array(result))
        return values, nodes

    def run_connect4_solver[R](self, game: Connect4, query: Callable[..., R]) -> tuple[R | None, int]:
        """Return `query(search)` on an empty table, or None at the node limit, and the node count.

        Starting a thread costs more than most positions do, so only a long search runs cancellably.
        """
        memory, node_limit = _get_connect4_memory(), self.get_node_limit(game)
        search = partial(connect4_solver.solve_position.bind(game, memory, 0, 0, 0, 0), game, memory)
        connect4_solver.reset_memory(memory, min(node_limit, _UNTHREADED_NODES))
        result = query(search)
        if connect4_solver.is_budget_exhausted(memory) and memory[connect4_solver.NODE_LIMIT] < node_limit:
            memory[connect4_solver.NODE_LIMIT] = node_limit
            result = run_cancellable(
                partial(query, search), partial(memory.put, connect4_solver.NODE_LIMIT, -1)
            )
        nodes = min(int(memory[connect4_solver.NODES]), node_limit)
        return None if connect4_solver.is_budget_exhausted(memory) else result, nodes

    def solve_states(self, game: Game, states: list[State]) -> tuple[list[float] | None, int]:
        """Return player 0's values and the nodes used. Each retry has 16 times the node budget and table size."""
        node_limit, used_nodes, budget = self.get_node_limit(game), 0, _INITIAL_NODE_BUDGET
        while used_nodes < node_limit:
            budget = min(budget, node_limit - used_nodes)
            workspace = AlphaBetaWorkspace.allocate(
                game, True, False, min(budget, _MAX_TABLE_ENTRIES), budget
            )
            search = partial(search_state.bind(game, workspace, states[0], 0, 0.0, 1.0), game, workspace)
            values = run_cancellable(
                partial(_compute_exact_values, search, workspace, states), workspace.stop
            )
            used_nodes += min(int(workspace.counts[alpha_beta.NODES]), budget)
            if workspace.counts[alpha_beta.ESTIMATES] or not workspace.is_budget_exhausted():
                return values, used_nodes
            budget *= 16
        return None, used_nodes


def _compute_exact_values(
    search: Callable[..., float], workspace: AlphaBetaWorkspace, states: list[State]
) -> list[float] | None:
    """Return None if a line is longer than `MAX_PLIES`."""
    values = [search(state, MAX_PLIES, 0.0, 1.0) for state in states]
    return None if workspace.counts[alpha_beta.ESTIMATES] else values


def _convert_score_to_value(score: int) -> float:
    return 0.5 + 0.5 * float(np.sign(score))


def _compute_connect4_values(
    game: Connect4, state: State, legal: list[int], search: Callable[..., tuple[int, int]]
) -> list[float]:
    """Return player 0's value after each action. The position's own value bounds each search window."""
    best, values = search(*state, -1, 1)[0], []
    for action in legal:
        next_state = game.play(state, action)
        if game.finished(next_state):
            values.append(get_checked_score(game, next_state))
        else:
            values.append(
                abs(game.player(next_state) - _convert_score_to_value(search(*next_state, -best, 1)[0]))
            )
    return values
