"""Other games against OpenSpiel's C++ MCTSBot, and the Connect4 solver against bitbully.

The solver is timed on seeded positions, or on the files named in POSITIONS (paths with `:` between them).
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import bitbully
import pyspiel

from benchmarks import BenchmarkRow
from benchmarks.search import benchmark_uct
from framework.games.connect4 import Connect4
from framework.games.kalah import Kalah
from framework.games.othello import Othello
from framework.games.positions import draw_positions, read_positions
from framework.games.tictactoe import TicTacToe
from framework.search.exact.oracle import GameSolver

BASELINE_SECONDS = 30
CASES = [  # game, OpenSpiel's name, simulations, searches per timing, required ratio
    (Othello(), "othello", 5000, 1, 50),
    (TicTacToe(), "tic_tac_toe", 100_000, 2, 5),
    (TicTacToe(), "tic_tac_toe", 2000, 100, None),
    (Kalah(), "mancala", 20_000, 2, None),
]


def run_benchmarks() -> Iterator[BenchmarkRow]:
    for game, name, simulations, searches, required in CASES:
        yield benchmark_uct(
            game.config_name, game, pyspiel.load_game(name), "", simulations, searches, required
        )
    game = Connect4()
    if files := os.environ.get("POSITIONS"):
        position_sets = {
            Path(file).name: [row.position for row in read_positions(file, game)] for file in files.split(":")
        }
    else:
        position_sets = {
            f"{min_moves} to {max_moves} moves": generate_positions(game, min_moves, max_moves, 300)
            for min_moves, max_moves in ((15, 24), (10, 14))
        }
    for name, positions in position_sets.items():
        yield benchmark_solver(game, name, positions)


def generate_positions(
    game: Connect4, min_moves: int, max_moves: int, count: int, seed: int = 0
) -> list[str]:
    rows = draw_positions(game, min_moves, max_moves, seed, range(count))["actions"]
    return [game.write_position(row[row >= 0].tolist()) for row in rows]


def benchmark_solver(game: Connect4, name: str, positions: list[str]) -> BenchmarkRow:
    """Time positions until the baseline has used `BASELINE_SECONDS`. Resetting its table is not timed."""
    solver, baseline, solver_seconds, baseline_seconds, count = (
        GameSolver(),
        bitbully.BitBully(opening_book=None),
        0.0,
        0.0,
        0,
    )
    solver.warm_up(game, game.start())
    for position in positions:
        state, board = (
            game.read_position(position)[1],
            bitbully.Board([int(column) - 1 for column in position]),
        )
        baseline.reset_transposition_table()
        started = time.perf_counter()
        expected = baseline.mtdf(board)
        baseline_end = time.perf_counter()
        score = solver.solve(game, state).score
        solver_seconds, baseline_seconds, count = (
            solver_seconds + time.perf_counter() - baseline_end,
            baseline_seconds + baseline_end - started,
            count + 1,
        )
        if score != expected:
            raise RuntimeError(f"the solvers disagree on {position}: {score} and {expected}")
        if baseline_seconds > BASELINE_SECONDS:
            break
    workload = f"exact Connect4 scores, {name}, {count} positions"
    return BenchmarkRow(
        workload,
        f"{solver_seconds / count * 1e3:.3g} ms",
        f"bitbully {baseline_seconds / count * 1e3:.3g} ms",
        baseline_seconds / solver_seconds,
        1,
    )
