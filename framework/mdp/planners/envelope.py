"""The sampled model that `look_ahead` builds: a graph of states, with a Bellman update."""

import math

import numpy as np

from framework.core.component import Struct
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import mix_bits

NO_INDEX = -1
NODE_COUNT, PAIR_COUNT, EDGE_COUNT, SAMPLE_COUNT, TRIAL_COUNT = range(5)
_NODE = np.dtype([("key", "i8"), ("value", "f8"), ("first_pair", "i8"), ("pairs", "i8"), ("trial", "i8")])
_PAIR = np.dtype([("action", "i8"), ("samples", "f8"), ("reward", "f8"), ("edge", "i8"), ("value", "f8")])
_EDGE = np.dtype([("node", "i8"), ("count", "f8"), ("next", "i8")])


class Envelope(Struct):
    """A sampled MDP. A node without pairs is on the fringe. A sample that ended the episode has no edge."""

    nodes: np.ndarray
    pairs: np.ndarray
    edges: np.ndarray
    hash_slots: np.ndarray
    """An open-addressing hash table from key to node index."""
    path: np.ndarray
    counters: np.ndarray

    @staticmethod
    def allocate(size: int) -> Envelope:
        tables = (np.empty(size, dtype) for dtype in (_NODE, _PAIR, _EDGE))
        hash_slots = np.full(2 << size.bit_length(), NO_INDEX, np.int32)
        return Envelope(*tables, hash_slots, np.empty(size, np.int64), np.zeros(5, np.int64))  # type: ignore[call-arg]

    def increment_counter(self, counter: int) -> int:
        """Increment `counter`, and return its previous value."""
        self.counters[counter] += 1
        return to_scalar64(self.counters[counter]) - 1

    def find_or_add_node(self, key: int) -> tuple[int, bool]:
        """Return the index of the node with `key`, and whether it was added."""
        index = mix_bits(key) & (len(self.hash_slots) - 1)
        while self.hash_slots[index] != NO_INDEX:
            if self.nodes[self.hash_slots[index]]["key"] == key:
                return to_scalar64(self.hash_slots[index]), False
            index = (index + 1) & (len(self.hash_slots) - 1)
        self.hash_slots[index] = node_index = self.increment_counter(NODE_COUNT)
        node = self.nodes[node_index]
        node["key"], node["value"], node["pairs"], node["trial"] = key, 0.0, 0, NO_INDEX
        return node_index, True

    def record_edge(self, pair: int, node: int) -> None:
        edge = to_scalar64(self.pairs[pair]["edge"])
        while edge != NO_INDEX and self.edges[edge]["node"] != node:
            edge = to_scalar64(self.edges[edge]["next"])
        if edge == NO_INDEX:
            edge = self.increment_counter(EDGE_COUNT)
            record = self.edges[edge]
            record["node"], record["count"], record["next"] = node, 0.0, self.pairs[pair]["edge"]
            self.pairs[pair]["edge"] = edge
        self.edges[edge]["count"] += 1.0

    def back_up_node(self, index: int, discount: float) -> int:
        """Apply a Bellman update to an expanded node, and return its first best pair."""
        node, best, best_pair = self.nodes[index], -math.inf, NO_INDEX
        for pair_index in range(node["first_pair"], node["first_pair"] + node["pairs"]):
            pair, value_sum = self.pairs[pair_index], 0.0
            edge = to_scalar64(pair["edge"])
            while edge != NO_INDEX:
                value_sum += self.edges[edge]["count"] * self.nodes[self.edges[edge]["node"]]["value"]
                edge = to_scalar64(self.edges[edge]["next"])
            pair["value"] = (pair["reward"] + discount * value_sum) / pair["samples"]
            if pair["value"] > best:
                best, best_pair = to_scalar64(pair["value"]), pair_index
        node["value"] = best
        return best_pair
