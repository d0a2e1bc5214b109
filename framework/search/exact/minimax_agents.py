"""Depth-limited search as an agent: minimax and alpha-beta."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

from annotated_types import Interval

from framework.core.component import Count, Positive
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random
from framework.core.system.cancellation import run_cancellable
from framework.games.game import Game, State
from framework.search.exact.alpha_beta import (
    ESTIMATES,
    LEAVES,
    MAX_PLIES,
    NO_LIMIT,
    NODES,
    AlphaBetaWorkspace,
    check_enumerable,
    search_action,
)
from framework.search.player import Decision, MoveEvaluation, Player, shuffle_actions
from framework.search.proofs import UNPROVED

Depth = Annotated[int, Interval(ge=1, le=MAX_PLIES)]
MAX_LEAVES = 10**11
_MAX_TABLE_ENTRIES = 2**22
_NODES_PER_SECOND = 2e7  # used only to size work units and tables


class _DepthResult(NamedTuple):
    """The result of searching the root to one depth."""

    evaluations: list[MoveEvaluation]
    """In search order, for the moves that were completed."""
    is_complete: bool
    is_exact: bool


def _search_root(
    game: Game,
    state: State,
    workspace: AlphaBetaWorkspace,
    search: Callable[..., float],
    order: list[int],
    depth: int,
) -> _DepthResult:
    evaluations: list[MoveEvaluation] = []
    best_value, is_minimizing, initial_estimates = (
        0.0,
        game.player(state) == 1,
        int(workspace.counts[ESTIMATES]),
    )
    for action in order:
        nodes, estimate_count = int(workspace.counts[NODES]), int(workspace.counts[ESTIMATES])
        alpha = best_value if workspace.use_pruning else 0.0
        window = (0.0, 1.0 - alpha) if is_minimizing else (alpha, 1.0)
        raw_value = search(game, workspace, state, action, depth - 1, *window)
        if workspace.is_budget_exhausted():
            return _DepthResult(evaluations, False, False)
        is_upper_bound = alpha > 0.0 and (raw_value >= window[1] if is_minimizing else raw_value <= window[0])
        value = min(
            best_value if is_upper_bound else 1.0, 1.0 - raw_value if is_minimizing else float(raw_value)
        )
        is_proved = value in (0.0, 1.0) or (
            workspace.counts[ESTIMATES] == estimate_count and not is_upper_bound
        )
        evaluations.append(
            MoveEvaluation(
                action,
                int(workspace.counts[NODES]) - nodes,
                value,
                value if is_proved else UNPROVED,
                is_upper_bound,
            )
        )
        best_value = max(best_value, value)
        if workspace.use_pruning and best_value == 1.0:
            break
    return _DepthResult(
        evaluations, True, best_value in (0.0, 1.0) or workspace.counts[ESTIMATES] == initial_estimates
    )


def _select_best(evaluations: list[MoveEvaluation]) -> MoveEvaluation:
    """Return the first maximum, since a later equal value may be only an upper bound."""
    return max(evaluations, key=lambda evaluation: evaluation.value)


def _make_decision(
    action: int, workspace: AlphaBetaWorkspace, depth: int, evaluations: list[MoveEvaluation]
) -> Decision:
    nodes = int(workspace.counts[NODES]) - bool(workspace.is_budget_exhausted())
    return Decision(
        action, 0, nodes, float(depth), depth, leaves=int(workspace.counts[LEAVES]), moves=evaluations
    )


class Minimax(Player, name="minimax"):
    """Full-width search to `depth`, with the game's `evaluate` at the horizon and the mean at chance nodes.

    Ties break at random. Shannon (1950), Programming a computer for playing chess.
    """

    depth: Depth = 4

    def check_compatibility(self, game: Game) -> None:
        check_enumerable(game)
        if self.estimate_seconds(game) * _NODES_PER_SECOND > MAX_LEAVES:
            raise ConfigError(
                "depth", f"{self.depth} could take over {MAX_LEAVES:,} leaves per move. Use alphabeta."
            )

    def estimate_seconds(self, game: Game) -> float:
        branching = min(game.action_capacity, max(len(game.list_legal_actions(game.start())), 8))
        return (
            2e-4
            + math.exp(min(100, min(self.depth, game.max_length) * math.log(branching))) / _NODES_PER_SECOND
        )

    def warm_up(self, game: Game, state: State) -> None:
        Minimax(depth=1).decide(game, state, 0)

    def decide(self, game: Game, state: State, key: int) -> Decision:
        workspace, order = (
            AlphaBetaWorkspace.allocate(game, False, True),
            shuffle_actions(game.list_legal_actions(state), Random.from_key(key)),
        )
        search = search_action.bind(game, workspace, state, 0, 0, 0.0, 1.0)
        evaluations = run_cancellable(
            partial(_search_root, game, state, workspace, search, order, self.depth), workspace.stop
        ).evaluations
        return _make_decision(_select_best(evaluations).action, workspace, self.depth, evaluations)


class AlphaBeta(Player, name="alphabeta"):
    """Minimax with pruning, a transposition table and iterative deepening, until `depth` or the budget.

    The budget is `nodes`, or else `seconds`; with `nodes=null` it always reaches `depth`. An interrupted
    iteration counts for the moves that it completed. Ties break at random, or for the best move of the
    previous iteration. Knuth and Moore (1975), An analysis of alpha-beta pruning.
    """

    depth: Depth = MAX_PLIES
    nodes: Count | None = 100_000
    seconds: Positive | None = None
    deepening: bool = True
    """If false, there is a single iteration at `depth`."""

    exclusive_parameters = ("nodes", "seconds")

    def validate(self) -> None:
        if self.seconds is not None:
            object.__setattr__(self, "nodes", None)
        elif self.nodes is None and self.depth == MAX_PLIES:
            raise ConfigError("nodes", "the search needs a limit: set nodes, seconds or depth.")

    @property
    def is_repeatable(self) -> bool:
        return self.seconds is None

    def check_compatibility(self, game: Game) -> None:
        check_enumerable(game)

    def estimate_seconds(self, game: Game) -> float:
        return 3e-4 + (
            self.seconds or min(self.nodes or NO_LIMIT, 10 * 3**self.depth, 10**12) / _NODES_PER_SECOND
        )

    def warm_up(self, game: Game, state: State) -> None:
        AlphaBeta(nodes=1).decide(game, state, 0)

    def scale_budget(self, fraction: float) -> AlphaBeta | None:
        if self.seconds:
            return dataclasses.replace(self, seconds=self.seconds * fraction)
        return dataclasses.replace(self, nodes=max(1, round(self.nodes * fraction))) if self.nodes else None

    def decide(self, game: Game, state: State, key: int) -> Decision:
        entry_count = min(int(self.estimate_seconds(game) * _NODES_PER_SECOND) // 4, _MAX_TABLE_ENTRIES)
        workspace = AlphaBetaWorkspace.allocate(game, True, True, entry_count, self.nodes or NO_LIMIT)
        search = search_action.bind(game, workspace, state, 0, 0, 0.0, 1.0)
        order = shuffle_actions(game.list_legal_actions(state), Random.from_key(key))
        return run_cancellable(
            partial(self.deepen_iteratively, game, state, workspace, search, order),
            workspace.stop,
            self.seconds,
        )

    def deepen_iteratively(
        self,
        game: Game,
        state: State,
        workspace: AlphaBetaWorkspace,
        search: Callable[..., float],
        order: list[int],
    ) -> Decision:
        latest: dict[int, MoveEvaluation] = {}
        completed_depth = 0
        for depth in range(1 if self.deepening else self.depth, self.depth + 1):
            evaluations, is_complete, is_exact = _search_root(game, state, workspace, search, order, depth)
            latest |= {evaluation.action: evaluation for evaluation in evaluations}
            if evaluations and _select_best(evaluations).value > 0.0:
                order.insert(0, order.pop(order.index(_select_best(evaluations).action)))
            elif not is_complete:  # the searched moves lose. If all do, the previous best move loses slowest
                order = order[len(evaluations) :]
            completed_depth = depth if is_complete else completed_depth
            if is_exact or not is_complete:
                break
        return _make_decision(
            order[0], workspace, min(completed_depth, game.max_length), list(latest.values())
        )
