"""The work unit of exact solving: one solver or heuristic policy, with its error after each sweep."""

import time

import numpy as np

from framework.core.component_errors import wrap_component_error
from framework.core.work_unit import Arrays
from framework.mdp.classic import BarOrLecture
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.problem import MDPProblem
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.policy_evaluation import average_over_start, evaluate_policy
from framework.mdp.solvers.policy_iteration import PolicyIteration
from framework.mdp.solvers.solver import MDPSolver

_ERROR_SAMPLE_RATIO = 1.03


def _warm_up(problem: MDPProblem) -> None:
    """Load the compiled sweeps and SciPy's solvers, so that the first agent's timing excludes that."""
    sweeper, small_model = BellmanSweeper(problem.model, problem.discount), BarOrLecture().model
    sweeper.sweep_in_place(sweeper.find_absorbing_states() * 0.0, 1)
    PolicyIteration().solve(small_model, 1.0)


def run_solver(agent: MDPSolver | RuleOfThumb, problem: MDPProblem) -> Arrays:
    """Return `metrics` (start value, error bound, sweeps), `seconds`, and `errors` as rows of (sweeps, error)."""
    model, objective = problem.model, (problem.discount, problem.env.time_limit)
    optimal, callback_seconds = problem.optimal.values[0], 0.0
    errors: dict[float, float] = {}

    def record_error(sweeps: float, values: np.ndarray) -> None:
        nonlocal callback_seconds
        if sweeps >= _ERROR_SAMPLE_RATIO * max(errors, default=0.0):
            callback_started = time.perf_counter()
            errors[sweeps] = np.abs(values - optimal).max()
            callback_seconds += time.perf_counter() - callback_started

    _warm_up(problem)
    started = time.perf_counter()
    if isinstance(agent, MDPSolver):
        try:
            values, _, bound, sweeps = agent.solve(model, *objective, record_error)
        except Exception as error:
            raise wrap_component_error(error, "to solve the MDP", agent) from error
        errors[sweeps] = np.abs(values[0] - optimal).max()
    else:
        values, bound = evaluate_policy(model, agent.compute_pair_probabilities(problem.table), *objective)
        sweeps = 0.0
    seconds = time.perf_counter() - started - callback_seconds
    return {
        "metrics": np.array([average_over_start(model, values[0]), bound, sweeps]),
        "seconds": np.array([seconds]),
        "errors": np.array(list(errors.items())).reshape(-1, 2),
    }
