"""The work units that evaluate positions with the oracle and with players."""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from framework.core.component_errors import wrap_component_error, wrap_component_errors
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.core.work_unit import Arrays
from framework.games.game import Game, State
from framework.games.positions import get_game_instance, is_family
from framework.search.exact.oracle import GameSolver
from framework.search.player import Player, decide_positions, get_batch_size, get_checked_action

CHOICE_COLUMNS = ("action", "simulations", "nodes", "leaves")


def _iterate_positions(
    game: Game, positions: str, seed: int, runs: range
) -> Iterator[tuple[int, str, Game, State]]:
    """Yield each run with its position, game instance and state. `positions` is separated by spaces."""
    for run, position in zip(runs, positions.split(" "), strict=True):
        instance = get_game_instance(game, seed, run)
        yield run, position, instance, instance.read_position(position)[1]


def solve_positions(solver: GameSolver, game: Game, positions: str, seed: int, runs: range) -> Arrays:
    """Return `solutions`, a row of `PositionSolution` fields per run, and the `seconds` of each."""
    rows: list[tuple[float, ...]] = []
    for _, position, instance, state in _iterate_positions(game, positions, seed, runs):
        with wrap_component_errors(f"at position {position!r}", solver, game):
            if not rows:
                solver.warm_up(instance, state)
            start_time = time.perf_counter()
            rows.append((*solver.solve(instance, state), time.perf_counter() - start_time))
    return _split_seconds("solutions", rows)


def evaluate_actions(solver: GameSolver, game: Game, positions: str, seed: int, runs: range) -> Arrays:
    """Return `values`, of shape (runs, actions): the exact value of each action in each position."""
    rows = []
    for _, position, instance, state in _iterate_positions(game, positions, seed, runs):
        with wrap_component_errors(f"at position {position!r}", solver, game):
            rows.append(solver.compute_action_values(instance, state)[0])
    return {"values": np.array(rows)}


def choose_moves(player: Player, game: Game, positions: str, seed: int, runs: range) -> Arrays:
    """Return `choices`, a row of `CHOICE_COLUMNS` per run, and the `seconds` of each decision."""
    rows: list[tuple[float, ...]] = []
    cases = _iterate_positions(game, positions, seed, runs)
    batch_size = 1 if is_family(game) else get_batch_size(player, game)
    while batch := list(itertools.islice(cases, batch_size)):
        run, position, instance, state = batch[0]
        try:
            if not rows:
                player.warm_up(instance, state)
            keys, start_time = (
                [derive_stream_key(seed, case[0], StreamKind.AGENT, 0) for case in batch],
                time.perf_counter(),
            )
            decisions = decide_positions(player, instance, [case[-1] for case in batch], keys)
            seconds = (time.perf_counter() - start_time) / len(batch)
            for (run, position, instance, state), decision in zip(batch, decisions, strict=True):  # noqa: B007
                action = get_checked_action(instance, state, decision)
                rows.append((action, decision.simulations, decision.nodes, decision.leaves, seconds))
        except Exception as error:
            raise wrap_component_error(
                error, f"in run {run}, at position {position!r}", player, game
            ) from error
    return _split_seconds("choices", rows)


def _split_seconds(name: str, rows: list[tuple[float, ...]]) -> Arrays:
    """Move the last column of `rows`, a duration, into a separate array."""
    table = np.array(rows, float)
    return {name: table[:, :-1], "seconds": table[:, -1]}
