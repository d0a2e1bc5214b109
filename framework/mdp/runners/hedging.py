"""The work unit of the hedging experiment: one agent on price paths that all agents share."""

from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np

from framework.core.component import Agent, Component
from framework.core.component_errors import wrap_component_error
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.core.work_unit import Arrays
from framework.mdp.hedging import HOLDINGS, Book, ContinuousHedging, Hedging
from framework.mdp.heuristic_policies import compute_policy
from framework.mdp.model.sampling import compute_cumulative_probabilities, sample_index
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import PLANNER_TYPES, PlanningSetup, is_widening
from framework.mdp.solvers.policy_evaluation import compute_start_value

_MOVES = np.array([-1, 0, 1])


class HedgingSetup(Component):
    """A solver, heuristic policy or planner on a hedging problem. With widening, holdings are continuous."""

    agent: Agent
    problem: MDPProblem
    lookahead: int | None = None
    search_depth: int | None = None

    def validate(self) -> None:
        _ = self.planning if self.is_planner else self.weights

    @property
    def env(self) -> Hedging:
        return cast(Hedging, self.problem.env)

    @property
    def is_planner(self) -> bool:
        return isinstance(self.agent, PLANNER_TYPES)

    @property
    def is_continuous(self) -> bool:
        return is_widening(self.agent)

    @cached_property
    def planning(self) -> PlanningSetup:
        env = self.env
        continuous_problem = MDPProblem(env=ContinuousHedging(lattice=env.lattice), discount=1.0)
        return PlanningSetup(
            agent=self.agent,
            problem=continuous_problem if self.is_continuous else self.problem,
            lookahead=self.lookahead,
            search_depth=self.search_depth,
        )

    @cached_property
    def weights(self) -> np.ndarray:
        return compute_policy(self.agent, self.problem)  # type: ignore[arg-type]

    @property
    def runs_compiled(self) -> bool:
        return not self.is_planner or self.planning.runs_compiled

    def compute_exact_value(self) -> float | None:
        return None if self.is_planner else compute_start_value(self.problem.model, self.weights, 1.0, None)

    def create_chooser(self) -> Callable[[Book, int], float]:
        """Return a function from a state and a random key to the new holding."""
        env = self.env
        first = env.model.first_pair
        thresholds = (
            np.zeros(0) if self.is_planner else compute_cumulative_probabilities(self.weights[0], first)
        )

        def choose_holding(book: Book, key: int) -> float:
            if self.is_continuous:
                return self.planning.decide(book, book.day, key)[0]
            state = env.get_state_index(book.day, book.level, round(10 * book.holding) + 10)
            if self.is_planner:
                return float(HOLDINGS[self.planning.decide(state, book.day, key)[0]])
            pair = sample_index(thresholds, first[state], first[state + 1], Random.from_key(key))
            return float(HOLDINGS[pair - first[state]])

        return choose_holding


def simulate_hedges(setup: HedgingSetup, seed: int, runs: range) -> Arrays:
    """Return for each run the final profit after fees, the fees, and the sum of daily expected rewards."""
    env = setup.env
    lattice, choose_holding, totals = env.lattice, setup.create_chooser(), np.zeros((len(runs), 3))
    for total, run in zip(totals, runs, strict=True):
        environment_rng, book = Random.from_key(seed, run, StreamKind.ENVIRONMENT), Book(0, 0, 0.0)
        for day in range(env.steps):
            try:
                holding = choose_holding(book, derive_stream_key(seed, run, StreamKind.AGENT, day))
            except Exception as error:
                raise wrap_component_error(error, f"in run {run} on day {day}", setup.agent) from error
            move = lattice.sample_move(environment_rng)
            fee = lattice.compute_fee(book.level, book.holding, holding)
            expected = (lattice.probabilities * lattice.compute_reward(*book, _MOVES, holding)).sum()
            total += lattice.compute_gain(day, book.level, move, holding) - fee, fee, expected
            book = Book(day + 1, book.level + move, holding)
    return dict(zip(("profit", "fees", "return"), totals.T.copy(), strict=True))
