"""Modified policy iteration."""

import numpy as np

from framework.core.component import Count
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.solver import MDPSolver, ValueGenerator

SPAN_REDUCTION = 6


class ModifiedPolicyIteration(MDPSolver, name="modified_policy_iteration"):
    """Each greedy sweep is followed by up to `evaluations` cheaper evaluation sweeps under its policy.

    Puterman and Shin (1978), Modified policy iteration algorithms. Here evaluation stops once the span of
    the changes has fallen sixfold. With an absorbing state the span gives no faster convergence, so sweeps
    are in place (Gauss-Seidel).
    """

    evaluations: Count = 16

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        model, discount = sweeper.model, sweeper.discount
        values, is_absorbing = np.zeros(model.state_count), sweeper.find_absorbing_states()
        is_in_place = discount == 1 or is_absorbing.any()
        if discount < 1:  # from a lower bound, the values increase monotonically
            best_rewards = model.reduce_pairs(np.maximum, model.expected_reward)
            values[:] = np.where(is_absorbing, best_rewards, min(0.0, best_rewards.min()))
            values /= 1 - discount
        while True:
            values, span, target_span = yield values
            if is_in_place:
                sweeper.sweep_in_place(values, self.evaluations)
            else:
                values = self.refine_values(sweeper, values, span, target_span)

    def refine_values(
        self, sweeper: BellmanSweeper, values: np.ndarray, span: float, target_span: float
    ) -> np.ndarray:
        """Return `values` after partial evaluation of the last greedy policy."""
        sweeper.fix_policy()
        buffer = np.empty(len(values))
        for _ in range(self.evaluations):
            remaining_span = sweeper.sweep_policy(values, buffer)
            values, buffer = buffer, values
            if remaining_span <= max(span / SPAN_REDUCTION, target_span):
                break
        return values
