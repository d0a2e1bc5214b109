"""Shortest-path bandits: the reward is the negated total cost of a path, and edge costs are not observed."""

import math
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from framework.bandits.environment_state import BEST_MEAN, EnvironmentState
from framework.bandits.environments.bandit import ActionKind, Bandit
from framework.bandits.environments.path_graph import PathFinder, PathGraph
from framework.bandits.environments.stationary import StandardDeviation
from framework.core.errors import ConfigError, format_suggestions
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random

PATHS = ActionKind("paths", "edge", is_listed=False, advice="Use a path_ agent.")
_RELATIVE_TOLERANCE = 1e-13
_WORST_REGRET_RUNS = 4


class PathEnvironmentState(EnvironmentState):
    """Pulls are counted by edge, and common random numbers are indexed by round."""

    path_finder: PathFinder

    @staticmethod
    def allocate_extra_fields(env: Any) -> dict[str, object]:
        return {"path_finder": PathFinder.from_graph(env.graph)}

    def collect_worst_regrets(self, recorded: np.ndarray, means: np.ndarray, horizon: int) -> np.ndarray:
        """Use only the first runs of the block, since the longest path is found by interpreted code."""
        compute_cost = self.path_finder.compute_distances
        max_gaps = [-compute_cost(-costs) - compute_cost(costs) for costs in means[:_WORST_REGRET_RUNS]]
        return horizon * np.array(max_gaps)

    def update_best_mean(self, lane: int) -> None:
        self.metrics[BEST_MEAN + lane] = -self.path_finder.compute_distances(self.means[lane])

    def count_pull(self, lane: int, arm: int, t: int) -> int:
        for position in range(self.path_finder.trace_path(arm)):
            self.pulls[lane, self.path_finder.edges[position]] += 1
        return t

    def get_mean(self, lane: int, arm: int) -> float:
        """A path that is shortest up to rounding, as 0.1 + 0.2 is against 0.3, counts as shortest."""
        mean = -self.path_finder.sum_path(self.means[lane], arm)
        best = to_scalar64(self.metrics[BEST_MEAN + lane])
        return best if best - mean <= _RELATIVE_TOLERANCE * abs(best) else mean


class PathBandit(Bandit):
    """An action is a path's index. `means` holds the mean cost of each edge, and `arm_count` counts edges.

    Costs that are not given are drawn for each run from a log-normal of mean 1 and sd `cost_sd`.
    """

    sd: StandardDeviation = 1.0
    """The standard deviation of the normal noise on a path's total cost."""
    cost_sd: Annotated[float, Interval(ge=0, le=1000)] = 1.0
    action_kind = PATHS
    state_class = PathEnvironmentState

    def validate(self) -> None:
        self.graph  # noqa: B018

    @cached_property
    def edges_and_costs(self) -> tuple[list[tuple[str, str]], np.ndarray]:
        """The edges, and their mean costs or an empty array."""
        raise NotImplementedError

    @cached_property
    def graph(self) -> PathGraph:
        raise NotImplementedError

    @cached_property
    def fixed_costs(self) -> np.ndarray:
        costs = self.edges_and_costs[1]
        return costs[self.graph.rows] if len(costs) else costs

    @property
    def arm_count(self) -> int:
        return len(self.graph.rows)

    @property
    def action_space(self) -> PathGraph:
        return self.graph

    @property
    def names(self) -> list[str]:
        return [" > ".join(self.edges_and_costs[0][row]) for row in self.graph.rows]

    @property
    def comparator(self) -> str:
        return "the cheapest path"

    def get_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"paths": self.graph.path_count, "edges": self.arm_count}
        if len(self.fixed_costs):
            facts["least_cost"] = PathFinder.from_graph(self.graph).compute_distances(self.fixed_costs)
        return facts

    def start(self, means: np.ndarray, rng: Random) -> None:
        variance = math.log1p(self.cost_sd * self.cost_sd)
        for edge in range(len(means)):
            drawn_cost = math.exp(math.sqrt(variance) * rng.normal() - 0.5 * variance)
            means[edge] = self.fixed_costs[edge] if len(self.fixed_costs) else drawn_cost

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        return mean + self.sd * rng.normal()


