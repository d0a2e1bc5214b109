"""`uct` on Connect4 against OpenSpiel's C++ MCTSBot."""

import math
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import pyspiel

from benchmarks import BenchmarkRow
from framework.games.connect4 import Connect4
from framework.games.game import Game
from framework.search.mcts.agent import UCT

MID_GAME = "444443255621"
CASES = [  # position, width, height, simulations, searches per timing, required ratio
    ("", 7, 6, 100_000, 2, 20),
    ("", 7, 6, 1_000, 200, 15),
    ("", 7, 6, 1_000_000, 1, 15),
    (MID_GAME, 7, 6, 100_000, 2, 15),
    ("", 9, 5, 100_000, 2, None),
]
_MEMORY_SCRIPT = """
import psutil
from framework.games.connect4 import Connect4
from framework.search.mcts.agent import UCT
game, process = Connect4(), psutil.Process()
UCT(simulations=9).decide(game, game.start(), 0)
before = process.memory_info().rss
for tree in UCT(simulations=10**7).run_search(game, game.start(), 0, range(1)):
    print((process.memory_info().rss - before) / 10**7)
"""


def benchmark_uct(
    description: str,
    game: Game,
    openspiel_game: Any,
    position: str,
    simulations: int,
    searches: int,
    required: float | None,
) -> BenchmarkRow:
    """Compare the medians of several interleaved timings."""
    actions, state = game.read_position(position)
    openspiel_state = openspiel_game.new_initial_state()
    for action in actions:
        openspiel_state.apply_action(action)
    agent, rates = UCT(simulations=simulations), []
    agent.warm_up(game, state)
    for seed in range(5 if simulations < 10**6 else 3):
        # OpenSpiel's values lie in [-1, 1], so equal exploration needs twice the constant.
        rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
        bot = pyspiel.MCTSBot(
            openspiel_game, rollouts, 2 * math.sqrt(2), simulations, 100_000, False, seed, False
        )
        started = time.perf_counter()
        baseline_count = sum(bot.mcts_search(openspiel_state).explore_count for _ in range(searches))
        baseline_end = time.perf_counter()
        simulation_count = sum(
            agent.decide(game, state, seed * searches + key).simulations for key in range(searches)
        )
        rates.append(
            (
                simulation_count / (time.perf_counter() - baseline_end),
                baseline_count / (baseline_end - started),
            )
        )
    rate, baseline_rate = map(median, zip(*rates, strict=True))
    workload = f"`uct`, {description}, {simulations:,} simulations"
    return BenchmarkRow(
        workload, f"{rate / 1e6:.2f} M/s", f"OpenSpiel {baseline_rate:,.0f}/s", rate / baseline_rate, required
    )


def run_benchmarks() -> Iterator[BenchmarkRow]:
    for position, width, height, *sizes in CASES:
        openspiel_game = pyspiel.load_game("connect_four", {"columns": width, "rows": height})
        description = f"position {position}" if position else f"empty {width} by {height} board"
        yield benchmark_uct(
            description, Connect4(width=width, height=height), openspiel_game, position, *sizes
        )
    bytes_per_simulation = float(subprocess.check_output([sys.executable, "-c", _MEMORY_SCRIPT]))
    yield BenchmarkRow(
        "`uct`, resident memory at 10,000,000 simulations",
        f"{bytes_per_simulation:.0f} bytes each",
        "a limit of 80",
        bytes_per_simulation / 80,
        1,
        True,
    )
