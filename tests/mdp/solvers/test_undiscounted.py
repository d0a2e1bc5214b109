"""Discount 1: zero-reward cycles, negative cycles, and infinite values."""

from fractions import Fraction

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse import csr_array
from support.small_mdps import RowsMDP, compute_exact_optimum, compute_max_error, draw_tabular_mdp

from framework.core.errors import ConfigError, RegretlabError
from framework.mdp.classic import RandomWalk, RiverSwim
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.problem import MDPProblem
from framework.mdp.solvers import (
    Enumeration,
    Fastest,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from framework.mdp.solvers.policy_evaluation import compute_start_value, evaluate_policy

SOLVERS = ValueIteration, PolicyIteration, ModifiedPolicyIteration, Fastest, Enumeration


@pytest.mark.parametrize(
    ("rows", "value", "action"),
    [
        pytest.param([(0, 0, 0, 1, 0), (0, 1, 1, 1, 1)], 1, 1, id="zero-reward cycle ties with exit"),
        pytest.param([(0, 0, 1, 1, -1), (0, 1, 0, 1, 0)], 0, 1, id="zero-reward cycle beats costly exit"),
        pytest.param([(0, 0, 0, 1, -1), (0, 1, 1, 1, -5)], -5, 1, id="the myopic policy is singular"),
        pytest.param([(0, 0, 0, 1, -1e-3), (0, 1, 1, 1, -1)], -1, 1, id="cycle with small cost"),
        pytest.param([(0, 0, 1, 1, 2), (1, 0, 1, 1, 0)], 2, 0, id="an absorbing state is not marked"),
        pytest.param([(0, 0, 0, 1, 0), (0, 1, 1, 1, 3), (1, 0, 2, 1, -2)], 1, 1, id="cost follows reward"),
        pytest.param(
            [(0, 0, 1, 1, 1), (1, 0, 0, 1, -2), (1, 1, 2, 1, 0)], 1, 0, id="cycle with negative total"
        ),
    ],
)
@pytest.mark.parametrize("solver", SOLVERS)
def test_cycles_have_expected_values_and_actions(solver, rows, value, action):
    model = RowsMDP(rows=rows).model
    actual = solver().solve(model, 1)
    assert abs(actual.values[0, 0] - value) <= actual.bound < 1e-9
    assert model.action[actual.policy[0, 0]] == action


@settings(max_examples=80)
@given(draw_tabular_mdp([0, 0, 0, -1, -1, -3, 1, 2]), st.sampled_from([None, 1e-3]))
def test_undiscounted_values_are_limit_of_discounted_values(env, tolerance):
    exact = compute_exact_optimum(env, 1 - Fraction(1, 10**40))
    if max(map(abs, exact)) > 1e20 or has_cancelling_cycle(env, exact):
        with pytest.raises(RegretlabError, match="discount below 1"):
            PolicyIteration().solve(env.model, 1)
        return
    for solver in SOLVERS:
        actual = solver(tolerance=tolerance).solve(env.model, 1)
        assert compute_max_error(actual.values[0], exact) <= actual.bound + 1e-30 and actual.bound <= (
            tolerance or 1e-8
        )
        if tolerance is None:
            assert (
                compute_max_error(
                    evaluate_policy(env.model, env.model.to_pair_probabilities(actual.policy), 1).values[0],
                    exact,
                )
                < 1e-8
            )


def has_cancelling_cycle(env, exact):
    """Whether optimal actions can avoid termination for ever, with a nonzero reward among them."""
    model, values = env.model, np.array(exact, float)
    pair_states = model.get_pair_states()
    pair_mask = values[pair_states] - model.compute_action_values(values, 1) < 1e-9
    for _ in range(model.pair_count):
        adjacency = (
            np.eye(model.state_count)
            + np.eye(model.state_count)[:, pair_states[pair_mask]]
            @ model.get_transition_matrix().toarray()[pair_mask]
        )
        is_reachable = np.linalg.matrix_power(adjacency, model.state_count) > 0
        pair_mask &= (model.get_transition_matrix().toarray() * ~is_reachable.T[pair_states]).sum(axis=1) == 0
    return model.expected_reward[pair_mask].any()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 0, 0, 1, -1)], "state 0 the episode cannot terminate"),
        (
            [(0, 0, 1, 1, 0), (1, 0, 1, 1, 1), (1, 1, 2, 1, 0)],
            "state [01] a nonterminating cycle has unbounded reward",
        ),
        ([(0, 0, 1, 1, 1), (1, 0, 0, 1, -1), (1, 1, 2, 1, -5)], "nonterminating cycle cancel"),
    ],
)
def test_infinite_value_is_rejected(rows, message):
    for solver in (Fastest, PolicyIteration):
        with pytest.raises(RegretlabError, match=message + ".*discount below 1"):
            solver().solve(RowsMDP(rows=rows).model, 1)