class BinomialBridge(PathBandit, name="binomial_bridge"):
    """The shortest path across a lattice of `stages` steps, half up and half down.

    Only the total cost is observed. The graph of Russo et al. (2018), A tutorial on Thompson sampling.
    Twenty stages have 184,756 paths.
    """

    stages: Annotated[int, Interval(ge=2, le=62)] = 20

    def validate(self) -> None:
        if self.stages % 2:
            raise ConfigError("stages", f"{self.stages} is odd, and a bridge has as many steps up as down.")

    @cached_property
    def edges_and_costs(self) -> tuple[list[tuple[str, str]], np.ndarray]:
        coordinates = range(self.stages // 2 + 1)
        steps = [
            ((up, down), (up + rise, down + 1 - rise))
            for up in coordinates
            for down in coordinates
            for rise in (0, 1)
        ]
        return [
            (f"{a},{b}", f"{c},{d}") for (a, b), (c, d) in steps if c in coordinates and d in coordinates
        ], np.zeros(0)

    @cached_property
    def graph(self) -> PathGraph:
        return PathGraph.from_edges(
            self.edges_and_costs[0], "0,0", f"{self.stages // 2},{self.stages // 2}", "stages"
        )


class EdgeList(PathBandit, name="edge_list"):
    """The shortest path through your own graph: a file at `path` with columns from, to and optionally cost.

    The column names source, target and weight are also accepted. Edges are directed, with no cycle.
    `source` defaults to the only node without incoming edges, and `target` to the only one without outgoing.
    """

    path: str
    cost: str | None = None
    """The column of mean costs, if it is not named cost or weight."""
    source: str | None = None
    target: str | None = None

    @cached_property
    def edges_and_costs(self) -> tuple[list[tuple[str, str]], np.ndarray]:
        from framework.tables.reader import read_table

        table = read_table(self.path, "path")
        ends = (
            ("source", "target")
            if table.has_column("source") and not table.has_column("from")
            else ("from", "to")
        )
        tails, heads = (table.text(end).tolist() for end in ends)
        column = self.cost or next((name for name in ("cost", "weight") if table.has_column(name)), None)
        if not column and (
            other_columns := set(table.columns) - {table.get_column_name(end) for end in ends}
        ):
            raise ConfigError(
                "cost",
                f"name the column of {self.path} that holds costs. {format_suggestions('cost', other_columns)}",
            )
        costs = table.numbers(column) if column else np.zeros(0)
        for row in np.flatnonzero(~(np.abs(costs) <= 1e50))[:1]:
            raise table.error(row, "a cost must be finite, with an absolute value of at most 1e50.")
        return list(zip(tails, heads, strict=True)), costs

    def get_input_data(self) -> object:
        return self.edges_and_costs

    @cached_property
    def graph(self) -> PathGraph:
        edges = self.edges_and_costs[0]
        tails, heads = {tail for tail, _ in edges}, {head for _, head in edges}
        source = self.resolve_endpoint("source", self.source, tails, tails - heads)
        return PathGraph.from_edges(
            edges, source, self.resolve_endpoint("target", self.target, heads, heads - tails), "path"
        )

    def get_notes(self, horizon: int) -> list[str]:
        edges = self.edges_and_costs[0]
        unused_rows = sorted(set(range(len(edges))) - set(self.graph.rows.tolist()))
        if not unused_rows:
            return []
        example = " > ".join(edges[unused_rows[0]])
        return [f"{len(unused_rows):,} of the edges lie on no path and are ignored, such as {example}."]

    def resolve_endpoint(self, key: str, node: str | None, candidates: set[str], defaults: set[str]) -> str:
        if node is None and len(defaults) != 1:
            raise ConfigError(
                key,
                f"cannot be inferred from {self.path}, so set it. {format_suggestions('', defaults or candidates)}",
            )
        if node is not None and node not in candidates:
            raise ConfigError(
                key, f"{node!r} cannot be the {key} of {self.path}. {format_suggestions(node, candidates)}"
            )
        return defaults.pop() if node is None else node
