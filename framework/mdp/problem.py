"""An environment with its objective and, if it is tabular, its oracle."""

from functools import cached_property

import numpy as np

from framework.core.component import Component, Probability, get_display_name
from framework.core.errors import ConfigError
from framework.mdp.environment import MDP, Simulator, TabularMDP
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.solvers.bellman import EPSILON
from framework.mdp.solvers.certification.enclosure import (
    DISCOUNT_HINT,
    MDPSolution,
    NoFiniteValueError,
    compute_allowed_errors,
)
from framework.mdp.solvers.fastest import Fastest
from framework.mdp.solvers.policy_evaluation import average_over_start

MAX_TABLE_ENTRIES = 100_000_000


class MDPProblem(Component):
    env: MDP
    discount: Probability

    @property
    def has_oracle(self) -> bool:
        return self.env.get_table() is not None

    @property
    def table(self) -> TabularMDP:
        if (table := self.env.get_table()) is None:
            message = f"this needs a transition table, and {self.env.label} has none. {self.table_error}"
            raise ConfigError("env", message.rstrip())
        return table

    @property
    def table_error(self) -> str:
        """The reason why a tabular environment rejected its own table; otherwise empty."""
        try:
            _ = isinstance(self.env, TabularMDP) and self.env.model
        except ConfigError as error:
            return error.message
        return ""

    @property
    def model(self) -> SparseModel:
        return self.table.model

    @property
    def objective(self) -> str:
        if self.env.time_limit:
            return "finite-horizon"
        return "discounted" if self.discount < 1 else "until termination"

    @property
    def objective_note(self) -> str:
        steps = f" over {self.env.time_limit:,} steps" if self.env.time_limit else ""
        return f"Objective: expected return, {self.objective}{steps}, at discount {self.discount:g}."

    @cached_property
    def simulator(self) -> Simulator:
        simulator = self.env.create_simulator()
        if not (simulator.action_range or simulator.actions > 0):
            raise ConfigError(
                "env", f"{get_display_name(simulator)} must set `actions` to its number of actions."
            )
        return simulator

    @cached_property
    def optimal(self) -> MDPSolution:
        if self.env.time_limit:
            check_table_size((self.env.time_limit + 1) * self.model.state_count, "env.time_limit")
        try:
            return Fastest().solve(self.model, self.discount, self.env.time_limit)
        except NoFiniteValueError as error:
            state = self.table.describe_state(error.state)
            raise ConfigError(
                "discount", f"at 1, from state {state!r} {error.reason}. {DISCOUNT_HINT}"
            ) from None

    @property
    def optimal_value(self) -> float:
        return average_over_start(self.model, self.optimal.values[0])

    @property
    def optimal_value_bound(self) -> float:
        return average_over_start(self.model, self.compute_error_bounds(self.optimal.values[0]))

    def compute_error_bounds(self, values: np.ndarray) -> np.ndarray:
        """Return a bound on the error of each optimal value in `values`, whose last axis is the state."""
        magnitudes = np.full(self.model.state_count, np.inf if self.model.has_mixed_signs() else 0.0)
        allowed = compute_allowed_errors(self.model, values, magnitudes)
        return np.where(self.model.get_terminal_mask(), 0.0, np.minimum(allowed, self.optimal.bound))

    @cached_property
    def gaps(self) -> np.ndarray:
        """V*(s) - Q*(s, a) by (steps taken, state, slot). A gap within the oracle's error bound is 0."""
        model, values = self.model, self.optimal.values
        check_table_size(len(values) * model.state_count * self.simulator.actions, "env")
        pair_states, matrix, gaps = model.get_pair_states(), model.get_transition_matrix(), []
        values_by_step = values[1:] if self.env.time_limit else values
        for next_values, bounds in zip(
            values_by_step, self.compute_error_bounds(values_by_step), strict=True
        ):
            action_values = model.compute_action_values(next_values, self.discount)
            errors = self.discount * (matrix @ bounds) + 4 * EPSILON * np.abs(action_values)
            is_suboptimal = (
                action_values + errors < model.reduce_pairs(np.maximum, action_values - errors)[pair_states]
            )
            gap = model.reduce_pairs(np.maximum, action_values)[pair_states] - action_values
            gaps.append(np.where(is_suboptimal, gap, 0.0))
        return self.arrange_by_slot(np.array(gaps))

    def arrange_by_slot(self, by_pair: np.ndarray) -> np.ndarray:
        """Reshape from (row, pair) to (row, state, slot), with 0 where a state has no such slot."""
        by_slot = np.zeros((len(by_pair), self.model.state_count, self.simulator.actions))
        by_slot[:, self.model.get_pair_states(), self.model.get_pair_slots()] = by_pair
        return by_slot


def check_table_size(entry_count: int, key: str) -> None:
    if entry_count > MAX_TABLE_ENTRIES:
        raise ConfigError(
            key, f"this needs a table of {entry_count:,} entries; the limit is {MAX_TABLE_ENTRIES:,}."
        )
