"""Expansion: when a node gets a new child, and for which action."""

import math

import numpy as np

from framework.core.component import Component
from framework.core.numerics.bits import assume_non_negative, select_branchless, to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import Game, State, list_actions
from framework.search.mcts.node import Node
from framework.search.mcts.tree import MAX_CHILDREN, Tree, create_step


class Expansion(Component):
    """Adds children to the nodes of a tree. A subclass implements `add_child`.

    A new child occupies the first untried slot of its parent, and has its `action` set. In every method,
    `parent` is an index into `tree.nodes`, and `state` is the state of that node.
    """

    def get_max_new_slots(self, game: Game) -> int:
        """Return the maximum number of node slots that one simulation can reserve in `game`."""
        return MAX_CHILDREN if game.stochastic else game.actions

    def must_expand(self, node: Node) -> bool:
        """Return whether the next visit to `node`, which has children, adds a child instead of selecting one."""
        return node["tried_count"] < node["child_count"]

    def add_child(self, game: Game, state: State, tree: Tree, parent: int, rng: Random) -> int:
        """Add a child to a node at which a player moves, and return the child's index."""
        raise NotImplementedError("an expansion needs an `add_child` method")

    def sample_outcome(
        self, game: Game, state: State, tree: Tree, parent: int, rng: Random
    ) -> tuple[int, bool, State]:
        """Sample at a chance node, and return the child's index, whether it is new, and the next state."""
        action, next_state = game.sample_chance(state, tree.moves, rng)
        for child in tree.get_tried_children(parent):
            if tree.nodes[child]["action"] == action:
                return child, False, next_state
        return append_child(tree, parent, action), True, next_state


class OneChild(Expansion, name="one_child"):
    """One new node per simulation: every legal move is tried once, in random order, before any twice."""

    def add_child(self, game: Game, state: State, tree: Tree, parent: int, rng: Random) -> int:
        if tree.nodes[parent]["child_count"] == 0:
            reserve_children(game, state, tree, parent, rng)
        return _take_untried_child(tree, parent, rng)


def reserve_children(game: Game, state: State, tree: Tree, parent: int, rng: Random) -> None:
    """Give the leaf `parent` an untried child for each legal action that the extensions keep."""
    count = tree.extensions.filter_actions(game, state, tree, parent, list_actions(game, state, tree.moves))
    if tree.extensions.has_bonus:  # only the order then breaks ties
        _shuffle_prefix(tree.moves, count, rng)
    first_child = assume_non_negative(tree.reserve(count))
    for offset in range(count):
        tree.nodes[first_child + offset]["action"] = tree.moves[offset]
    tree.nodes[parent]["first_child"] = first_child
    tree.nodes[parent]["child_count"] = count
    tree.extensions.on_expand(game, state, tree, parent)


def _take_untried_child(tree: Tree, parent: int, rng: Random) -> int:
    """Move the untried child of greatest bonus, or else a random one, to the first untried slot."""
    node = tree.nodes[parent]
    index = to_scalar64(node["first_child"]) + to_scalar64(node["tried_count"])
    if tree.extensions.has_bonus:
        best_index = find_best_untried_child(tree, node)[0]
        tree.swap_nodes(assume_non_negative(index), assume_non_negative(best_index))
    else:
        untried_count = to_scalar64(node["child_count"]) - to_scalar64(node["tried_count"])
        child = tree.nodes[index]
        sampled = tree.nodes[assume_non_negative(index + rng.integers(untried_count))]
        child["action"], sampled["action"] = sampled["action"], child["action"]
    node["tried_count"] += 1
    return index


def find_best_untried_child(tree: Tree, node: Node) -> tuple[int, float]:
    """Return the index and bonus of the untried child whose bonus, at a mean of 1/2, is greatest."""
    first_child, child_count = to_scalar64(node["first_child"]), to_scalar64(node["child_count"])
    best_index, best_bonus = first_child + to_scalar64(node["tried_count"]), 0.0
    if tree.extensions.has_bonus:
        parent_visits = tree.extensions.get_parent_visits(node, to_scalar64(node["visits"]))
        step, best_bonus = create_step(tree, max(1, parent_visits), child_count), -math.inf
        for index in range(best_index, first_child + child_count):
            bonus = tree.extensions.compute_bonus(tree.nodes[assume_non_negative(index)], 0.0, 0.5, step)
            best_index = select_branchless(bonus > best_bonus, index, best_index)
            best_bonus = max(bonus, best_bonus)
    return best_index, best_bonus


def _shuffle_prefix(actions: np.ndarray, count: int, rng: Random) -> None:
    for last in range(count - 1, 0, -1):
        sampled = assume_non_negative(rng.integers(last + 1))
        actions[last], actions[sampled] = actions[sampled], actions[last]


def append_child(tree: Tree, parent: int, action: int) -> int:
    """Add a child to a node whose actions are not known in advance, and return the child's index.

    A full block of children is copied to a new block of twice the size.
    """
    node = tree.nodes[parent]
    tried_count = to_scalar64(node["tried_count"])
    if tried_count == node["child_count"]:
        slot_count = max(tried_count + 1, min(2 * tried_count, MAX_CHILDREN), 2)
        start = tree.reserve(slot_count)
        for offset in range(tried_count):
            tree.nodes[start + offset] = tree.nodes[to_scalar64(node["first_child"]) + offset]
        node["first_child"], node["child_count"] = start, slot_count
    child = to_scalar64(node["first_child"]) + tried_count
    tree.nodes[child]["action"] = action
    node["tried_count"] += 1
    return child
