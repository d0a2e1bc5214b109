"""Policy iteration."""

import numpy as np

from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.policy_improvement import (
    evaluate_and_improve,
    find_proper_policy,
)
from framework.mdp.solvers.solver import MDPSolver, ValueGenerator


class PolicyIteration(MDPSolver, name="policy_iteration"):
    """Evaluate a policy by solving its linear equations, improve it greedily, and repeat.

    Howard (1960), Dynamic programming and Markov processes. `sweeps` does not count the linear solves.
    """

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        model = sweeper.model
        if sweeper.discount == 1:
            return iterate_policies(sweeper, find_proper_policy(model))
        return iterate_policies(sweeper, model.find_best_pairs(model.expected_reward))


def iterate_policies(sweeper: BellmanSweeper, policy: np.ndarray) -> ValueGenerator:
    """Yield the values of each policy, starting from `policy`, which must be proper at discount 1."""
    visited = set()
    while (key := hash(policy.tobytes())) not in visited:
        visited.add(key)
        values, policy = evaluate_and_improve(sweeper, policy)
        backup, _, _ = yield values
    while True:  # backups remove the remaining rounding error
        backup, _, _ = yield backup
