"""NumPy baselines of the bandit agents, vectorised over runs, which is the fastest approach without a compiler.

They record what `framework.run` reports: each run's regret, reward and best-arm count, and the mean and variance of
the curves. In their favour, they break ties by an order drawn once per run, and write no files.
"""

import math
from functools import cache

import numpy as np
from scipy.special import betaincinv

from framework.bandits.agents import bayes_optimal
from framework.bandits.environments.path_graph import PathGraph


class BatchedAgent:
    """`pulls` and `totals` have a row per run. A subclass overrides `compute_indices` or `choose_arms`."""

    batch_elements = 20_000
    """Runs times arms in a batch: enough to amortise NumPy's call overhead, and few enough to fit in cache."""
    pulls_each_arm_first = True

    def __init__(self, runs: int, arms: int, horizon: int) -> None:
        self.runs, self.arms, self.horizon = runs, arms, horizon
        self.rng = np.random.default_rng(0)
        self.pulls, self.totals = np.zeros((2, runs, arms))
        self.offsets = np.arange(runs) * arms
        self.jitter = 1e-12 * self.rng.random((runs, arms))
        self.initialize_state()

    @classmethod
    def get_batch_size(cls, arms: int) -> int:
        return max(1, min(cls.batch_elements // arms, 4000))

    def initialize_state(self) -> None:
        pass

    def compute_indices(self, t: int) -> np.ndarray:
        raise NotImplementedError

    def choose_arms(self, t: int) -> np.ndarray:
        if self.pulls_each_arm_first and t < self.arms:
            return np.full(self.runs, t)
        return (self.compute_indices(t) + self.jitter).argmax(axis=1)

    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        self.pulls.ravel()[flat_indices] += 1
        self.totals.ravel()[flat_indices] += rewards

    def sample_rewards(self, means: np.ndarray) -> np.ndarray:
        return self.rng.random(self.runs) < means

    def play(self, means: np.ndarray) -> np.ndarray:
        """Return the mean and variance of the regret and of the best-arm count, at 100 checkpoints."""
        (regret, reward, best_arm_counts), best, curves = np.zeros((3, self.runs)), means.max(), []
        for t in range(self.horizon):
            arms = self.choose_arms(t)
            chosen = means[arms]
            rewards = self.sample_rewards(chosen)
            self.update_statistics(t, self.offsets + arms, rewards)
            regret += best - chosen
            reward += rewards
            best_arm_counts += chosen == best
            if (self.horizon - 1 - t) % max(1, self.horizon // 100) == 0:
                curves.append((regret.mean(), regret.var(), best_arm_counts.mean(), best_arm_counts.var()))
        return np.array(curves)


class Uniform(BatchedAgent):
    batch_elements = 4_000_000

    def choose_arms(self, t: int) -> np.ndarray:
        return self.rng.integers(self.arms, size=self.runs)


class Greedy(BatchedAgent):
    def compute_indices(self, t: int) -> np.ndarray:
        return self.totals / self.pulls


class GreedyBeta(BatchedAgent):
    pulls_each_arm_first = False

    def compute_indices(self, t: int) -> np.ndarray:
        return (self.totals + 1) / (self.pulls + 2)


class EpsilonGreedy(Greedy):
    def choose_arms(self, t: int) -> np.ndarray:
        arms = super().choose_arms(t)
        if t >= self.arms:
            exploring_runs = np.flatnonzero(self.rng.random(self.runs) < 0.1)
            arms[exploring_runs] = self.rng.integers(self.arms, size=len(exploring_runs))
        return arms


class ExploreThenCommit(Uniform):
    def choose_arms(self, t: int) -> np.ndarray:
        exploration_rounds = self.arms * math.ceil((self.horizon / self.arms) ** (2 / 3))
        if t == exploration_rounds:
            self.committed_arms = (self.totals + self.jitter).argmax(axis=1)
        return np.full(self.runs, t % self.arms) if t < exploration_rounds else self.committed_arms


class SequentialHalving(Uniform):
    def initialize_state(self) -> None:
        self.active_arms, self.phase_start = np.tile(np.arange(self.arms), (self.runs, 1)), 0

    def choose_arms(self, t: int) -> np.ndarray:
        count = self.active_arms.shape[1]
        if (
            count > 1
            and t - self.phase_start == self.horizon // (self.arms - 1).bit_length() // count * count
        ):
            order = np.argsort(-np.take_along_axis(self.totals + self.jitter, self.active_arms, 1), axis=1)
            self.active_arms, self.phase_start = (
                np.take_along_axis(self.active_arms, order[:, : (count + 1) // 2], 1),
                t,
            )
            self.totals[:] = 0
        return self.active_arms[:, (t - self.phase_start) % self.active_arms.shape[1]]


class UCB1(BatchedAgent):
    squared_c = 2.0

    def compute_indices(self, t: int) -> np.ndarray:
        return self.totals / self.pulls + np.sqrt(self.squared_c * math.log(t) / self.pulls)


class UCB(UCB1):
    squared_c = 0.5


class UCBTuned(BatchedAgent):
    def compute_indices(self, t: int) -> np.ndarray:
        means, width = self.totals / self.pulls, math.log(t) / self.pulls
        return means + np.sqrt(width * np.minimum(0.25, means * (1 - means) + np.sqrt(2 * width)))


class MOSS(BatchedAgent):
    def compute_indices(self, t: int) -> np.ndarray:
        bonus = np.log(np.maximum(1, self.horizon / self.arms / self.pulls))
        return self.totals / self.pulls + np.sqrt(bonus / self.pulls)


class KLUCB(BatchedAgent):
    batch_elements = 4000

    def compute_indices(self, t: int) -> np.ndarray:
        """Five steps of Newton's method from Pinsker's bound, in y = -ln(1 - q)."""
        means, level = np.clip(self.totals / self.pulls, 1e-9, 1 - 1e-9), math.log(t) / self.pulls
        target = level - means * np.log(means) - (1 - means) * np.log(1 - means)
        y = -np.log(np.maximum(1 - means - np.sqrt(level / 2), 1e-12))
        for _ in range(5):
            q = 1 - np.exp(-y)
            y -= ((1 - means) * y - means * np.log(q) - target) / (1 - means / q)
        return y


class BayesUCB(BatchedAgent):
    batch_elements, pulls_each_arm_first = 400, False

    def compute_indices(self, t: int) -> np.ndarray:
        return betaincinv(1 + self.totals, 1 + self.pulls - self.totals, t / (t + 1))


class Thompson(BatchedAgent):
    batch_elements, pulls_each_arm_first = 8000, False

    def compute_indices(self, t: int) -> np.ndarray:
        return self.rng.beta(1 + self.totals, 1 + self.pulls - self.totals)


class ThompsonNormal(BatchedAgent):
    pulls_each_arm_first = False

    def compute_indices(self, t: int) -> np.ndarray:
        weight = 1 + self.pulls
        return (self.totals + np.sqrt(weight) * self.rng.standard_normal(weight.shape)) / weight

    def sample_rewards(self, means: np.ndarray) -> np.ndarray:
        return means + self.rng.standard_normal(self.runs)


class ThompsonLogNormal(ThompsonNormal):
    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        super().update_statistics(t, flat_indices, np.log(rewards))

    def sample_rewards(self, means: np.ndarray) -> np.ndarray:
        return means * np.exp(self.rng.standard_normal(self.runs) - 0.5)


class SlidingWindowUCB(BatchedAgent):
    window = 500

    def initialize_state(self) -> None:
        self.recent: list[tuple[np.ndarray, np.ndarray]] = []

    def compute_indices(self, t: int) -> np.ndarray:
        pulls = np.maximum(self.pulls, 1e-9)
        return self.totals / pulls + np.sqrt(0.5 * math.log(min(t, self.window)) / pulls)

    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        super().update_statistics(t, flat_indices, rewards)
        self.recent.append((flat_indices, rewards))
        if t >= self.window:
            flat_indices, rewards = self.recent.pop(0)
            self.pulls.ravel()[flat_indices] -= 1
            self.totals.ravel()[flat_indices] -= rewards


class DiscountedUCB(BatchedAgent):
    discount = 0.998

    def compute_indices(self, t: int) -> np.ndarray:
        rounds = (1 - self.discount**t) / (1 - self.discount)
        return self.totals / self.pulls + np.sqrt(0.5 * math.log(rounds) / self.pulls)

    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        self.pulls *= self.discount
        self.totals *= self.discount
        super().update_statistics(t, flat_indices, rewards)


@cache
def compute_gittins_table(horizon: int, discount: float = 0.99, grid: int = 500) -> np.ndarray:
    """Return indices by pulls and successes, calibrated against `grid` constant rewards. The error is 0.001."""
    rates, depth = (np.arange(grid, dtype=np.float32)[:, None] + 0.5) / grid, horizon + 200
    gain = np.maximum(np.arange(1, depth + 2, dtype=np.float32) / (depth + 2) - rates, 0) / (1 - discount)
    table = np.zeros((depth, depth))
    for pulls in reversed(range(depth)):
        means = np.arange(1, pulls + 2, dtype=np.float32) / (pulls + 2)
        gain = np.maximum(means - rates + discount * (gain[:, :-1] + means * np.diff(gain)), 0)
        table[pulls, : pulls + 1] = np.count_nonzero(gain, axis=0) / grid
    return table


class Gittins(BatchedAgent):
    pulls_each_arm_first = False

    def initialize_state(self) -> None:
        self.table = compute_gittins_table(self.horizon)
        self.indices = np.full((self.runs, self.arms), self.table[0, 0])

    def compute_indices(self, t: int) -> np.ndarray:
        return self.indices

    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        super().update_statistics(t, flat_indices, rewards)
        pulls, totals = (
            self.pulls.ravel()[flat_indices].astype(int),
            self.totals.ravel()[flat_indices].astype(int),
        )
        self.indices.ravel()[flat_indices] = self.table[pulls, totals]


class BayesOptimal(BatchedAgent):
    """Supports two arms. It uses regretlab's table of optimal arms, indexed by the rank of the counts."""

    def initialize_state(self) -> None:
        self.table = bayes_optimal.solve_bellman((1.0,) * 4, self.horizon)[0] >> 1

    def choose_arms(self, t: int) -> np.ndarray:
        first, second, third = self.totals[:, 0], self.pulls[:, 0], self.pulls[:, 0] + self.totals[:, 1]
        rank = first + second * (second + 1) / 2 + third * (third + 1) * (third + 2) / 6 + math.comb(t + 3, 4)
        return self.table[rank.astype(int)]


class Exp3(BatchedAgent):
    def initialize_state(self) -> None:
        self.losses = np.zeros((self.runs, self.arms))

    def compute_weights(self, t: int) -> np.ndarray:
        return np.exp(-math.sqrt(2 * math.log(self.arms) / (self.horizon * self.arms)) * self.losses)

    def choose_arms(self, t: int) -> np.ndarray:
        self.last_weights = self.compute_weights(t)
        sums = self.last_weights.cumsum(axis=1)
        self.total = sums[:, -1]
        return (sums > (self.rng.random(self.runs) * self.total)[:, None]).argmax(axis=1)

    def update_statistics(self, t: int, flat_indices: np.ndarray, rewards: np.ndarray) -> None:
        self.losses.ravel()[flat_indices] += (
            (1 - rewards) * self.total / self.last_weights.ravel()[flat_indices]
        )


class TsallisINF(Exp3):
    batch_elements = 10_000

    def initialize_state(self) -> None:
        super().initialize_state()
        self.x = np.full((self.runs, 1), math.sqrt(self.arms))

    def compute_weights(self, t: int) -> np.ndarray:
        """Two steps of Newton's method from the last round's normaliser."""
        for _ in range(2):
            inverse = 1 / (self.losses + self.x)
            squares = inverse * inverse
            total, slope = squares.sum(axis=1), np.einsum("ij,ij->i", squares, inverse)
            self.x += (total / slope * (np.sqrt((t + 1) * total) - 1))[:, None]
        return (self.losses + self.x) ** -2


def play_paths(graph: PathGraph, runs: int, horizon: int, epsilon: float, is_thompson: bool) -> np.ndarray:
    """Return the mean path cost of each round, with a square-root Kalman filter for each run."""
    rng, edges, nodes, rows = (
        np.random.default_rng(0),
        len(graph.heads),
        len(graph.edge_offsets) - 1,
        np.arange(runs),
    )
    costs, mean = (
        rng.lognormal(-math.log(2) / 2, math.sqrt(math.log(2)), (runs, edges)),
        np.ones((runs, edges)),
    )
    covariance_root, mean_costs = np.tile(np.eye(edges), (runs, 1, 1)), np.empty(horizon)
    distance, next_edges = np.zeros((nodes, runs)), np.zeros((nodes, runs), int)
    for t in range(horizon):
        edge_costs = (
            mean + (rng.standard_normal((runs, 1, edges)) @ covariance_root)[:, 0]
            if is_thompson
            else mean.copy()
        )
        exploring_runs = np.flatnonzero(rng.random(runs) < epsilon)
        edge_costs[exploring_runs] = rng.random((len(exploring_runs), edges))
        for node in reversed(range(nodes - 1)):
            outgoing = slice(graph.edge_offsets[node], graph.edge_offsets[node + 1])
            path_costs = edge_costs.T[outgoing] + distance[graph.heads[outgoing]]
            distance[node], next_edges[node] = (
                path_costs.min(axis=0),
                outgoing.start + path_costs.argmin(axis=0),
            )
        used, current_nodes = np.zeros((runs, edges)), np.zeros(runs, int)
        while current_nodes[0] < nodes - 1:  # every path of a bridge has the same length
            used[rows, next_edges[current_nodes, rows]] = 1
            current_nodes = graph.heads[next_edges[current_nodes, rows]]
        cost, loading = (used * costs).sum(axis=1), covariance_root @ used[:, :, None]
        variance, gain = 1 + (loading**2).sum(axis=1), loading.transpose(0, 2, 1) @ covariance_root
        mean += (
            (cost + rng.standard_normal(runs) - (used * mean).sum(axis=1))[:, None] / variance * gain[:, 0]
        )
        covariance_root -= loading / (variance + np.sqrt(variance))[:, None] * gain
        mean_costs[t] = cost.mean()
    return mean_costs


BATCHED_AGENTS: dict[str, type[BatchedAgent]] = {
    "ucb1": UCB1,
    "thompson": Thompson,
    "uniform": Uniform,
    "greedy": Greedy,
    "greedy_beta": GreedyBeta,
    "epsilon_greedy": EpsilonGreedy,
    "explore_then_commit": ExploreThenCommit,
    "sequential_halving": SequentialHalving,
    "ucb": UCB,
    "ucb_tuned": UCBTuned,
    "moss": MOSS,
    "kl_ucb": KLUCB,
    "bayes_ucb": BayesUCB,
    "thompson_normal": ThompsonNormal,
    "thompson_lognormal": ThompsonLogNormal,
    "sliding_window_ucb": SlidingWindowUCB,
    "discounted_ucb": DiscountedUCB,
    "gittins": Gittins,
    "exp3": Exp3,
    "tsallis_inf": TsallisINF,
}
