"""Transpositions: nodes of the same position share their children."""

import dataclasses

import numpy as np

from framework.core.numerics.bits import assume_non_negative, multiply_high, to_scalar64
from framework.core.numerics.random import mix_bits
from framework.games.game import Game, State
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.extensions.weighted_backup import compute_weighted_increment
from framework.search.mcts.node import Node, PathEntry, convert_perspective
from framework.search.mcts.tree import Tree
from framework.search.proofs import UNPROVED

_POSITION_DTYPE = np.dtype(
    [
        ("key", "i8"),
        ("total", "f8"),  # for player 0, like `proof`
        ("visits", "u4"),
        ("link", "u4"),  # the previous position in the same bucket
        ("proof", "f4"),
        ("first_child", "u4"),
        ("child_count", "u2"),
        ("tried_count", "u2"),
        ("next_child", "u2"),
    ],
    align=True,
)
_NONE = 0


class Transpositions(SearchExtension):
    """Nodes of one position share their children, their mean and their proof. Each counts its own visits.

    UCT2 of Childs, Brodeur and Kocsis (2008), Transpositions and move groups in Monte Carlo tree search,
    except that a node adopts the shared mean only when it is visited. The hash table never evicts an entry.
    """

    power: float
    """The exponent of `WeightedBackup`, which is applied here because it must act on the shared mean."""
    is_weighted: bool
    has_proofs: bool
    shares_mean: bool
    """False if the backup overrides `update`, which must receive each simulation's own value."""
    buckets: np.ndarray
    """The index of the newest position in each bucket. The final element is the number of positions."""
    positions: np.ndarray
    node_fields = (("position", "u4"),)

    @staticmethod
    def allocate(simulations: int, power: float, has_proofs: bool, shares_mean: bool) -> Transpositions:
        buckets = np.zeros(min(simulations, 2**26) + 1, np.uint32)
        return Transpositions(
            power, power > 0, has_proofs, shares_mean, buckets, np.empty(1, _POSITION_DTYPE)
        )

    def clear(self) -> None:
        self.buckets[:] = _NONE

    def copy_with_capacity(self, capacity: int) -> SearchExtension:
        positions, count = np.empty(capacity + 1, _POSITION_DTYPE), to_scalar64(self.buckets[-1]) + 1
        positions[:count] = self.positions[:count]
        return dataclasses.replace(self, positions=positions)

    def get_table_bytes(self) -> int:
        return int(self.buckets[-1]) * (_POSITION_DTYPE.itemsize + self.buckets.itemsize)

    def get_bucket(self, key: int) -> int:
        return assume_non_negative(multiply_high(mix_bits(key), len(self.buckets) - 1))

    def initialize_node(self, node: Node) -> None:
        node["position"] = _NONE

    def on_node_enter(self, game: Game, state: State, node: Node, is_leaf: bool) -> bool:
        index = to_scalar64(node["position"])
        if index == _NONE:
            key = game.key(state)
            index = to_scalar64(self.buckets[self.get_bucket(key)])
            while index != _NONE and self.positions[index]["key"] != key:
                index = to_scalar64(self.positions[index]["link"])
            if index == _NONE:
                return is_leaf
            node["position"] = index
        shared = self.positions[index]
        _copy_child_fields(shared, node)
        return is_leaf or shared["proof"] != UNPROVED  # a simulation still adds at most one node

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        self.buckets[-1] += 1
        index, key, node = to_scalar64(self.buckets[-1]), game.key(state), tree.nodes[parent]
        shared, bucket = self.positions[index], self.get_bucket(key)
        shared["key"], shared["link"], shared["proof"] = key, self.buckets[bucket], UNPROVED
        shared["visits"] = 0
        self.buckets[bucket] = node["position"] = index

    def solve_leaf(self, game: Game, state: State, tree: Tree, depth: int, proof: float) -> float:
        index = to_scalar64(tree.nodes[tree.path[depth]["node"]]["position"])
        return proof if index == _NONE else to_scalar64(self.positions[index]["proof"])

    def adjust_value(self, node: Node, entry: PathEntry, value: float) -> float:
        """Update the shared mean, and return the increment that makes the node's mean equal to it."""
        visits, total = to_scalar64(node["visits"]), to_scalar64(node["total"])
        if node["position"] == _NONE:
            return value
        shared = self.positions[node["position"]]
        if shared["visits"] == 0:  # start from the statistics of the node that was expanded
            shared["visits"] = visits
            shared["total"] = visits * convert_perspective(total / max(visits, 1), entry)
        if not self.shares_mean:
            shared["visits"] += 1
            return value
        value = convert_perspective(value, entry)
        if self.is_weighted:
            value = compute_weighted_increment(
                value, to_scalar64(shared["total"]), to_scalar64(shared["visits"]), self.power
            )
        shared["total"] += value
        shared["visits"] += 1
        shared_mean = to_scalar64(shared["total"]) / to_scalar64(shared["visits"])
        return (visits + 1) * convert_perspective(shared_mean, entry) - total

    def get_parent_visits(self, node: Node, visits: int) -> int:
        if node["position"] == _NONE:
            return visits
        return to_scalar64(self.positions[node["position"]]["visits"])

    def on_node_exit(self, node: Node, entry: PathEntry) -> None:
        if node["position"] != _NONE:
            shared = self.positions[node["position"]]
            _copy_child_fields(node, shared)
            if self.has_proofs:  # noqa: SIM102  (a separate branch, which the compiler removes)
                if node["proof"] != UNPROVED:
                    shared["proof"] = convert_perspective(to_scalar64(node["proof"]), entry)


def _copy_child_fields(source: np.void, target: np.void) -> None:
    target["first_child"], target["child_count"] = source["first_child"], source["child_count"]
    target["tried_count"], target["next_child"] = source["tried_count"], source["next_child"]
