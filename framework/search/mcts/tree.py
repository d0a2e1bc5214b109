"""A search tree as one array of nodes, in which the children of a node are contiguous."""

import dataclasses
import math

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import Step
from framework.core.numerics.bits import MAX_STACK_ELEMENTS, assume_non_negative, to_scalar64
from framework.games.game import Game
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.node import PATH_DTYPE, Node

ROOT = 0
RESERVED, VISITED = 0, 1
"""The indices into `Tree.counts`."""
_CACHE_BYTES = 2**22
MAX_SIMULATIONS = 2**31 - 1
MAX_NODES = 2**32 - 1
MAX_CHILDREN = 2**16 - 1

_LOG_TABLE_SIZE = 4096
_LOG_TABLE = np.array([0.0, *map(math.log, range(1, _LOG_TABLE_SIZE))])
_SQRT_LOG_TABLE = np.sqrt(_LOG_TABLE)


class Tree(Struct):
    """The nodes of one search, and the working memory of its current simulation."""

    nodes: np.ndarray
    counts: np.ndarray
    """The number of reserved slots of `nodes`, and the number of those that have been visited."""
    path: np.ndarray
    """The nodes of the current simulation, indexed by depth."""
    depth_counts: np.ndarray
    """The number of simulations that left the tree at each depth."""
    moves: np.ndarray
    """The action buffer that the game's methods take as scratch space."""
    extensions: SearchExtension
    log_table: np.ndarray = dataclasses.field(default_factory=lambda: _LOG_TABLE)
    sqrt_log_table: np.ndarray = dataclasses.field(default_factory=lambda: _SQRT_LOG_TABLE)
    prefetch_cursors: np.ndarray = dataclasses.field(
        default_factory=lambda: np.zeros(MAX_STACK_ELEMENTS, np.int64)
    )

    @staticmethod
    def allocate(
        game: Game, node_dtype: np.dtype, capacity: int, extensions: SearchExtension | None = None
    ) -> Tree:
        """Pages that are never written use no physical memory, so `capacity` can be an overestimate."""
        return Tree(
            nodes=np.empty(capacity, node_dtype),
            counts=np.zeros(2, np.int64),
            path=np.zeros(game.max_length + 1, PATH_DTYPE),
            depth_counts=np.zeros(game.max_length + 1, np.int64),
            moves=game.allocate_action_buffer(),
            extensions=(extensions or SearchExtension()).copy_with_capacity(capacity),
        )

    def copy_with_capacity(self, capacity: int) -> Tree:
        nodes = np.empty(capacity, self.nodes.dtype)
        nodes[: self.counts[RESERVED]] = self.nodes[: self.counts[RESERVED]]
        return dataclasses.replace(self, nodes=nodes, extensions=self.extensions.copy_with_capacity(capacity))

    def clear(self) -> None:
        self.counts[:] = 0
        self.depth_counts[:] = 0
        self.extensions.clear()

    def reroot(self, actions: list[int]) -> bool:
        """Make the node after `actions` the root, and return whether it exists and has visited children.

        The nodes that become unreachable are not freed.
        """
        index = ROOT
        for action in actions:
            children = self.get_tried_children(index)
            [offsets] = np.nonzero(self.nodes[children.start : children.stop]["action"] == action)
            if not len(offsets):
                return False
            index = children[offsets[0]]
        self.nodes[ROOT] = self.nodes[index]
        self.depth_counts[:] = 0
        self.counts[VISITED] = 1
        return bool(self.nodes[ROOT]["tried_count"])

    def get_memory_bytes(self) -> int:
        return int(self.counts[RESERVED]) * self.nodes.itemsize + self.extensions.get_table_bytes()

    def is_empty(self) -> bool:
        return self.counts[RESERVED] == 0

    def exceeds_cache(self) -> bool:
        return self.counts[RESERVED] * self.nodes.itemsize > _CACHE_BYTES

    def has_capacity(self, slot_count: int) -> bool:
        return self.counts[RESERVED] + slot_count < len(self.nodes)

    def reserve(self, slot_count: int) -> int:
        """Reserve contiguous slots for `slot_count` siblings, and return the index of the first."""
        start = to_scalar64(self.counts[RESERVED])
        if slot_count > MAX_CHILDREN or not self.has_capacity(slot_count):
            raise ComponentError("a node has more children than the tree has capacity for")
        self.counts[RESERVED] = start + slot_count
        return start

    def reset_node(self, index: int) -> Node:
        """Make a reserved slot an unvisited leaf, and return it. Its `action` is kept."""
        self.counts[VISITED] += 1
        node = self.nodes[index]
        node["total"] = 0.0
        node["mean"] = node["inverse_root"] = math.nan
        node["visits"] = 0
        node["first_child"] = 0
        node["child_count"] = 0
        node["tried_count"] = 0
        node["next_child"] = 0
        return node

    def swap_nodes(self, index: int, other_index: int) -> None:
        """Exchange two nodes through the one slot that `has_capacity` keeps free."""
        temporary = assume_non_negative(self.counts[RESERVED])
        self.nodes[temporary] = self.nodes[index]
        self.nodes[index] = self.nodes[other_index]
        self.nodes[other_index] = self.nodes[temporary]

    def get_tried_children(self, index: int) -> range:
        node = self.nodes[index]
        start = to_scalar64(node["first_child"])
        return range(start, start + to_scalar64(node["tried_count"]))

    def get_children(self, index: int) -> range:
        node = self.nodes[index]
        start = to_scalar64(node["first_child"])
        return range(start, start + to_scalar64(node["child_count"]))


def create_step(tree: Tree, visits: int, child_count: int) -> Step:
    """Return the `Step` that a selection rule sees at a node with `visits` visits."""
    if visits < _LOG_TABLE_SIZE:
        log_t, root_log_t = to_scalar64(tree.log_table[visits]), to_scalar64(tree.sqrt_log_table[visits])
    else:
        log_t = math.log(visits)
        root_log_t = math.sqrt(log_t)
    return Step(float(visits), log_t, root_log_t, child_count, math.nan)
