"""Backup: how a simulation's value updates the nodes on its path."""

import math
from typing import ClassVar

from framework.core.component import Component
from framework.core.numerics.bits import to_scalar64
from framework.games.game import CHANCE, Game
from framework.search.mcts.node import Node, NodeFields
from framework.search.mcts.tree import Tree
from framework.search.proofs import LOSS, UNPROVED, WIN


class Backup(Component):
    """Updates the nodes on a simulation's path. The default keeps the mean of the values.

    A node is a NumPy record whose fields are read and written by name, as in `node["visits"]`. Values lie
    in [0, 1], and are for the player who moved into the node.
    """

    node_fields: ClassVar[NodeFields] = ()
    """The fields that this component adds to every node, as (name, NumPy type code)."""
    has_proofs: ClassVar[bool] = False
    """Whether nodes have a `proof` field, which holds their exact value or `UNPROVED`."""

    def start(self, node: Node) -> None:
        """Initialize the `node_fields` of a new `node`."""

    def update(self, node: Node, value: float) -> None:
        """Add one visit with the given `value` to `node`.

        An override must add 1 to `visits`, keep `total` finite, and set `mean` and `inverse_root`, which the
        selection rule reads. `mean` is also the node's reported value. Otherwise the search raises
        `ComponentError`.
        """
        visits = to_scalar64(node["visits"]) + 1
        total = to_scalar64(node["total"]) + value
        node["visits"] = visits
        node["total"] = total
        inverse_visits = 1.0 / visits
        node["mean"] = total * inverse_visits
        node["inverse_root"] = math.sqrt(inverse_visits)

    def propagate_proof(self, game: Game, tree: Tree, depth: int, value: float) -> None:
        """Called before the updates if the node at `tree.path[depth]` has the exact `value` for its mover."""


class Average(Backup, name="average"):
    """A node's value is the mean of the simulations through it."""


class Prove(Backup, name="prove"):
    """Averages, and also propagates exact values up the tree. The search ends when the root is proved.

    A node is proved by one child that wins for the player to move, or once every move has been tried
    and proved. Nothing is proved through a chance node, or in a game with step rewards. Winands, Bjornsson
    and Saito (2008), Monte-Carlo tree search solver; unlike there, draws are proved too.
    """

    node_fields = (("proof", "f4"),)
    has_proofs = True

    def start(self, node: Node) -> None:
        node["proof"] = UNPROVED

    def update(self, node: Node, value: float) -> None:
        _update_average(self, node, value)
        if node["proof"] != UNPROVED:  # an exact value needs no exploration term
            node["mean"], node["inverse_root"] = node["proof"], 0.0

    def propagate_proof(self, game: Game, tree: Tree, depth: int, value: float) -> None:
        if game.stepwise:  # the terminal score is then only part of the return
            return
        while value != UNPROVED:
            child = tree.path[depth]
            tree.nodes[child["node"]]["proof"] = value
            if depth == 0 or child["mover"] == CHANCE:
                return
            depth -= 1
            parent = tree.path[depth]
            if value != WIN:
                value = _get_proved_maximum(tree, to_scalar64(parent["node"]))
            if value != UNPROVED and (parent["mover"] == 1) != (child["mover"] == 1):
                value = 1.0 - value


_update_average = Backup.update  # compiled code cannot call super()


def _get_proved_maximum(tree: Tree, parent: int) -> float:
    """Return the greatest proof among the children of `parent`, or `UNPROVED` unless all are proved."""
    node = tree.nodes[parent]
    if node["tried_count"] < node["child_count"]:
        return UNPROVED
    maximum = LOSS
    for child in tree.get_tried_children(parent):
        proof = to_scalar64(tree.nodes[child]["proof"])
        if proof == UNPROVED:
            return UNPROVED
        maximum = max(maximum, proof)
    return maximum
