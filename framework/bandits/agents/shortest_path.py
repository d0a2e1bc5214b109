"""Agents for shortest-path bandits. All use a linear Gaussian model of the edge costs."""

import math
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from framework.bandits.agent_state import AgentState
from framework.bandits.agents.thompson_normal import PositiveScale
from framework.bandits.environments.path_graph import PathFinder, PathGraph
from framework.bandits.environments.shortest_path import PATHS
from framework.core.component import Probability
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import BanditAgent
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, StreamKind, derive_key


class PathPosterior(AgentState):
    """The posterior of the edge costs. Its covariance is stored as R'R, which rounding cannot make indefinite."""

    path_finder: PathFinder
    mean: np.ndarray
    covariance_root: np.ndarray
    costs: np.ndarray
    """The edge costs that the last path was planned with."""
    loading: np.ndarray
    gain: np.ndarray
    rng: Random
    action_kind = PATHS
    supports_batching = False

    @staticmethod
    def allocate(
        agent: PathAgent, graph: PathGraph, horizon: int, lane_count: int, is_batched: bool
    ) -> PathPosterior:
        edge_count = len(graph.rows)
        return PathPosterior(
            notes=np.zeros((1, 1)),
            is_batched=False,
            path_finder=PathFinder.from_graph(graph),
            mean=np.zeros(edge_count),
            covariance_root=np.zeros((edge_count, edge_count)),
            costs=np.zeros(edge_count),
            loading=np.zeros(edge_count),
            gain=np.zeros(edge_count),
            rng=Random.from_key(0),
        )

    def start(self, agent: PathAgent, lane: int, run_key: int) -> None:
        self.rng.restart(derive_key(run_key, StreamKind.AGENT.value))
        for row in range(len(self.mean)):
            for edge in range(len(self.mean)):
                self.covariance_root[row, edge] = 0.0
            self.mean[row], self.covariance_root[row, row] = agent.prior_mean, agent.prior_sd

    def choose(self, agent: PathAgent, t: int, lane_count: int, arms: np.ndarray) -> None:
        for edge in range(len(self.mean)):
            self.costs[edge] = self.mean[edge]
        if agent.samples_posterior:
            for row in range(len(self.mean)):
                _add_multiple(self.costs, self.rng.normal(), self.covariance_root[row])
        if agent.is_exploring(self.rng):
            arms[0] = self.rng.integers(self.path_finder.graph.path_count)
        else:
            arms[0] = self.path_finder.find_shortest_path(self.costs, self.rng)

    def learn(self, agent: PathAgent, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Apply Potter's square-root form of the Kalman update."""
        arm, reward = to_scalar64(arms[0]), to_scalar64(rewards[0])
        innovation = -reward - self.path_finder.sum_path(self.mean, arm)
        length, variance = self.path_finder.trace_path(arm), agent.sd * agent.sd
        for edge in range(len(self.gain)):
            self.gain[edge] = 0.0
        for row in range(len(self.mean)):
            loading = 0.0
            for index in range(length):
                loading += to_scalar64(self.covariance_root[row, self.path_finder.edges[index]])
            self.loading[row] = loading
            variance += loading * loading
            _add_multiple(self.gain, loading, self.covariance_root[row])
        if not math.isfinite(innovation / variance):
            raise ComponentError("its posterior overflowed: set prior_sd and sd near the scale of the costs")
        _add_multiple(self.mean, innovation / variance, self.gain)
        shrinkage = 1.0 / (variance + agent.sd * math.sqrt(variance))
        for row in range(len(self.mean)):
            _add_multiple(self.covariance_root[row], -shrinkage * to_scalar64(self.loading[row]), self.gain)

    def recommend(self, agent: PathAgent, lane: int) -> int:
        return self.path_finder.find_shortest_path(self.mean, self.rng)


class PathAgent(BanditAgent):
    """Assumes independent mean edge costs from N(prior_mean, prior_sd^2), and N(0, sd^2) noise on a total."""

    prior_mean: Annotated[float, Interval(ge=-1e50, le=1e50)] = 1.0
    prior_sd: PositiveScale = 1.0
    sd: PositiveScale = 1.0
    samples_posterior: ClassVar[bool] = False
    """Whether it plans with a draw from the posterior instead of its mean."""
    state_class = PathPosterior

    def is_exploring(self, rng: Random) -> bool:
        return False

    def estimate_seconds(self, arms: int) -> float:
        return 2e-7 + 3e-10 * arms**2


class PathGreedy(PathAgent, name="path_greedy"):
    """The shortest path by the posterior means of the edges, which are exact for a linear normal model.

    Ties break at random. Russo et al. (2018), A tutorial on Thompson sampling, where each edge's cost
    is observed.
    """


class PathDithering(PathAgent, name="path_dithering"):
    """With probability `epsilon` a uniformly random path; otherwise as `path_greedy`."""

    epsilon: Probability = 0.1

    def is_exploring(self, rng: Random) -> bool:
        return rng.random() < self.epsilon


class PathThompson(PathAgent, name="path_thompson"):
    """The shortest path by one joint draw of all edges' costs from the posterior of `path_greedy`."""

    samples_posterior = True


def _add_multiple(out: np.ndarray, factor: float, vector: np.ndarray) -> None:
    if factor != 0.0:
        for index in range(len(out)):
            out[index] += factor * vector[index]
