"""Accumulates an agent's search statistics over the games of a match."""

from collections.abc import Iterator

import numpy as np

from framework.core.work_unit import Arrays
from framework.experiments.games.base import MetricValues
from framework.search.runners.match import MOVE_COLUMNS

_AVERAGED_STATISTICS = ("simulations", "nodes", "mean_depth", "max_depth", "agreement", "memory_bytes")
_STATISTIC_COLUMNS = [MOVE_COLUMNS.index(name) for name in _AVERAGED_STATISTICS]


class MoveStatistics:
    """Accumulates one agent's search statistics by move number."""

    def __init__(self, max_length: int) -> None:
        self.decision_counts = np.zeros(max_length + 1, np.int64)
        self.search_counts = np.zeros(max_length + 1, np.int64)
        """Counts only decisions with a depth. A decision read from the proof of a reused tree has none."""
        self.sums = np.zeros((max_length + 1, len(_STATISTIC_COLUMNS)))
        self.max_depth = 0
        self.seconds = 0.0

    def add_output(self, arrays: Arrays, side: int) -> None:
        is_side = arrays["moves"][:, MOVE_COLUMNS.index("side")] == side
        moves = arrays["moves"][is_side]
        self.seconds += float(arrays["seconds"][is_side].sum())
        move_numbers = moves[:, MOVE_COLUMNS.index("move_number")].astype(int)
        np.add.at(self.decision_counts, move_numbers, 1)
        np.add.at(self.search_counts, move_numbers, moves[:, MOVE_COLUMNS.index("max_depth")] > 0)
        np.add.at(self.sums, move_numbers, moves[:, _STATISTIC_COLUMNS])
        self.max_depth = int(moves[:, MOVE_COLUMNS.index("max_depth")].max(initial=self.max_depth))

    def get_total(self, name: str) -> float:
        return float(self.sums[:, _AVERAGED_STATISTICS.index(name)].sum())

    def get_counts(self, name: str) -> np.ndarray:
        return self.search_counts if name.endswith("depth") else self.decision_counts

    def get_mean(self, name: str) -> float:
        return self.get_total(name) / max(1, int(self.get_counts(name).sum()))

    def summarize_metrics(self) -> MetricValues:
        metrics: MetricValues = {"decisions": int(self.decision_counts.sum())}
        if self.get_total("nodes"):
            metrics["nodes_per_move"] = self.get_mean("nodes")
        if self.max_depth:
            metrics |= {"mean_depth": self.get_mean("mean_depth"), "max_depth": self.max_depth}
        if self.get_total("simulations"):
            metrics |= {f"{name}_per_move": self.get_mean(name) for name in ("simulations", "memory_bytes")}
            metrics |= {
                "total_simulations": int(self.get_total("simulations")),
                "agreement": self.get_mean("agreement"),
            }
        return metrics

    def summarize_timing(self) -> dict[str, float]:
        seconds, simulations = self.seconds, self.get_total("simulations")
        return {"seconds": seconds, "seconds_per_move": seconds / max(1, int(self.decision_counts.sum()))} | (
            {"simulations_per_second": simulations / seconds} if simulations else {}
        )

    def iterate_curve_points(self) -> Iterator[MetricValues]:
        for column, name in enumerate(_AVERAGED_STATISTICS):
            if not (self.get_total("simulations") or name.endswith("depth")):
                continue
            counts = self.get_counts(name)
            for move_number in np.flatnonzero(counts):
                mean = self.sums[move_number, column] / counts[move_number]
                yield {
                    "metric": f"{name}_by_move",
                    "step": move_number,
                    "mean": mean,
                    "n": counts[move_number],
                }
