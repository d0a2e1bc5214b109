"""MDPs small enough to solve manually, and oracles that share no code with the product."""

import itertools
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from framework import Simulator, compiled
from framework.mdp.environment import TabularMDP
from framework.mdp.model.sparse_model import TransitionColumns, build_model, create_start_distribution


class RowsMDP(TabularMDP):
    """Rows of (state, action, successor, probability, reward), starting in state 0."""

    rows: tuple[tuple[float, ...], ...]

    def build_model(self):
        columns = np.array(self.rows).T
        return build_model(
            TransitionColumns(*columns), create_start_distribution(0, int(columns[[0, 2]].max()) + 1)
        )


def make_interpreted(component):
    """Return a copy of `component` that runs interpreted."""
    return type(f"Plain{type(component).__name__}", (type(component),), {})(**component.get_field_values())


def is_within_interval(estimate, expected, widths=2.0):
    """Whether `expected` lies within `widths` half-widths: at 2, a false failure has probability 1e-4."""
    return abs(estimate["mean"] - expected) <= widths * (estimate["high"] - estimate["low"]) / 2


class Dart(Simulator):
    """Two actions in [-1, 1]. Each outcome adds Gaussian noise, and its cost is its squared distance from 0.3."""

    action_range = (-1.0, 1.0)
    continuous_outcomes = True

    def start(self, rng):
        return 0, 0.0

    def step(self, state, action, rng):
        hit = action + 0.1 * rng.normal()
        return (state[0] + 1, hit), -((hit - 0.3) ** 2), state[0] == 1


@compiled
class CompiledDart(Dart):
    pass


class Forecast(Simulator):
    """Take 0.6 now, or observe a uniform number and then guess its half, for a reward of 1.

    Only a planner that revisits an outcome can find that observing has value 1, and not 1/2.
    """

    actions = 2
    continuous_outcomes = True

    def start(self, rng):
        return -1.0

    def step(self, state, action, rng):
        if state < 0:
            return rng.random(), 0.6 * (action == 0), action == 0
        return state, 1.0 * (action == (state > 0.5)), True


@st.composite
def draw_tabular_mdp(draw, rewards=range(-3, 4)):
    """Up to 4 states and a terminal one, with cycles, ties and varying action counts. Probabilities are in eighths."""
    states, rows = draw(st.integers(1, 4)), []
    for state in range(states):
        for action in range(draw(st.integers(1, 3))):
            reward = draw(st.sampled_from(rewards))
            for eighths in draw(st.sampled_from([(8,), (8,), (4, 4), (1, 7), (1, 2, 5)])):
                rows.append((state, action, draw(st.integers(0, states)), eighths / 8, reward))
    return RowsMDP(rows=rows)


def compute_exact_values(env, policy, discount):
    """Return the values of `policy` in rational arithmetic; None if the equations are singular."""
    size = env.model.state_count
    system = [[Fraction(row == column) for column in range(size + 1)] for row in range(size)]
    for state, action, successor, probability, reward in env.rows:
        if policy[int(state)] == action:
            system[int(state)][int(successor)] -= Fraction(discount) * Fraction(probability)
            system[int(state)][size] += Fraction(probability) * Fraction(reward)
    for pivot in range(size):
        if system[pivot][pivot] == 0:
            return None
        pivot_row = system[pivot] = [entry / system[pivot][pivot] for entry in system[pivot]]
        for row in set(range(size)) - {pivot}:
            system[row] = [
                entry - system[row][pivot] * pivot_entry
                for entry, pivot_entry in zip(system[row], pivot_row, strict=True)
            ]
    return [row[size] for row in system]


def compute_exact_optimum(env, discount):
    """Return each state's maximum value over all deterministic policies, in rational arithmetic."""
    options = [
        {row[1] for row in env.rows if row[0] == state} or {None} for state in range(env.model.state_count)
    ]
    values = [compute_exact_values(env, policy, discount) for policy in itertools.product(*options)]
    return [max(column) for column in zip(*filter(None, values), strict=True)]


def compute_max_error(values, exact):
    return max(abs(Fraction(value) - expected) for value, expected in zip(values, exact, strict=True))


def get_policy_actions(model, policy):
    return [model.action[pair] if pair >= 0 else None for pair in policy]
