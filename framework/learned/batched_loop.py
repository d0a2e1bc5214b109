"""The steps of the MCTS loop for many trees at once, so that one call of the evaluator serves all their leaves."""

import math

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ComponentError, RegretlabError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import (
    assume_non_negative,
    load_state,
    replace_fields,
    store_state,
    to_scalar64,
)
from framework.core.numerics.random import Random
from framework.games.game import CHANCE, Game, State, get_checked_score, list_actions
from framework.learned.root_selection import RootSelection
from framework.search.mcts.expansion import reserve_children
from framework.search.mcts.loop import (
    SearchComponents,
    back_up,
    expand,
    initialize_node,
    is_proved,
    select,
    solve_leaf,
)
from framework.search.mcts.tree import ROOT, Tree

SLOT_DTYPE = np.dtype([("rng_counter", "i8"), ("simulation_count", "i8"), ("is_noisy", "i8")])
LEAF_DTYPE = np.dtype(
    [
        ("slot", "i8"),
        ("depth", "i8"),  # ~depth at a chance node, which takes the evaluator's value but not its priors
        ("mover", "i8"),
        ("rollout_length", "i8"),
        ("rollout_score", "f8"),
    ]
)


class Forest(Struct):
    """The arrays of many trees, with one row per tree, and of the leaves that await evaluation."""

    template: Tree
    """Holds the fields that all trees share."""
    nodes: np.ndarray
    counts: np.ndarray
    paths: np.ndarray
    depth_counts: np.ndarray
    slots: np.ndarray
    root_states: np.ndarray
    leaves: np.ndarray
    leaf_states: np.ndarray
    observations: np.ndarray

    def get_tree(self, slot: int) -> Tree:
        """Return a view of the tree in row `slot`."""
        template, row = self.template, assume_non_negative(slot)
        rows = self.nodes[row], self.counts[row], self.paths[row], self.depth_counts[row]
        tables = template.log_table, template.sqrt_log_table, template.prefetch_cursors
        return replace_fields(template, (*rows, template.moves, template.extensions, *tables))


@Kernel
def set_root_states(game: Game, states: tuple[State, ...], root_states: np.ndarray, start: int) -> None:
    """Store `states` in the rows from `start` on, and ignore those beyond the last row."""
    for offset in range(min(len(states), len(root_states) - start)):
        if game.finished(states[offset]):
            raise RegretlabError("The game is over, so there is no move to search for.")
        store_state(root_states, start + offset, states[offset])


@Kernel
def collect_leaves(
    search: SearchComponents,
    root: RootSelection,
    game: Game,
    template_state: State,
    forest: Forest,
    rng: Random,
    budget: int,
    headroom: int,
) -> int:
    """Run each tree until a leaf needs the evaluator, write the leaves' observations, and return their count."""
    leaf_count = 0
    for slot in range(len(forest.slots)):
        tree, status = forest.get_tree(slot), forest.slots[slot]
        root_state = load_state(forest.root_states, slot, template_state)
        rng.restart(to_scalar64(status["rng_counter"]))
        is_pending, leaf, depth = tree.is_empty(), root_state, 0
        if is_pending:
            initialize_node(search, tree, tree.reserve(1))
            tree.path[0]["node"], tree.path[0]["mover"] = ROOT, game.player(root_state)
        while (
            not is_pending
            and status["simulation_count"] < budget
            and not is_proved(search, tree, ROOT)
            and tree.has_capacity(headroom)
        ):
            root.select_root_action(tree, to_scalar64(status["simulation_count"]), budget)
            status["simulation_count"] += 1
            leaf, depth, is_expandable = select(search, game, root_state, tree, rng)
            if is_expandable:
                leaf, depth = expand(search, game, leaf, tree, depth, rng)
            is_exact, value = solve_leaf(search, game, leaf, tree, depth)
            if not is_exact and game.stochastic and game.player(leaf) == CHANCE:
                leaf = _resolve_chance(game, leaf, tree.moves, rng)
                is_exact, depth = game.finished(leaf), ~depth  # see `LEAF_DTYPE`
                value = get_checked_score(game, leaf) if is_exact else value
            is_pending = not is_exact
            if is_exact:
                back_up(search, game, tree, max(depth, ~depth), value, rng)
        if is_pending:
            if depth >= 0:
                reserve_children(game, leaf, tree, to_scalar64(tree.path[depth]["node"]), rng)
            record = forest.leaves[leaf_count]
            record["slot"], record["depth"], record["mover"] = slot, depth, game.player(leaf)
            record["rollout_length"], record["rollout_score"] = 0, math.nan
            store_state(forest.leaf_states, leaf_count, leaf)
            _write_observation(game, leaf, forest.observations[leaf_count])
            leaf_count += 1
        status["rng_counter"] = rng.counter[0]
    return leaf_count


