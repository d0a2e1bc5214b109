"""The MCTS loop: select, expand, simulate, back up. Every tree search agent, game and MDP runs through it."""

import math

import numpy as np

from framework.core.component import Component
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import Arm, Rule
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import (
    allocate_on_stack,
    assume_non_negative,
    select_branchless,
    to_scalar64,
)
from framework.core.numerics.random import Random
from framework.games.game import CHANCE, Game, State, get_checked_score
from framework.search.mcts.backup import Backup
from framework.search.mcts.expansion import Expansion, find_best_untried_child
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.node import Node, convert_perspective, create_node_dtype
from framework.search.mcts.prefetch import (
    advance_prefetch_cursors,
    prefetch_children,
    reset_prefetch_cursors,
    restart_prefetch_cursor,
)
from framework.search.mcts.rollout import Rollout, run_rollout
from framework.search.mcts.tree import ROOT, Tree, create_step
from framework.search.proofs import LOSS, UNPROVED


class SearchComponents(Component):
    """The component for each of the four steps of the loop."""

    selection: Rule
    expansion: Expansion
    rollout: Rollout
    backup: Backup

    def create_node_dtype(self, game: Game, extensions: SearchExtension) -> np.dtype:
        # Extensions may reweight `total`, so the variance has its own unweighted sum.
        sums = [("squares", "f8"), ("unweighted_total", "f8")] if self.selection.reads_variance else []
        return create_node_dtype(game, [*sums, *self.backup.node_fields, *extensions.node_fields])


@Kernel
def run_simulations(
    search: SearchComponents, game: Game, root: State, tree: Tree, rng: Random, count: int, headroom: int
) -> int:
    """Run up to `count` simulations from the state `root`, and return how many ran.

    The loop stops early if the root is proved or the tree has no capacity for `headroom` more nodes.
    """
    if tree.is_empty():
        initialize_node(search, tree, tree.reserve(1))
    cursors = allocate_on_stack(tree.prefetch_cursors)
    reset_prefetch_cursors(cursors)
    for iteration in range(count):
        if is_proved(search, tree, ROOT) or not tree.has_capacity(headroom):
            return iteration
        state, depth, is_expandable = select(search, game, root, tree, rng)
        if is_expandable:
            state, depth = expand(search, game, state, tree, depth, rng)
        advance_prefetch_cursors(tree, cursors)
        value = simulate(search, game, state, tree, depth, rng)
        back_up(search, game, tree, depth, value, rng)
        restart_prefetch_cursor(tree, cursors, iteration, depth)
    return count


def select(
    search: SearchComponents, game: Game, state: State, tree: Tree, rng: Random
) -> tuple[State, int, bool]:
    """Descend from the root, and record the nodes in `tree.path`.

    A player's node is left through `next_child`, the choice that `select_child` made at the node's last
    backup. A chance node samples its child, and an outcome that is new ends the descent.

    Returns:
        The last state, its depth, and whether an untried action was selected there. If not, the path
        ends at a terminal state, a proved node or a new chance outcome.
    """
    index, depth = ROOT, 0
    is_leaf = tree.extensions.on_node_enter(game, state, tree.nodes[ROOT], False)
    tree.path[0]["node"], tree.path[0]["mover"] = ROOT, game.player(state)
    while not is_leaf and not is_proved(search, tree, index):
        node, is_new = tree.nodes[index], False
        if node["child_count"] == 0 and game.finished(state):
            break
        mover = _get_checked_mover(game, state, depth)
        tree.path[depth + 1]["mover"] = mover
        if game.stochastic and mover == CHANCE:
            index, is_new, state = search.expansion.sample_outcome(game, state, tree, index, rng)
        elif node["next_child"] == node["tried_count"]:
            return state, depth, True
        else:
            index = to_scalar64(node["first_child"]) + to_scalar64(node["next_child"])
            prefetch_children(tree, index)
            state = game.play(state, to_scalar64(tree.nodes[index]["action"]))
        depth += 1
        is_leaf = _enter_node(search, game, state, tree, index, depth, is_new)
    return state, depth, False


def expand(
    search: SearchComponents, game: Game, state: State, tree: Tree, depth: int, rng: Random
) -> tuple[State, int]:
    """Add a child to the node at the end of the path, and return the child's state and depth."""
    parent = assume_non_negative(tree.path[depth]["node"])
    child = assume_non_negative(search.expansion.add_child(game, state, tree, parent, rng))
    state = game.play(state, to_scalar64(tree.nodes[child]["action"]))
    _enter_node(search, game, state, tree, child, depth + 1, True)
    return state, depth + 1


def simulate(search: SearchComponents, game: Game, leaf: State, tree: Tree, depth: int, rng: Random) -> float:
    """Return player 0's value of `leaf`: the exact value if it is known, and otherwise a rollout's."""
    is_exact, value = solve_leaf(search, game, leaf, tree, depth)
    return value if is_exact else run_rollout(search.rollout, game, leaf, tree, rng)


