"""A directed acyclic graph whose paths from source to target are indexed, and never enumerated."""

import math
from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ConfigError
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random

MAX_EDGES = 2000
MAX_PATHS = 2**62


class PathGraph(Struct):
    """Nodes are in topological order, from the source at 0 to the target; edges are sorted by tail."""

    edge_offsets: np.ndarray
    """A node's edges are `edge_offsets[node]` to `edge_offsets[node + 1] - 1`."""
    heads: np.ndarray
    path_offsets: np.ndarray
    """By edge, the paths from its tail through preceding edges. A path's index is the sum over its edges."""
    rows: np.ndarray
    """Each edge's index in the list that the graph was built from."""
    path_count: int

    @staticmethod
    def from_edges(edges: Sequence[tuple[str, str]], source: str, target: str, key: str) -> PathGraph:
        """Drop the edges that lie on no path from `source` to `target`. Errors name the config key `key`."""
        reversed_edges = [(head, tail) for tail, head in edges]
        used_nodes = _find_reachable(edges, source) & _find_reachable(reversed_edges, target)
        if source == target or not used_nodes:
            raise ConfigError(key, f"no path leads from {source!r} to {target!r}.")
        outgoing: dict[str, list[int]] = defaultdict(list)
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for row, (tail, head) in enumerate(edges):
            if tail in used_nodes and head in used_nodes:
                outgoing[tail].append(row)
                sorter.add(head, tail)
        try:
            nodes = list(sorter.static_order())
        except CycleError as error:
            raise ConfigError(
                key, f"the graph must have no cycle, and has {' > '.join(error.args[1])}."
            ) from None
        path_counts, path_offsets = dict.fromkeys(nodes, 0) | {target: 1}, {}
        for node in reversed(nodes):
            for row in outgoing[node]:
                path_offsets[row] = path_counts[node]
                path_counts[node] += path_counts[edges[row][1]]
        if len(path_offsets) > MAX_EDGES or path_counts[source] > MAX_PATHS:
            raise ConfigError(key, f"a graph may have up to {MAX_EDGES:,} edges and 2^62 paths.")
        rows = [row for node in nodes for row in outgoing[node]]
        node_indices = {node: index for index, node in enumerate(nodes)}
        return PathGraph(
            edge_offsets=np.cumsum([0, *(len(outgoing[node]) for node in nodes)]),
            heads=np.array([node_indices[edges[row][1]] for row in rows]),
            path_offsets=np.array([path_offsets[row] for row in rows]),
            rows=np.array(rows),
            path_count=path_counts[source],
        )


class PathFinder(Struct):
    """A graph with the buffers for finding and tracing its paths."""

    graph: PathGraph
    edges: np.ndarray
    """The edges of the path that was traced last."""
    distances: np.ndarray
    shortest_counts: np.ndarray
    """By node, the number of shortest paths to the target."""

    @staticmethod
    def from_graph(graph: PathGraph) -> PathFinder:
        size = len(graph.edge_offsets) - 1
        return PathFinder(graph, np.zeros(size, np.int64), np.zeros(size), np.zeros(size, np.int64))

    def trace_path(self, path: int) -> int:
        """Write the edges of the path with index `path` into `edges`, and return their count."""
        graph, node, length = self.graph, 0, 0
        while node < len(self.shortest_counts) - 1:
            edge = to_scalar64(graph.edge_offsets[node + 1]) - 1
            while graph.path_offsets[edge] > path:
                edge -= 1
            self.edges[length] = edge
            path -= to_scalar64(graph.path_offsets[edge])
            node, length = to_scalar64(graph.heads[edge]), length + 1
        return length

    def sum_path(self, values: np.ndarray, path: int) -> float:
        """Sum `values` over the edges of `path` from its end, which rounds as `compute_distances` does."""
        total = 0.0
        for position in range(self.trace_path(path) - 1, -1, -1):
            total = to_scalar64(values[self.edges[position]]) + total
        return total

    def compute_distances(self, costs: np.ndarray) -> float:
        """Fill `distances` and `shortest_counts`, and return the minimum path cost. Costs may be negative."""
        graph, target = self.graph, len(self.shortest_counts) - 1
        self.distances[target], self.shortest_counts[target] = 0.0, 1
        for node in range(target - 1, -1, -1):
            min_distance, count = math.inf, 0
            for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
                candidate = costs[edge] + self.distances[graph.heads[edge]]
                if candidate < min_distance:
                    min_distance, count = candidate, 0
                if candidate == min_distance:
                    count += to_scalar64(self.shortest_counts[graph.heads[edge]])
            self.distances[node], self.shortest_counts[node] = min_distance, count
        return to_scalar64(self.distances[0])

    def find_shortest_path(self, costs: np.ndarray, rng: Random) -> int:
        """Return the index of a shortest path, uniformly among ties. Costs must be finite."""
        self.compute_distances(costs)
        graph, node, path, rank = self.graph, 0, 0, rng.integers(to_scalar64(self.shortest_counts[0]))
        while node < len(self.shortest_counts) - 1:
            for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
                head = to_scalar64(graph.heads[edge])
                if costs[edge] + self.distances[head] == self.distances[node]:
                    if rank < self.shortest_counts[head]:
                        break
                    rank -= to_scalar64(self.shortest_counts[head])
            path, node = path + to_scalar64(graph.path_offsets[edge]), head
        return path


def _find_reachable(edges: Sequence[tuple[str, str]], start: str) -> set[str]:
    successors = defaultdict(list)
    for tail, head in edges:
        successors[tail].append(head)
    reachable, frontier = {start}, [start]
    while frontier:
        new_nodes = set(successors[frontier.pop()]) - reachable
        reachable |= new_nodes
        frontier += new_nodes
    return reachable
