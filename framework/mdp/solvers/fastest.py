"""The default solver, which is also the oracle of every tabular MDP."""

import numpy as np

from framework.mdp.solvers.backward_induction import FiniteHorizonSolver
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.modified_policy_iteration import SPAN_REDUCTION, ModifiedPolicyIteration
from framework.mdp.solvers.policy_improvement import make_policy_proper
from framework.mdp.solvers.policy_iteration import iterate_policies
from framework.mdp.solvers.solver import SWEEP_BUDGET, ValueGenerator

_MAX_PARTIAL_SWEEPS = 20


class Fastest(ModifiedPolicyIteration, FiniteHorizonSolver, name="fastest"):
    """Backward induction under a time limit; else modified policy iteration, then policy iteration if slow."""

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        iterates = super().iterate_values(sweeper)
        values = next(iterates)
        while sweeper.sweeps < SWEEP_BUDGET:
            values = iterates.send((yield values))
        policy = sweeper.policy.copy()
        if sweeper.discount == 1:
            policy = make_policy_proper(sweeper.model, policy)
        yield from iterate_policies(sweeper, policy)

    def refine_values(
        self, sweeper: BellmanSweeper, values: np.ndarray, span: float, target_span: float
    ) -> np.ndarray:
        """Once few states have a small action gap, improve only those. The next full sweep checks the rest."""
        buffer = np.empty(len(values))
        for _ in range(_MAX_PARTIAL_SWEEPS):
            values = super().refine_values(sweeper, values, span, target_span)
            uncertain_states = np.flatnonzero(sweeper.action_gap < span)
            if span <= SPAN_REDUCTION * target_span or len(uncertain_states) > 0.75 * len(values):
                break
            min_change, max_change, _ = sweeper.sweep_greedy(values, buffer, uncertain_states)
            span = max(max_change - min_change, span / SPAN_REDUCTION)
        return values
