"""`mcts` against OpenSpiel's C++ MCTS with its solver at 10,000 simulations, given equal time per move."""

import math
import time
from collections.abc import Iterator

import numpy as np
import pyspiel

from benchmarks import BenchmarkRow
from benchmarks.games import generate_positions
from framework.games.connect4 import Connect4
from framework.search.exact.oracle import GameSolver
from framework.search.mcts.agent import MCTS
from framework.search.runners.match import draw_opening
from framework.statistics.intervals import estimate_bounded_mean

GAME, OPENSPIEL_GAME = Connect4(), pyspiel.load_game("connect_four")
POSITION_COUNT, OPENING_COUNT, SEED = 600, 50, 2


def choose_openspiel_move(actions: list[int], seed: int) -> tuple[int, float]:
    """Return OpenSpiel's move and its search time in seconds."""
    state = OPENSPIEL_GAME.new_initial_state()
    for action in actions:
        state.apply_action(action)
    bot = pyspiel.MCTSBot(
        OPENSPIEL_GAME, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, 10_000, 1000, True, seed, False
    )
    started = time.perf_counter()
    return bot.step(state), time.perf_counter() - started


def iterate_hard_positions() -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield positions of 8 to 20 moves in which a blunder is possible and no win is within 10 moves."""
    solver = GameSolver()
    for position in generate_positions(GAME, 8, 20, 20 * POSITION_COUNT, SEED):
        actions, state = GAME.read_position(position)
        # The minimum score of a win within 10 moves.
        bound = (GAME.max_length - len(actions) - 10 + 1) // 2 + 1
        if solver.run_connect4_solver(GAME, lambda search: search(*state, bound - 1, bound))[0][0] < bound:  # noqa: B023
            if solver.run_connect4_solver(GAME, lambda search: search(*state, -1, 0))[0][0] < 0:  # noqa: B023
                continue
            values = solver.compute_action_values(GAME, state)[0]
            if np.nanmin(values) < np.nanmax(values):
                yield actions, values


def run_benchmarks() -> Iterator[BenchmarkRow]:
    cases = [case for case, _ in zip(iterate_hard_positions(), range(POSITION_COUNT), strict=False)]
    baseline_moves, times = zip(
        *(choose_openspiel_move(actions, seed) for seed, (actions, _) in enumerate(cases)), strict=True
    )
    agent = MCTS(seconds=float(np.mean(times)))
    agent.warm_up(GAME, GAME.start())
    started = time.perf_counter()
    agent_moves = [
        agent.decide(GAME, GAME.read_position(GAME.write_position(actions))[1], key).action
        for key, (actions, _) in enumerate(cases)
    ]
    move_seconds = (time.perf_counter() - started) / len(cases)
    blunder_rate, baseline_blunder_rate = (
        np.mean([values[move] < np.nanmax(values) for move, (_, values) in zip(chosen, cases, strict=True)])
        for chosen in (agent_moves, baseline_moves)
    )
    yield BenchmarkRow(
        f"`mcts`, blunders in {len(cases)} hard positions",
        f"{blunder_rate:.1%} at {move_seconds * 1e3:.0f} ms",
        f"OpenSpiel {baseline_blunder_rate:.1%} at {agent.seconds * 1e3:.0f} ms",
        baseline_blunder_rate / blunder_rate if blunder_rate else math.inf,
        3,
    )
    games = np.array([play_game(agent, run) for run in range(2 * OPENING_COUNT)])
    score, (game_seconds, baseline_game_seconds) = (
        estimate_bounded_mean(games[:, 0].reshape(-1, 2).mean(axis=1)),
        games[:, 1:].mean(axis=0),
    )
    yield BenchmarkRow(
        f"`mcts`, score in {len(games)} games from 2 random moves, over a target of 85%",
        f"{score['mean']:.1%} [{score['low']:.0%}, {score['high']:.0%}] at {game_seconds:.2f} s a game",
        f"OpenSpiel at {baseline_game_seconds:.2f} s",
        score["mean"] / 0.85,
        1,
    )


def play_game(agent: MCTS, run: int) -> tuple[float, float, float]:
    """Return the score of `agent`, and the seconds that each side used."""
    (actions, state), session, seconds_by_side = (
        draw_opening(GAME, "", 2, SEED, run // 2),
        agent.create_session(GAME),
        [0.0, 0.0],
    )
    while not GAME.finished(state):
        side, key, started = (GAME.player(state) + run) % 2, 100 * run + len(actions), time.perf_counter()
        actions.append(choose_openspiel_move(actions, key)[0] if side else session.decide(state, key).action)
        seconds_by_side[side] += time.perf_counter() - started
        state = GAME.play(state, actions[-1])
        session.observe(actions[-1])
    return abs(run % 2 - GAME.score(state)), *seconds_by_side
