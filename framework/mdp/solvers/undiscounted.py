"""Discount 1: collapsing zero-reward end components, and certifying values without a contraction."""

import math
from typing import NamedTuple

import numpy as np

from framework.mdp.model.reachability import (
    find_end_components,
    find_policy_toward,
)
from framework.mdp.model.sparse_model import (
    NO_PAIR,
    SparseModel,
    build_model,
    create_start_distribution,
    select_segments,
)
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.certification.enclosure import NoFiniteValueError
from framework.mdp.solvers.policy_improvement import evaluate_and_improve, find_proper_policy

_MAX_ITERATIONS = 100


class CollapsedModel(NamedTuple):
    """A model in which each zero-reward end component is one state, with an added stop action.

    The optimal values are unchanged, and the Bellman equation has a unique solution.
    De Alfaro (1997), Formal verification of probabilistic systems.
    """

    original: SparseModel
    model: SparseModel
    merged_into: np.ndarray
    is_free: np.ndarray
    """The mask of the original pairs that lie within a zero-reward end component."""

    @staticmethod
    def from_model(original: SparseModel) -> CollapsedModel:
        model, merged_into, is_free = original, np.arange(original.state_count), original.expected_reward == 0
        if is_free.any():
            label, is_free = find_end_components(original, is_free)
        if is_free.any():
            merged_into = np.unique(label, return_index=True)[1][label]
            model = _merge_states(original, merged_into, is_free)
        is_trapped = (find_proper_policy(model) == NO_PAIR) & ~model.get_terminal_mask()
        if is_trapped.any():
            raise NoFiniteValueError(
                int(is_trapped.argmax()), "the episode cannot terminate, and its rewards never stop"
            )
        return CollapsedModel(original, model, merged_into, is_free)

    def lift_policy(self, policy: np.ndarray) -> np.ndarray:
        """Return a policy of the original: move to the chosen exit of each component, or stay if it stops."""
        original = self.original
        if self.model is original:
            return policy
        pairs = self.model.action[policy[policy != NO_PAIR]]
        pairs = pairs[pairs < original.pair_count]
        exit_pairs = np.full(original.state_count, NO_PAIR)
        exit_pairs[original.get_pair_states()[pairs]] = pairs
        internal_pairs = find_policy_toward(original, self.is_free, exit_pairs != NO_PAIR)
        internal_pairs = np.where(
            internal_pairs == NO_PAIR, original.find_best_pairs(self.is_free.astype(float)), internal_pairs
        )
        return np.where(exit_pairs == NO_PAIR, internal_pairs, exit_pairs)


def _merge_states(model: SparseModel, merged_into: np.ndarray, is_free: np.ndarray) -> SparseModel:
    """Replace the free pairs by a stop action in each merged state, copying all other numbers unchanged.

    An action is the index of the original pair, or `model.pair_count` for stopping in an added terminal state.
    """
    pair_states = merged_into[model.get_pair_states()]
    stopping_states, kept_pairs = np.unique(pair_states[is_free]), np.flatnonzero(~is_free)
    states = np.r_[pair_states[kept_pairs], stopping_states]
    order = np.argsort(states, kind="stable")
    pairs = np.r_[kept_pairs, np.full(len(stopping_states), model.pair_count)][order]
    first_outcome, outcomes = select_segments(np.append(model.first_outcome, len(model.successor) + 1), pairs)
    return SparseModel(
        np.searchsorted(states[order], np.arange(model.state_count + 2)).astype(np.int32),
        pairs.astype(np.int32),
        np.append(model.expected_reward, 0.0)[pairs],
        first_outcome,
        np.append(merged_into[model.successor], model.state_count).astype(np.int32)[outcomes],
        np.append(model.probability, 1.0)[outcomes],
        np.append(model.reward, 0.0)[outcomes],
        create_start_distribution(stopping_states[0], model.state_count + 1),
    )


def compute_error_amplification(sweeper: BellmanSweeper, values: np.ndarray, residual: float) -> float:
    """Return K with |values - V*| <= K residual, if no Bellman error exceeds `residual`; or infinity.

    Let W decrease by at least 1 in expectation under every nearly greedy action. Then a backup lowers
    values + residual W and raises values - residual W, so V* lies between them, and K is max W.
    Actions that are not nearly greedy are checked to lose more than W can compensate.
    """
    model = sweeper.model
    pair_states = model.get_pair_states()
    loss = values[pair_states] - model.compute_action_values(values, 1.0)
    is_near_greedy = loss <= 2 * residual
    while not find_end_components(model, is_near_greedy)[1].any():
        steps = _estimate_max_steps(model, is_near_greedy)
        decrease = (
            steps[pair_states]
            - model.get_transition_matrix() @ steps
            - sweeper.bound_rounding_error(steps.max())
        )
        min_decrease = decrease[is_near_greedy].min()
        if not min_decrease > 0:
            break
        is_missed = ~is_near_greedy & (loss + residual * decrease / min_decrease < residual)
        if not is_missed.any():
            return float(steps.max() / min_decrease)
        is_near_greedy |= is_missed
    return math.inf


def _estimate_max_steps(model: SparseModel, pair_mask: np.ndarray) -> np.ndarray:
    """Estimate the maximum expected steps to termination, over policies of the pairs in `pair_mask`."""
    rows = model.get_transitions(pair_mask)
    sweeper = BellmanSweeper(build_model(rows._replace(reward=np.ones(len(rows.state))), model.start), 1.0)
    steps = np.zeros(model.state_count)
    for _ in range(_MAX_ITERATIONS):
        sweeper.sweep_in_place(steps, 4)
        if sweeper.sweep_greedy(steps, np.empty(model.state_count))[1] < 0.25:
            return steps
    policy = sweeper.policy.copy()
    for _ in range(_MAX_ITERATIONS):
        steps, policy = evaluate_and_improve(sweeper, policy)
        if sweeper.sweep_greedy(steps, np.empty(model.state_count))[1] < 0.25:
            break
    return steps
