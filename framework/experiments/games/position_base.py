"""The base class of the experiments on many positions: loading the positions and splitting them into units."""

import dataclasses
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, NamedTuple

from annotated_types import Interval

from framework.core.component import Component
from framework.core.errors import ConfigError
from framework.core.work_unit import Arrays, Stage, StageOutputs, WorkUnit, split_into_blocks
from framework.experiments.experiment import Experiment
from framework.experiments.games.base import check_players
from framework.games.game import NO_ACTION, Game
from framework.games.positions import (
    MAX_POSITIONS,
    PositionRecord,
    draw_positions,
    enumerate_positions,
    is_family,
    read_positions,
)
from framework.games.validation import check_rules
from framework.search.player import Player

MoveCount = Annotated[int, Interval(ge=0, le=10_000)]
DEFAULT_POSITION_COUNT = 1000
_UNIT_SECONDS = 0.1
_MAX_UNIT_POSITIONS = 500


class GamePosition(NamedTuple):
    text: str
    length: int


class PositionExperiment(Experiment):
    """Each run is a position: a line of the file `positions`, or `min_moves` to `max_moves` random moves."""

    env: Game
    agents: Mapping[str, Player] = dataclasses.field(default_factory=dict)
    positions: str | None = None
    """A file, or `all` for every position of a small game."""
    runs: Annotated[int, Interval(ge=1, le=MAX_POSITIONS)] | None = None
    """By default, every line of the file, or 1,000 random positions."""
    min_moves: MoveCount | None = None
    max_moves: MoveCount | None = None
    """By default, the game's `solvable_moves`."""

    def validate(self) -> None:
        super().validate()
        check_rules(self.env)
        check_players(self.agents, self.env)
        if self.positions is None:
            min_moves, max_moves = self.move_range
            if min_moves > max_moves or min_moves >= self.env.max_length:
                raise ConfigError("min_moves", f"{min_moves} exceeds max_moves or the length of the game.")
        elif self.min_moves is not None or self.max_moves is not None:
            raise ConfigError(
                "positions", "min_moves and max_moves apply to random positions, not to a file."
            )
        elif (self.runs or 0) > len(self.position_records):
            raise ConfigError(
                "runs",
                f"{self.runs} is more than the {len(self.position_records)} positions of {self.positions}.",
            )
        object.__setattr__(self, "runs", self.runs or len(self.position_records) or DEFAULT_POSITION_COUNT)

    @cached_property
    def position_records(self) -> list[PositionRecord]:
        if self.positions == "all":
            return enumerate_positions(self.env)
        return [] if self.positions is None else read_positions(self.positions, self.env)

    @property
    def position_count(self) -> int:
        return self.runs or 0

    @property
    def move_range(self) -> tuple[int, int]:
        min_moves, max_moves = self.env.solvable_moves
        if self.max_moves is not None:
            min_moves, max_moves = min(min_moves, self.max_moves), self.max_moves
        elif self.min_moves is not None:
            max_moves = max(max_moves, self.min_moves)
        return min_moves if self.min_moves is None else self.min_moves, max_moves

    def describe_positions(self, positions: list[GamePosition]) -> str:
        """Describe the actual positions: random ones can be shorter than requested, and repeat in a small game."""
        if self.positions == "all":
            return (
                f"{self.position_count:,} of the game's {len(self.position_records):,} unfinished positions"
            )
        if self.positions is not None:
            return f"{self.position_count:,} positions of {self.positions}"
        min_moves, max_moves = (
            min(position.length for position in positions),
            max(position.length for position in positions),
        )
        if max_moves == 0:
            return f"the start of {self.position_count:,} games"
        lengths = f"{min_moves} to {max_moves}" if max_moves > min_moves else min_moves
        description = f"{self.position_count:,} seeded positions of {lengths} moves"
        distinct_count = self.position_count if is_family(self.env) else len(set(positions))
        return description + f" ({distinct_count:,} different move sequences)" * (
            distinct_count < self.position_count
        )

    def estimate_memory_bytes(self) -> dict[str, int]:
        return {
            f"agents.{label}": agent.estimate_memory_bytes(self.env) for label, agent in self.agents.items()
        }

    def collect_positions(self) -> Generator[Stage, StageOutputs, list[GamePosition]]:
        if self.positions is not None:
            return [
                GamePosition(row.position, row.length) for row in self.position_records[: self.position_count]
            ]
        outputs = yield lambda: (
            WorkUnit(draw_positions, (self.env, *self.move_range, self.seed, runs), 2e-5 * len(runs))
            for runs in split_into_blocks(self.position_count, _MAX_UNIT_POSITIONS)
        )
        sequences = (row[row != NO_ACTION].tolist() for _, arrays in outputs for row in arrays["actions"])
        return [GamePosition(self.env.write_position(actions), len(actions)) for actions in sequences]

    def split_into_units(
        self,
        function: Callable[..., Arrays],
        component: Component,
        positions: list[GamePosition],
        position_seconds: float | Callable[[int], float],
        tag: Hashable,
        min_positions: int = 1,
    ) -> Iterator[WorkUnit]:
        """Yield units that call `function` on consecutive positions, each tagged with `(tag, runs)`.

        `position_seconds` is the estimated time per position, or a function from a position's length to that.
        """
        start, seconds = 0, 0.0
        for run, position in enumerate(positions):
            seconds += position_seconds(position.length) if callable(position_seconds) else position_seconds
            is_full = seconds >= _UNIT_SECONDS and run + 1 - start >= min(
                min_positions, _MAX_UNIT_POSITIONS // 4
            )
            if is_full or run + 1 in (start + _MAX_UNIT_POSITIONS, len(positions)):
                runs = range(start, run + 1)
                texts = " ".join(position.text for position in positions[start : run + 1])
                yield WorkUnit(function, (component, self.env, texts, self.seed, runs), seconds, (tag, runs))
                start, seconds = run + 1, 0.0
