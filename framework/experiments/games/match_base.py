"""The base class of the experiments that play complete games between pairs of agents."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from annotated_types import Ge

from framework.core.component_errors import wrap_component_errors
from framework.core.errors import ConfigError
from framework.core.work_unit import Stage, StageOutputs, WorkUnit, get_block_size, split_into_blocks
from framework.experiments.experiment import RunCount
from framework.experiments.games.base import GameExperiment
from framework.reporting.dataframes import build_runs_table
from framework.search.player import Player
from framework.search.runners.match import MOVE_COLUMNS, count_concurrent_games, draw_opening, play_games

if TYPE_CHECKING:
    from pandas import DataFrame

_RUN, _SIDE, _SIMULATIONS = map(MOVE_COLUMNS.index, ("run", "side", "simulations"))


class HeadToHead:
    """Accumulates the outputs of the games between two agents."""

    def __init__(self) -> None:
        self.score_blocks: list[np.ndarray] = []
        self.first_moves: list[np.ndarray] = []
        self.first_seconds: list[np.ndarray] = []

    def add_output(self, scores: np.ndarray, moves: np.ndarray, seconds: np.ndarray) -> None:
        self.score_blocks.append(scores)
        first_indices = np.unique(moves[:, _RUN], return_index=True)[1]
        self.first_moves.append(moves[first_indices])
        self.first_seconds.append(seconds[first_indices])

    @property
    def scores(self) -> np.ndarray:
        """The first agent's score in each run."""
        return np.concatenate(self.score_blocks)

    @property
    def relative_speed(self) -> float:
        """The ratio of the agents' median simulations per second, on the first move after each opening.

        Only there do both search the same positions. Later, an agent that keeps searching a decided game,
        where simulations are short, would appear faster.
        """
        moves = np.concatenate(self.first_moves)
        rates, is_first = moves[:, _SIMULATIONS] / np.concatenate(self.first_seconds), moves[:, _SIDE] == 0
        return float(np.median(rates[is_first]) / np.median(rates[~is_first]))


class MatchExperiment(GameExperiment):
    """Two agents play `runs` games, from `position` and `opening_moves` random moves."""

    runs: RunCount = 100
    opening_moves: Annotated[int, Ge(0)] = 4

    def validate(self) -> None:
        super().validate()
        if self.runs % 2:
            raise ConfigError(
                "runs", f"{self.runs} is odd. Each opening is played from both sides, so it must be even."
            )
        if self.env.stepwise:
            raise ConfigError("env", "a match supports only final scores, and this game has step rewards.")
        with wrap_component_errors("in the opening of run 0", self.env):
            draw_opening(self.env, self.position, self.opening_moves, self.seed, 0)

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "score", "max"

    def estimate_agent_memory(self, agent: Player) -> int:
        return agent.estimate_session_bytes(self.env)

    def iterate_game_units[Tag: Hashable](
        self, pairs: Mapping[Tag, tuple[Player, Player]]
    ) -> Iterator[WorkUnit]:
        """Yield the units of all pairs, which share their openings. A unit's tag is its key in `pairs`."""
        for tag, (first, second) in pairs.items():
            game_seconds = (
                (first.estimate_seconds(self.env) + second.estimate_seconds(self.env))
                * min(self.env.max_length, 100)
                / 3
            )
            block_size = max(
                get_block_size(game_seconds, max_size=200), count_concurrent_games(first, second, self.env)
            )
            for runs in split_into_blocks(self.runs, block_size):
                args = first, second, self.env, self.position, self.opening_moves, self.seed, runs
                yield WorkUnit(play_games, args, game_seconds * len(runs), tag)

    def play_pairs(
        self, pairs: Mapping[str, tuple[Player, Player]]
    ) -> Generator[Stage, StageOutputs, dict[str, HeadToHead]]:
        head_to_heads: dict[str, HeadToHead] = defaultdict(HeadToHead)
        for label, arrays in (yield lambda: self.iterate_game_units(pairs)):
            head_to_heads[label].add_output(**arrays)
        return dict(head_to_heads)

    def build_scores_table(self, head_to_heads: Mapping[str, HeadToHead]) -> DataFrame:
        return build_runs_table(
            {label: {"score": head_to_head.scores} for label, head_to_head in head_to_heads.items()},
            self.runs,
        )


def average_by_opening(scores: np.ndarray) -> np.ndarray:
    """Average the two games of each opening, which are not independent, into one observation."""
    return scores.reshape(-1, 2).mean(axis=1)
