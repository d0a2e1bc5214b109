"""Backward induction, for finite-horizon objectives."""

import numpy as np

from framework.core.errors import ConfigError
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.certification.enclosure import MDPSolution, enclose_finite_horizon
from framework.mdp.solvers.certification.induction_error import is_induction_accurate
from framework.mdp.solvers.solver import MDPSolver, SweepCallback


class FiniteHorizonSolver(MDPSolver):
    """A solver that uses backward induction whenever there is a time limit."""

    def check_compatibility(self, model: SparseModel, time_limit: int | None) -> None:
        pass

    def solve(
        self,
        model: SparseModel,
        discount: float,
        time_limit: int | None = None,
        callback: SweepCallback = lambda *_: None,
    ) -> MDPSolution:
        if not time_limit:
            return super().solve(model, discount, None, callback)
        sweeper, values = BellmanSweeper(model, discount), np.zeros((time_limit + 1, model.state_count))
        policy, bound, max_magnitude = np.empty((time_limit, model.state_count), np.int32), 0.0, 0.0
        for step in reversed(range(time_limit)):
            max_magnitude = max(max_magnitude, sweeper.sweep_greedy(values[step + 1], values[step])[2])
            policy[step], bound = sweeper.policy, bound + sweeper.bound_rounding_error(max_magnitude)
            callback(sweeper.sweeps, values[step])
        if (
            bound <= self.tolerance
            if self.tolerance
            else is_induction_accurate(model, sweeper.discount, values, bound, ~model.get_terminal_mask())
        ):
            return MDPSolution(values, policy, bound, sweeper.sweeps)
        solution = enclose_finite_horizon(model, sweeper.discount, time_limit, tolerance=self.tolerance)
        return solution._replace(sweeps=sweeper.sweeps + solution.sweeps)


class BackwardInduction(FiniteHorizonSolver, name="backward_induction"):
    """V[t] = max over a of r + discount P V[t + 1]: one sweep for each step of `env.time_limit`, last first."""

    def check_compatibility(self, model: SparseModel, time_limit: int | None) -> None:
        if not time_limit:
            raise ConfigError("", "needs env.time_limit. Without one, use value_iteration or fastest.")
