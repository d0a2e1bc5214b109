"""Estimates a run's expected episode return, for an MDP that has no table to evaluate a policy on.

The steps of a run are split into windows, one for each point of its curve. A window's estimate is the mean
return of the episodes that lie within it. If there is none, it is the return of the next episode to start,
which is played to its end even past the horizon.

Discarding an unfinished episode favours short episodes, and always completing it favours long ones. This
rule has neither bias: for a fixed policy the episodes that fit a window are exchangeable, so their mean has
the expectation of the first, and the first is counted whatever its length.
"""

import math

import numpy as np

from framework.core.component import Struct
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.moments import get_checkpoint_steps
from framework.core.numerics.random import Random, StreamKind, derive_stream_key

_WINDOW = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("episode_count", "i8"),
        ("truncation_count", "i8"),
        ("return_sum", "f8"),
        ("tail_return", "f8"),
    ]
)
_NEXT_WINDOW, _EPISODE_START = range(2)
TAIL_WEIGHT = 1e-3
"""The discount weight down to which a tail is simulated in full. Below it, the tail ends at random."""
MAX_TAIL_STEPS = 10**6
_MIN_TAIL_BUDGET = 4000
_TAIL_BUDGET_FACTOR = 4


def estimate_tail_steps(discount: float, episode_steps: int) -> float:
    """Return an upper bound on the mean length of a tail, the continuation of a truncated episode."""
    if discount == 1:
        return math.inf
    full_steps = math.log(TAIL_WEIGHT) / math.log(discount) if discount else 0.0
    return max(0.0, full_steps - episode_steps) + 1 / (1 - discount)


class ReturnRecorder(Struct):
    """Assigns the episodes of one run to its windows."""

    windows: np.ndarray
    counters: np.ndarray
    tail_period: int
    """One window in `tail_period` simulates a tail, which the others reuse; 0 disables tails."""
    tail_rng: Random
    """A separate stream for tails, so that they do not affect the rest of the run."""

    @staticmethod
    def from_horizon(horizon: int, tail_steps: float = 0.0, tail_weight: float = 1.0) -> ReturnRecorder:
        """`tail_steps` is the length of a tail, or 0 for none, and `tail_weight` the discount at its start.

        Tails get a budget in proportion to their weight, of at most `horizon` steps.
        """
        ends = get_checkpoint_steps(horizon)
        windows = np.zeros(len(ends), _WINDOW)
        windows["start"][1:], windows["end"] = ends[:-1], ends
        budget = min(horizon, max(_MIN_TAIL_BUDGET, _TAIL_BUDGET_FACTOR * tail_weight * horizon))
        tail_period = math.ceil(tail_steps * len(ends) / budget)
        return ReturnRecorder(windows, np.zeros(2, np.int64), tail_period, Random.from_key(0))

    def start_run(self, seed: int, run: int) -> None:
        self.counters[:] = 0
        self.tail_rng.restart(derive_stream_key(seed, run, StreamKind.RESAMPLING))

    def is_complete(self) -> bool:
        """Whether every window has an episode, and the horizon has been reached."""
        last = len(self.windows) - 1
        return (
            self.counters[_NEXT_WINDOW] > last and self.counters[_EPISODE_START] >= self.windows[last]["end"]
        )

    def is_first_episode_of(self, index: int) -> bool:
        """Whether the current episode is the first of window `index`, which has none yet."""
        return index < len(self.windows) and self.windows[index]["start"] <= self.counters[_EPISODE_START]

    def needs_tail(self) -> bool:
        """Whether the current episode is to be continued if it is truncated."""
        if self.tail_period == 0:
            return False
        next_window = to_scalar64(self.counters[_NEXT_WINDOW])
        return self.is_first_episode_of(next_window + (-next_window) % self.tail_period)

    def record_episode(self, steps: int, episode_return: float, truncated: bool, tail_return: float) -> None:
        index = to_scalar64(self.counters[_NEXT_WINDOW])
        end = to_scalar64(self.counters[_EPISODE_START]) + steps
        if not self.is_first_episode_of(index) and end <= self.windows[index - 1]["end"]:
            window = self.windows[index - 1]
            window["episode_count"] += 1
            window["truncation_count"] += int(truncated)
            window["return_sum"] += episode_return
        while self.is_first_episode_of(index):
            window = self.windows[index]
            window["episode_count"], window["truncation_count"] = 1, int(truncated)
            window["return_sum"], window["tail_return"] = episode_return, tail_return
            index += 1
        self.counters[_NEXT_WINDOW], self.counters[_EPISODE_START] = index, end

    def compute_curves(self) -> dict[str, np.ndarray]:
        """Return each metric by window, for a complete run."""
        windows, indices = self.windows, np.arange(len(self.windows))
        tail_returns = windows["tail_return"][indices - indices % max(1, self.tail_period)]
        return {
            "episode_return": windows["return_sum"] / windows["episode_count"] + tail_returns,
            "truncation_rate": windows["truncation_count"] / windows["episode_count"],
        }

    def average_windows(self, curves: np.ndarray) -> np.ndarray:
        """Return the mean of each row, with windows weighted by length. It is exact for a constant row."""
        weights = (self.windows["end"] - self.windows["start"]) / self.windows["end"][-1]
        return curves[:, 0] + ((curves - curves[:, :1]) * weights).sum(axis=1)
