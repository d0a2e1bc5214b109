"""Reward sequences that are fixed before play. Regret is to the best single arm in hindsight."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from framework.bandits.environments.bandit import MAX_ARMS, ArmCount, Bandit
from framework.bandits.reward_kinds import MAX_MAGNITUDE, classify_rewards
from framework.core.component import Count, Probability
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random
from framework.tables.reader import Table, format_names, read_table

_PHASE_GROWTH = 1.6
_ROUND_COLUMNS = ("round", "step", "time", "date", "day", "timestamp", "index", "id", "")


class RewardSequence(Bandit):
    """`move` writes the next round's rewards into `means`."""

    adversarial = True

    def start(self, means: np.ndarray, rng: Random) -> None:
        self.move(means, 0, rng)

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        return mean


class Adversary(RewardSequence, name="adversarial"):
    """Built-in reward sequences of 0s and 1s, designed to mislead agents that assume fixed means.

    `phases`: arm 0 always has a mean `gap` above the rest, but the means alternate between (gap, 0) and
    (1, 1 - gap) in phases that grow by 1.6 times; Zimmert and Seldin (2021), Tsallis-INF. Each run
    draws its own sequence.
    `late_leader`: the last arm alone pays for `period` rounds; then it pays in all but a fraction `gap`
    of rounds, and arm 0 pays always.
    `alternating`: one arm pays at a time, in round-robin order, for `period` rounds each.
    """

    pattern: Literal["phases", "late_leader", "alternating"] = "phases"
    arms: Annotated[ArmCount, Interval(ge=2)] = 2
    gap: Probability = 0.2
    period: Count = 100
    """Under `phases`, the length of the first phase."""
    rewards = "binary"

    @cached_property
    def phase_ends(self) -> np.ndarray:
        """Empty under the other patterns."""
        lengths = np.floor(self.period * _PHASE_GROWTH ** np.arange(100 if self.pattern == "phases" else 0))
        return np.cumsum(lengths)

    @cached_property
    def is_alternating(self) -> bool:
        return self.pattern == "alternating"

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool:
        if len(self.phase_ends):
            phase = 0
            while t >= self.phase_ends[phase]:
                phase += 1
            base_mean = (phase & 1) * (1.0 - self.gap)
            for arm in range(len(means)):
                means[arm] = select_branchless(rng.random() < base_mean + (arm == 0) * self.gap, 1.0, 0.0)
            return True
        for arm in range(len(means)):
            means[arm] = 0.0
        if self.is_alternating:
            means[t // self.period % len(means)] = 1.0
        elif t < self.period:
            means[-1] = 1.0
        else:
            late_round = t - self.period
            means[0], means[-1] = 1.0, 1.0 - (int((late_round + 1) * self.gap) - int(late_round * self.gap))
        return True


class RewardTable(RewardSequence, name="reward_table"):
    """Your own reward sequence: a CSV or Parquet file at `path`, with a row per round and a column per arm.

    `columns` names the arms. By default they are all columns except those named round, step, time, date, day,
    timestamp, index or id, or named t with increasing values.
    """

    path: str
    columns: list[str] | None = None

    def validate(self) -> None:
        if not 1 <= self.arm_count <= MAX_ARMS:
            raise ConfigError("columns", f"needs from 1 to {MAX_ARMS:,} arms, not {self.arm_count:,}.")

    @cached_property
    def contents(self) -> tuple[list[str], np.ndarray, list[str]]:
        """The names of the arms, their rewards by round, and the names of the other columns."""
        table = read_table(self.path, "path", self.columns or ())
        names = self.columns
        if names is None:
            names = [name for name in table.columns if not _is_round_column(table, name)]
        values = np.empty((len(table), len(names)))
        for arm, name in enumerate(names):
            try:
                values[:, arm] = table.numbers(name)
            except ConfigError as error:
                advice = "" if self.columns else " If it is not an arm, list the arms in env.columns."
                raise ConfigError(error.key, error.message + advice) from None
            if self.columns is None and len(table) > 2 and (np.diff(values[:, arm]) == 1).all():
                raise ConfigError(
                    "columns",
                    f"column {name!r} of {self.path} is a row counter. List the arms in env.columns.",
                )
        for row in np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE).all(axis=1))[:1]:
            raise table.error(
                row, f"a reward must be finite, with an absolute value of at most {MAX_MAGNITUDE:g}."
            )
        arm_columns = set(map(table.get_column_name, names))
        if len(arm_columns) < len(names):
            raise ConfigError("columns", "names a column twice.")
        return names, values, [name for name in table.columns if name not in arm_columns]

    @cached_property
    def table(self) -> np.ndarray:
        return self.contents[1]

    def get_input_data(self) -> object:
        return self.contents

    @property
    def arm_count(self) -> int:
        return len(self.names)

    @property
    def names(self) -> list[str]:
        return self.contents[0]

    @cached_property
    def rewards(self) -> RewardSupport:
        return classify_rewards(self.table)

    def check(self, horizon: int) -> None:
        if horizon > len(self.table):
            row_count = len(self.table)
            raise ConfigError(
                "path",
                f"{self.path} has {row_count:,} rounds, fewer than the horizon. Add horizon={row_count}.",
            )

    def get_notes(self, horizon: int) -> list[str]:
        row_count = len(self.table)
        column_note = f"The {self.arm_count:,} arms are the columns {format_names(self.names)}."
        if unused_names := self.contents[2]:
            column_note += f" Not used: {format_names(unused_names)}; see env.columns."
        row_note = f"Only the first {horizon:,} of {row_count:,} rows were played: see horizon."
        return [column_note, row_note] if horizon < row_count else [column_note]

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool:
        for arm in range(len(means)):
            means[arm] = self.table[t, arm]
        return True


def _is_round_column(table: Table, column_name: str) -> bool:
    """Also true of the unnamed column in which pandas saves its index."""
    if column_name.lower() == "t":  # this may also be the name of an arm
        return bool((np.diff(table.numbers(column_name)) > 0).all())
    return column_name.lower() in _ROUND_COLUMNS or column_name.lower().startswith("unnamed")
