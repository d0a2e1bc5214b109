"""Grid worlds defined by text maps."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np

from framework.core.component import Probability
from framework.core.errors import ConfigError
from framework.mdp.environment import Label, MapLayout, TabularMDP
from framework.mdp.model.sparse_model import (
    SparseModel,
    broadcast_transitions,
    build_model,
    check_transition_count,
)

_CELL_SYMBOLS = ".F#SGHC"
_ROW_STEPS, _COLUMN_STEPS = np.array([-1, 0, 1, 0]), np.array([0, 1, 0, -1])


def _parse_map(lines: list[str], key: str, location: str) -> np.ndarray:
    """Parse rows whose cells are adjacent, or all delimited as in a CSV file. A blank is never a cell."""
    rows: dict[int, list[str]] = {}
    for line_number, line in enumerate(lines, 1):
        tokens = re.split(r" *[,;|\t] *| ", line.replace('"', "").strip().rstrip(",;|\t "))
        if len(tokens) > 1 and set(map(len, tokens)) != {1}:
            raise ConfigError(
                key, f"{location} {line_number}: {line.strip()!r:.60} has gaps. Use '.' for a floor cell."
            )
        if unknown := set("".join(tokens).upper()) - set(_CELL_SYMBOLS):
            raise ConfigError(
                key,
                f"{location} {line_number}: {min(unknown)!r} is not a cell symbol. Allowed: {' '.join(_CELL_SYMBOLS)}",
            )
        if any(tokens):
            rows[line_number] = list("".join(tokens).upper().replace("F", "."))
    if not any("S" in row for row in rows.values()):
        raise ConfigError(key, "the map has no start: mark a cell with S.")
    width = len(rows[min(rows)])
    for line_number, row in rows.items():
        if len(row) != width:
            raise ConfigError(
                key, f"{location} {line_number}: the row has {len(row)} cells, and the first has {width}."
            )
    return np.array(list(rows.values()))


class GridWorld(TabularMDP, name="grid"):
    """A text map of . or F floor, # wall, S start, G goal, H hole and C cliff, with rows separated by /.

    A move slips to each side with probability `slip` / 2, and a wall or the edge blocks it. Its reward is
    that of the destination cell. Goals and holes are terminal; a cliff returns the agent to the first start.
    `path` is a file that holds the map, with one row per line.
    """

    map: str = "...G/.#.H/S..."
    path: str | None = None
    slip: Probability = 0.2
    step_reward: float = -0.04
    goal_reward: float = 1.0
    hole_reward: float = -1.0
    cliff_reward: float = -100.0

    def validate(self) -> None:
        check_transition_count(12 * self.cells.size, "path" if self.path else "map")

    @cached_property
    def cells(self) -> np.ndarray:
        if self.path is None:
            return _parse_map(re.split("[/\n]", self.map), "map", "row")
        try:
            lines = Path(self.path).expanduser().read_text("utf-8-sig").splitlines()
        except OSError as error:
            raise ConfigError("path", f"cannot read {self.path}: {error.strerror or error}.") from None
        except UnicodeError:
            raise ConfigError(
                "path", f"{self.path} is not UTF-8 text. Save it with UTF-8 encoding."
            ) from None
        return _parse_map(lines, "path", f"{self.path}, line")

    @property
    def label(self) -> str:
        return Path(self.path).name if self.path else super().label

    def get_input_data(self) -> object:
        return self.cells

    def build_model(self) -> SparseModel:
        (height, width), cell = self.cells.shape, self.cells.ravel()
        state, action = np.arange(len(cell))[:, None, None], np.arange(4)[:, None]
        heading = (action + np.array([0, -1, 1])) % 4
        row = np.clip(state // width + _ROW_STEPS[heading], 0, height - 1)
        destination = row * width + np.clip(state % width + _COLUMN_STEPS[heading], 0, width - 1)
        destination = np.where((cell == "#")[destination], state, destination)
        special_rewards = self.goal_reward, self.hole_reward, self.cliff_reward
        cell_reward = np.select([cell == symbol for symbol in "GHC"], special_rewards, self.step_reward)
        start = cell == "S"
        rows = broadcast_transitions(
            state,
            action,
            np.where((cell == "C")[destination], start.argmax(), destination),
            [1 - self.slip, self.slip / 2, self.slip / 2],
            cell_reward[destination],
            where=(start | (cell == "."))[state],
        )
        return build_model(rows, start / start.sum())

    def describe_state(self, state: int) -> tuple[int, int]:
        """Return (row, column), counted from the top left."""
        return divmod(state, self.cells.shape[1])

    def get_action_names(self) -> list[Label]:
        return ["up", "right", "down", "left"]

    def get_layout(self) -> MapLayout:
        states = np.arange(self.cells.size).reshape(self.cells.shape)
        return MapLayout(np.where(np.isin(self.cells, ["#", "C"]), -1, states), list("↑→↓←"))


class Cliff(GridWorld, name="cliff"):
    """Cliff walking: the shortest path runs along a cliff. A step costs 1, and a fall 100.

    Sutton and Barto (2018), Reinforcement learning, example 6.6.
    """

    map: str = "............/............/............/SCCCCCCCCCCG"
    slip: Probability = 0.0
    step_reward: float = -1.0
    goal_reward: float = -1.0
