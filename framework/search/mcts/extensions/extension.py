"""The base class of search extensions: hooks that the loop calls at fixed points."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from framework.core.component import Struct, constant
from framework.core.index_policies.rule import Step
from framework.games.game import Game, State
from framework.search.mcts.node import Node, NodeFields, PathEntry

if TYPE_CHECKING:
    from framework.search.mcts.tree import Tree


class SearchExtension(Struct):
    """The default hooks compile to nothing. An instance belongs to one tree, and holds its own tables."""

    node_fields: ClassVar[NodeFields] = ()
    has_bonus: ClassVar[bool] = False
    """Whether it overrides `compute_bonus`. Untried moves are then expanded in descending order of bonus."""
    has_urgency: ClassVar[bool] = False
    """Whether it overrides `get_urgency`, so that a tried move can be selected while others are untried."""
    records_moves: ClassVar[bool] = False
    """Whether rollouts must call `on_rollout_move`."""

    def clear(self) -> None:
        """Reset the tables for a new tree."""

    def copy_with_capacity(self, capacity: int) -> SearchExtension:
        """Return the extension with its tables sized for a tree of `capacity` nodes."""
        return self

    def get_table_bytes(self) -> int:
        return 0

    # Selection and expansion

    def initialize_node(self, node: Node) -> None:
        """Initialize the `node_fields` of a new node."""

    def on_node_enter(self, game: Game, state: State, node: Node, is_leaf: bool) -> bool:
        """Called at each node of the descent. Returns whether the descent ends, as it must if `is_leaf`."""
        return is_leaf

    def filter_actions(self, game: Game, state: State, tree: Tree, parent: int, count: int) -> int:
        """Edit the `count` actions in `tree.moves` that become children of `parent`, and return their count."""
        return count

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        """Called once `parent` has its untried children."""

    # Simulation

    def solve_leaf(self, game: Game, state: State, tree: Tree, depth: int, proof: float) -> float:
        """Return player 0's exact value or `UNPROVED`. `proof` is the result of the preceding extension."""
        return proof

    def on_rollout_move(self, game: Game, state: State, action: int) -> None:
        """Called before the rollout plays `action` in `state`."""

    def on_simulation_end(self, tree: Tree, depth: int, value: float) -> None:
        """Called with player 0's `value` before it is backed up."""

    # Backup, which includes the selection for each node's next visit

    def adjust_value(self, node: Node, entry: PathEntry, value: float) -> float:
        """Return the amount to add to the node's `total` instead of `value`."""
        return value

    def get_parent_visits(self, node: Node, visits: int) -> int:
        """Return the visit count t that the selection rule sees at `node`."""
        return visits

    def compute_bonus(self, child: Node, visits: float, mean: float, step: Step) -> float:
        """Return the term that is added to the selection rule's index."""
        return 0.0

    def get_urgency(self) -> float:
        """Return the index of an untried move, without its bonus."""
        return math.inf

    def on_node_exit(self, node: Node, entry: PathEntry) -> None:
        """Called at each node of the path after its update."""


class ExtensionPair(SearchExtension):
    """Calls each hook on `first` and then on `second`."""

    first: SearchExtension
    second: SearchExtension

    @constant
    def has_bonus(self) -> bool:
        return self.first.has_bonus or self.second.has_bonus

    @constant
    def has_urgency(self) -> bool:
        return self.first.has_urgency or self.second.has_urgency

    @constant
    def records_moves(self) -> bool:
        return self.first.records_moves or self.second.records_moves

    @property
    def node_fields(self) -> NodeFields:  # type: ignore[override]
        return self.first.node_fields + self.second.node_fields

    def clear(self) -> None:
        self.first.clear()
        self.second.clear()

    def copy_with_capacity(self, capacity: int) -> SearchExtension:
        return ExtensionPair(
            self.first.copy_with_capacity(capacity), self.second.copy_with_capacity(capacity)
        )

    def get_table_bytes(self) -> int:
        return self.first.get_table_bytes() + self.second.get_table_bytes()

    def initialize_node(self, node: Node) -> None:
        self.first.initialize_node(node)
        self.second.initialize_node(node)

    def on_node_enter(self, game: Game, state: State, node: Node, is_leaf: bool) -> bool:
        is_leaf = self.first.on_node_enter(game, state, node, is_leaf)
        return self.second.on_node_enter(game, state, node, is_leaf)

    def filter_actions(self, game: Game, state: State, tree: Tree, parent: int, count: int) -> int:
        count = self.first.filter_actions(game, state, tree, parent, count)
        return self.second.filter_actions(game, state, tree, parent, count)

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        self.first.on_expand(game, state, tree, parent)
        self.second.on_expand(game, state, tree, parent)

    def solve_leaf(self, game: Game, state: State, tree: Tree, depth: int, proof: float) -> float:
        proof = self.first.solve_leaf(game, state, tree, depth, proof)
        return self.second.solve_leaf(game, state, tree, depth, proof)

    def on_rollout_move(self, game: Game, state: State, action: int) -> None:
        self.first.on_rollout_move(game, state, action)
        self.second.on_rollout_move(game, state, action)

    def on_simulation_end(self, tree: Tree, depth: int, value: float) -> None:
        self.first.on_simulation_end(tree, depth, value)
        self.second.on_simulation_end(tree, depth, value)

    def adjust_value(self, node: Node, entry: PathEntry, value: float) -> float:
        return self.second.adjust_value(node, entry, self.first.adjust_value(node, entry, value))

    def get_parent_visits(self, node: Node, visits: int) -> int:
        return self.second.get_parent_visits(node, self.first.get_parent_visits(node, visits))

    def compute_bonus(self, child: Node, visits: float, mean: float, step: Step) -> float:
        bonus = self.first.compute_bonus(child, visits, mean, step)
        return bonus + self.second.compute_bonus(child, visits, mean, step)

    def get_urgency(self) -> float:
        return min(self.first.get_urgency(), self.second.get_urgency())

    def on_node_exit(self, node: Node, entry: PathEntry) -> None:
        self.first.on_node_exit(node, entry)
        self.second.on_node_exit(node, entry)


def combine_extensions(extensions: Sequence[SearchExtension]) -> SearchExtension:
    if len(extensions) < 2:
        return extensions[0] if extensions else SearchExtension()
    return ExtensionPair(extensions[0], combine_extensions(extensions[1:]))
