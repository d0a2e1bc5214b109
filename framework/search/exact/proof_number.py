"""Proof-number search, which expands the leaf that contributes to the cheapest proof or disproof."""

import dataclasses
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.core.errors import ComponentError, ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import Game, State, get_checked_score, list_actions
from framework.search.player import Decision, MoveEvaluation, Player
from framework.search.proofs import UNPROVED

_INFINITY = 2**31 - 1
_NODES_PER_CALL = 100_000
_NODE_DTYPE = np.dtype(
    [
        ("proof", "i4"),  # the minimum number of leaves that must be solved to prove the goal
        ("disproof", "i4"),  # and to disprove it
        ("parent", "i4"),
        ("first_child", "i4"),
        ("child_count", "i4"),
        ("action", "i4"),
        ("is_or_node", "i4"),
    ]
)


class ProofNumber(Player, name="proof_number"):
    """Tries to prove a win, and if that is disproved a draw, in `nodes` nodes in total.

    Without a proof it plays the move with the lowest ratio of proof to disproof number. Ties break at random.
    Allis, van der Meulen and van den Herik (1994), Proof-number search.
    """

    nodes: Annotated[int, Interval(ge=1, le=10**9)] = 100_000

    def check_compatibility(self, game: Game) -> None:
        if game.stochastic or game.stepwise:
            raise ConfigError("", "proof-number search needs a game without chance or step rewards.")

    def estimate_seconds(self, game: Game) -> float:
        return 1e-4 + self.nodes * 5e-8

    def estimate_memory_bytes(self, game: Game) -> int:
        return self.nodes * _NODE_DTYPE.itemsize

    def scale_budget(self, fraction: float) -> ProofNumber:
        return dataclasses.replace(self, nodes=max(1, round(self.nodes * fraction)))

    def decide(self, game: Game, state: State, key: int) -> Decision:
        nodes, moves, rng = (
            np.empty(self.nodes + game.actions + 1, _NODE_DTYPE),
            game.allocate_action_buffer(),
            Random.from_key(key),
        )
        expand_tree, total_nodes = _expand_tree.bind(game, state, 0.0, nodes, 0, 0, moves, rng), 0
        for goal, proof_if_disproved in ((1.0, UNPROVED), (0.5, 0.0)):
            nodes[0], node_count, budget = (1, 1, 0, 0, 0, 0, 1), 1, max(2, self.nodes - total_nodes)
            while node_count < budget and nodes[0]["proof"] and nodes[0]["disproof"]:
                node_count = expand_tree(
                    game,
                    state,
                    goal,
                    nodes,
                    node_count,
                    min(budget, node_count + _NODES_PER_CALL),
                    moves,
                    rng,
                )
            total_nodes += node_count - 1
            root_moves = nodes[1 : 1 + nodes[0]["child_count"]][["action", "proof", "disproof"]].tolist()
            evaluations = [_evaluate_root_move(goal, proof_if_disproved, *move) for move in root_moves]
            if nodes[0]["disproof"]:
                break
        best = max(evaluations, key=lambda evaluation: evaluation.value)
        return Decision(
            best.action,
            nodes=total_nodes,
            memory_bytes=node_count * _NODE_DTYPE.itemsize,
            leaves=total_nodes,
            moves=evaluations,
        )


def _evaluate_root_move(
    goal: float, proof_if_disproved: float, action: int, proof: int, disproof: int
) -> MoveEvaluation:
    """Interpolate the value between `goal` and the next worse result, by the proof and disproof numbers."""
    value = goal - 0.5 * proof / (proof + disproof)
    return MoveEvaluation(
        action,
        0,
        value,
        goal if proof == 0 else proof_if_disproved if disproof == 0 else UNPROVED,
        goal == 1.0 and disproof == 0,
    )


@Kernel
def _expand_tree(
    game: Game,
    root: State,
    goal: float,
    nodes: np.ndarray,
    node_count: int,
    max_nodes: int,
    moves: np.ndarray,
    rng: Random,
) -> int:
    """Expand most-proving leaves until the root is solved or has `max_nodes` nodes. Return the node count."""
    player = game.player(root)
    while node_count < max_nodes and nodes[0]["proof"] != 0 and nodes[0]["disproof"] != 0:
        node_index, state = 0, root
        while nodes[node_index]["child_count"] != 0:
            node_index = _select_most_proving_child(nodes, node_index)
            state = game.play(state, to_scalar64(nodes[node_index]["action"]))
        count = list_actions(game, state, moves)
        nodes[node_index]["first_child"], nodes[node_index]["child_count"] = node_count, count
        for remaining in range(count, 0, -1):
            index, child = rng.integers(remaining), nodes[node_count]
            child["action"], child["parent"], child["child_count"] = moves[index], node_index, 0
            moves[index] = moves[remaining - 1]
            _initialize_node(game, game.play(state, to_scalar64(child["action"])), player, goal, child)
            node_count += 1
        while _update_numbers(nodes, node_index) and node_index != 0:
            node_index = to_scalar64(nodes[node_index]["parent"])
    return node_count


def _initialize_node(game: Game, state: State, player: int, goal: float, node: np.ndarray) -> None:
    if game.finished(state):
        score = get_checked_score(game, state)
        if score != 0.0 and score != 0.5 and score != 1.0:
            raise ComponentError("proof-number search needs scores of 0, 1/2 and 1")
        is_goal_reached = abs(player - score) >= goal
        node["proof"], node["disproof"] = (0, _INFINITY) if is_goal_reached else (_INFINITY, 0)
    else:
        node["proof"], node["disproof"], node["is_or_node"] = 1, 1, game.player(state) == player


def _select_most_proving_child(nodes: np.ndarray, node_index: int) -> int:
    node, child = nodes[node_index], to_scalar64(nodes[node_index]["first_child"])
    if node["is_or_node"]:
        while nodes[child]["proof"] != node["proof"]:
            child += 1
    else:
        while nodes[child]["disproof"] != node["disproof"]:
            child += 1
    return child


def _update_numbers(nodes: np.ndarray, node_index: int) -> bool:
    """Recompute a node's proof and disproof numbers from its children. Return whether they changed."""
    node, minimum, total = nodes[node_index], _INFINITY, 0
    for child in range(
        to_scalar64(node["first_child"]), to_scalar64(node["first_child"]) + to_scalar64(node["child_count"])
    ):
        proof, disproof = to_scalar64(nodes[child]["proof"]), to_scalar64(nodes[child]["disproof"])
        minimum = min(minimum, proof if node["is_or_node"] else disproof)
        total = min(_INFINITY, total + (disproof if node["is_or_node"] else proof))
    proof, disproof = (minimum, total) if node["is_or_node"] else (total, minimum)
    changed = proof != node["proof"] or disproof != node["disproof"]
    node["proof"], node["disproof"] = proof, disproof
    return changed