def back_up(search: SearchComponents, game: Game, tree: Tree, depth: int, value: float, rng: Random) -> None:
    """Update the path from the leaf to the root, each node with the value for the player who moved into it."""
    tree.depth_counts[depth] += 1
    tree.extensions.on_simulation_end(tree, depth, value)
    leaf_depth = depth
    while depth >= 0:
        entry = tree.path[depth]
        if game.stepwise and depth > 0:
            value = to_scalar64(entry["reward"]) + to_scalar64(entry["discount"]) * value
        normalized = convert_perspective((value - game.lowest) / (game.highest - game.lowest), entry)
        node = tree.nodes[assume_non_negative(entry["node"])]
        search.backup.update(node, tree.extensions.adjust_value(node, entry, normalized))
        if search.selection.reads_variance:
            node["squares"] += normalized * normalized
            node["unweighted_total"] += normalized
        if depth < leaf_depth and not (game.stochastic and tree.path[depth + 1]["mover"] == CHANCE):
            # The selection rule runs here, for the node's next visit. The statistics of a node and its
            # children change only in a backup through it, so this is the choice that a textbook search
            # makes on its way down, made while the children are still in the CPU cache.
            node["next_child"] = select_child(search, game, tree, node, rng)
        tree.extensions.on_node_exit(node, entry)
        depth -= 1


def select_child(search: SearchComponents, game: Game, tree: Tree, node: Node, rng: Random) -> int:
    """Return the offset of the child to visit next. The offset `node["tried_count"]` stands for an untried action."""
    tried_count, is_expandable = to_scalar64(node["tried_count"]), search.expansion.must_expand(node)
    if is_expandable and not tree.extensions.has_urgency:
        return tried_count
    if tried_count == game.actions:  # the same call as below, which unrolls when the count is a constant
        return _find_best_child(search, tree, node, game.actions, -math.inf, rng)
    untried_score = -math.inf
    if tree.extensions.has_urgency and is_expandable:
        untried_score = tree.extensions.get_urgency() + find_best_untried_child(tree, node)[1]
    return _find_best_child(search, tree, node, tried_count, untried_score, rng)


def _find_best_child(
    search: SearchComponents, tree: Tree, node: Node, tried_count: int, untried_score: float, rng: Random
) -> int:
    """Maximize the rule's index plus the extensions' bonus. The random order of the children breaks ties."""
    first_child = to_scalar64(node["first_child"])
    parent_visits = tree.extensions.get_parent_visits(node, to_scalar64(node["visits"]))
    step = create_step(tree, parent_visits, tried_count)
    best_offset, best_score, has_nan = 0, -math.inf, False
    for offset in range(tried_count):
        child = tree.nodes[first_child + offset]
        score = float(search.selection.index(_create_arm(search, child), step, rng))
        if tree.extensions.has_bonus:
            visits, mean = float(child["visits"]), to_scalar64(child["mean"])
            score += tree.extensions.compute_bonus(child, visits, mean, step)
        has_nan |= score != score
        if search.backup.has_proofs:
            score = select_branchless(child["proof"] == LOSS, -math.inf, score)
        best_offset = select_branchless(score > best_score, offset, best_offset)
        best_score = max(best_score, score)
    if has_nan:
        raise ComponentError("the selection rule returned an index of NaN, or the backup did not set `mean`")
    return select_branchless(untried_score > best_score, tried_count, best_offset)


def _create_arm(search: SearchComponents, node: Node) -> Arm:
    visits, mean, variance = float(node["visits"]), to_scalar64(node["mean"]), math.nan
    if search.selection.reads_variance:
        unweighted_mean = to_scalar64(node["unweighted_total"]) / visits
        variance = max(0.0, to_scalar64(node["squares"]) / visits - unweighted_mean**2)
    return Arm(visits, to_scalar64(node["total"]), mean, variance, to_scalar64(node["inverse_root"]))


def solve_leaf(
    search: SearchComponents, game: Game, leaf: State, tree: Tree, depth: int
) -> tuple[bool, float]:
    """Return whether player 0's value of `leaf` is known exactly, and that value. Propagate a new proof."""
    entry = tree.path[depth]
    if search.backup.has_proofs:
        proof = to_scalar64(tree.nodes[entry["node"]]["proof"])
        if proof != UNPROVED:
            return True, convert_perspective(proof, entry)
    is_terminal = game.finished(leaf)
    if is_terminal:
        value = get_checked_score(game, leaf)
    else:
        value = tree.extensions.solve_leaf(game, leaf, tree, depth, UNPROVED)
    if is_terminal or value != UNPROVED:
        search.backup.propagate_proof(game, tree, depth, convert_perspective(value, entry))
        return True, value
    return False, value


def _get_checked_mover(game: Game, state: State, depth: int) -> int:
    mover = game.player(state)
    if not (mover == 0 or mover == 1 or (game.stochastic and mover == CHANCE)) or depth == game.max_length:
        raise ComponentError("player must be 0, 1 or CHANCE, and a game must end within `max_length` moves")
    return mover


def _enter_node(
    search: SearchComponents, game: Game, state: State, tree: Tree, index: int, depth: int, is_new: bool
) -> bool:
    """Append the node `index` to the path, and return whether the descent ends there."""
    entry = tree.path[depth]
    entry["node"] = index
    if game.stepwise:
        entry["reward"], entry["discount"] = game.reward(state), game.discount(state)
    if is_new:
        initialize_node(search, tree, index)
    return tree.extensions.on_node_enter(game, state, tree.nodes[index], is_new)


def initialize_node(search: SearchComponents, tree: Tree, index: int) -> None:
    node = tree.reset_node(index)
    search.backup.start(node)
    tree.extensions.initialize_node(node)
    if search.selection.reads_variance:
        node["squares"] = node["unweighted_total"] = 0.0


def is_proved(search: SearchComponents, tree: Tree, index: int) -> bool:
    if search.backup.has_proofs:
        return tree.nodes[index]["proof"] != UNPROVED
    return False