def test_continuing_problem_error_names_discount():
    with pytest.raises(ConfigError, match=r"^discount: .*env\.time_limit"):
        _ = MDPProblem(env=RiverSwim(), discount=1).optimal


def test_small_changes_are_not_mistaken_for_convergence():
    model = RowsMDP(rows=[(0, 0, 0, 1 - 2**-20, 0), (0, 0, 1, 2**-20, 1)]).model
    actual = Fastest(tolerance=1e-3).solve(model, 1)
    assert abs(actual.values[0, 0] - 1) <= actual.bound <= 1e-3
    walk = Fastest().solve(RandomWalk(size=19_999).model, 1)
    assert np.abs(walk.values[0, :-1] - np.arange(1, 20_000) / 20_000).max() <= walk.bound < 1e-6


def test_improper_policy_has_value_only_where_rewards_stop():
    rows = [(0, 0, 1, 0.5, 1), (0, 0, 2, 0.5, 1), (1, 0, 1, 1, -1), (2, 0, 2, 1, 0), (3, 0, 2, 1, 4)]
    np.testing.assert_equal(
        evaluate_policy(RowsMDP(rows=rows).model, np.ones(4), 1).values[0], [np.nan, np.nan, 0, 4]
    )


@pytest.mark.parametrize("length", [10, 40, 200])
def test_policy_with_exponential_episode_length_is_evaluated(length):
    """A walk with a 7:1 drift toward a reflecting boundary lasts about 7 ** length steps."""
    rows = [
        row for s in range(length) for row in ((s, 0, max(s - 1, 0), 7 / 8, -1), (s, 0, s + 1, 1 / 8, -1))
    ]
    expected = -float(sum(8 * (7 ** (state + 1) - 1) // 6 for state in range(length)))
    model = RowsMDP(rows=rows).model
    assert evaluate_policy(model, np.ones(length), 1).values[0, 0] == pytest.approx(expected, rel=1e-9)
    assert compute_start_value(model, np.ones((1, length)), 1, None) == pytest.approx(expected, rel=1e-9)
    assert Fastest().solve(model, 1).values[0, 0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("solver", [PolicyIteration, ModifiedPolicyIteration, Fastest, ValueIteration])
def test_advantage_below_double_precision_is_found(solver):
    """Quitting pays 0.5 in state 0. The walk reaches a reward of 1 surely, but after about 7 ** 60 steps."""
    rows = [(s, 1, max(s - 1, 0), 7 / 8, 0) for s in range(60)] + [(0, 0, 61, 1, 0.5), (60, 0, 61, 1, 1)]
    rows += [(s, 1, s + 1, 1 / 8, 0) for s in range(60)]
    model = RowsMDP(rows=rows).model
    solution = solver().solve(model, 1)
    assert solution.values[0, 0] == pytest.approx(1, rel=1e-9) and model.action[solution.policy[0, 0]] == 1


def create_lake(size, frozen_probability, seed):
    return Gymnasium(options={"desc": generate_random_map(size, frozen_probability, seed)}).model


def solve_linear_program(model):
    """The least V >= 0 with V >= r + P V, which is the greatest probability of reaching the goal."""
    pair_states = csr_array(
        (np.ones(model.pair_count), (np.arange(model.pair_count), model.get_pair_states())),
        model.get_transition_matrix().shape,
    )
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(
        np.ones(model.state_count),
        model.get_transition_matrix() - pair_states,
        -model.expected_reward,
        options=tolerances,
    ).x


@pytest.mark.parametrize("frozen_probability", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("seed", range(4))
def test_lake_values_match_linear_program(frozen_probability, seed):
    model = create_lake(16, frozen_probability, seed)
    expected = solve_linear_program(model)
    for solver in (Fastest, PolicyIteration):
        assert solver().solve(model, 1).values[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("size", "frozen_probability", "seed"), [(24, 0.9, 3), (32, 0.9, 0), (32, 0.9, 1), (64, 0.8, 0)]
)
def test_policy_for_large_lake_attains_values_that_no_action_improves(size, frozen_probability, seed):
    """A policy's value is at most V*, and a nonnegative V with no improving action is at least V*."""
    model = create_lake(size, frozen_probability, seed)
    values, policy, bound, _ = Fastest().solve(model, 1)
    assert bound < 1e-9 and 0 < values[0, 0] <= 1 + bound
    assert evaluate_policy(model, model.to_pair_probabilities(policy), 1).values == pytest.approx(
        values, rel=3e-9, abs=0
    )
    assert (
        model.compute_action_values(values[0], 1) <= values[0, model.get_pair_states()] * (1 + 2e-9)
    ).all()