def _write_observation(game: Game, state: State, features: np.ndarray) -> None:
    for index in range(len(features)):  # `observe` may write only the nonzero features
        features[index] = 0.0
    game.observe(state, features)


def _resolve_chance(game: Game, state: State, moves: np.ndarray, rng: Random) -> State:
    """Sample chance outcomes until a player is to move or the game ends."""
    for _ in range(game.max_length + 1):
        if not game.stochastic or game.finished(state) or game.player(state) != CHANCE:
            return state
        state = game.sample_chance(state, moves, rng)[1]
    raise ComponentError("a game went on for more than `max_length` moves")


@Kernel
def apply_evaluations(
    search: SearchComponents,
    root: RootSelection,
    game: Game,
    forest: Forest,
    priors: np.ndarray,
    values: np.ndarray,
    rollout_weight: float,
    rng: Random,
) -> None:
    """Set the priors of the pending leaves, and back up `values`, blended with the leaves' rollout scores."""
    for index in range(len(values)):
        record, value = forest.leaves[index], to_scalar64(values[index])
        tree, status = forest.get_tree(record["slot"]), forest.slots[record["slot"]]
        depth = to_scalar64(record["depth"])
        if not 0.0 <= value <= 1.0:
            raise ComponentError("the evaluator's values must lie between 0 and 1")
        value = abs(record["mover"] - value)
        if rollout_weight > 0.0:
            value += rollout_weight * (to_scalar64(record["rollout_score"]) - value)
        rng.restart(to_scalar64(status["rng_counter"]))
        if depth >= 0:
            _set_priors(tree, to_scalar64(tree.path[depth]["node"]), priors[index])
        if depth == 0 and status["is_noisy"]:
            root.add_noise(tree, rng)
        back_up(search, game, tree, max(depth, ~depth), value, rng)
        tree.depth_counts[0] = 0  # evaluating the root is not a simulation
        status["rng_counter"] = rng.counter[0]


def _set_priors(tree: Tree, parent: int, priors: np.ndarray) -> None:
    total = 0.0
    for index in tree.get_children(parent):
        total += _get_checked_prior(priors, tree.nodes[assume_non_negative(index)]["action"])
    for index in tree.get_children(parent):
        child = tree.nodes[assume_non_negative(index)]
        child["prior"] = _get_checked_prior(priors, child["action"]) / total


def _get_checked_prior(priors: np.ndarray, action: int) -> float:
    """The result is positive, so that legal moves whose priors are all 0 get a uniform distribution."""
    prior = to_scalar64(priors[assume_non_negative(action)])
    if not 0.0 <= prior < math.inf:
        raise ComponentError("the evaluator's priors must be finite and not negative")
    return prior + 1e-30


@Kernel
def advance_rollouts(
    game: Game,
    template_state: State,
    forest: Forest,
    leaf_indices: np.ndarray,
    priors: np.ndarray,
    rng: Random,
) -> int:
    """Play one move, sampled from `priors`, in the rollout of each leaf in `leaf_indices`.

    The unfinished rollouts move to the front of `leaf_indices` and get new observations. Returns their count.
    """
    active_count, moves = 0, forest.template.moves
    for row in range(len(priors)):
        index = to_scalar64(leaf_indices[row])
        record, state = forest.leaves[index], load_state(forest.leaf_states, index, template_state)
        rng.restart(to_scalar64(forest.slots[record["slot"]]["rng_counter"]))
        action, total = 0, 0.0
        for offset in range(list_actions(game, state, moves)):  # weighted reservoir sampling
            weight = _get_checked_prior(priors[row], moves[offset])
            total += weight
            action = to_scalar64(moves[offset]) if rng.random() * total <= weight else action
        state = _resolve_chance(game, game.play(state, action), moves, rng)
        forest.slots[record["slot"]]["rng_counter"] = rng.counter[0]
        record["rollout_length"] += 1
        if record["rollout_length"] > game.max_length:
            raise ComponentError("a game went on for more than `max_length` moves")
        if game.finished(state):
            record["rollout_score"] = get_checked_score(game, state)
        else:
            store_state(forest.leaf_states, index, state)
            _write_observation(game, state, forest.observations[active_count])
            leaf_indices[active_count] = index
            active_count += 1
    return active_count
