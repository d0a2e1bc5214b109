"""One round of policy iteration, and the proper (terminating) policies that it needs at discount 1."""

import numpy as np

from framework.mdp.model.reachability import find_nonterminating_states, find_policy_toward
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.linear_systems import IllConditionedError
from framework.mdp.solvers.policy_evaluation import estimate_values


def find_proper_policy(model: SparseModel) -> np.ndarray:
    """Return a policy that can reach a terminal state from every state that has a path to one."""
    return find_policy_toward(model, np.ones(model.pair_count, bool), model.get_terminal_mask())


def make_policy_proper(model: SparseModel, policy: np.ndarray) -> np.ndarray:
    """Return `policy`, with the actions of a proper policy in the states from which it never terminates."""
    is_nonterminating = find_nonterminating_states(model, policy)
    return (
        np.where(is_nonterminating, find_proper_policy(model), policy) if is_nonterminating.any() else policy
    )


def evaluate_and_improve(sweeper: BellmanSweeper, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of `policy`, and the improved policy.

    An action is replaced only by one that is better by more than rounding error, so ties cannot cycle.
    """
    model, discount = sweeper.model, sweeper.discount
    chain = model.restrict_to_policy(model.to_pair_probabilities(policy))
    values = estimate_values(chain, discount).values[0]
    greedy_backup = np.empty(model.state_count)
    _, _, max_magnitude = sweeper.sweep_greedy(values, greedy_backup)
    policy_backup = np.where(policy == NO_PAIR, 0.0, model.compute_action_values(values, discount)[policy])
    is_improvable = greedy_backup - policy_backup > 2 * sweeper.bound_rounding_error(max_magnitude)
    policy = np.where(is_improvable, sweeper.policy, policy)
    if discount == 1 and find_nonterminating_states(model, policy).any():
        raise IllConditionedError("A cycle has a positive gain, or a loss within rounding error.")
    return values, policy
