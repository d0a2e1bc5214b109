"""Each state's value is accurate relative to its own size, whatever the range of the rewards."""

from fractions import Fraction

import numpy as np
import pytest
from support.small_mdps import RowsMDP, compute_exact_optimum, compute_exact_values, get_policy_actions

from framework.core.errors import RegretlabError
from framework.mdp.classic import RandomMDP
from framework.mdp.model.sparse_model import TransitionColumns, build_model, create_start_distribution
from framework.mdp.problem import MDPProblem
from framework.mdp.solvers import (
    BackwardInduction,
    Enumeration,
    Fastest,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from framework.mdp.solvers.policy_evaluation import compute_start_value, evaluate_policy

SOLVERS = ValueIteration, PolicyIteration, ModifiedPolicyIteration, Fastest, Enumeration
SEEDS = range(20)
ALMOST_ONE = 1 - Fraction(1, 10**120)
MACHINE = [(0, 0, 0, 0.7, 10), (0, 0, 1, 0.3, 10), (1, 0, 1, 1, 2), (1, 1, 0, 1, -4)]
MACHINE_VALUE = 8.92 / 0.127


def create_table(seed):
    """Rewards span 1e-15 to 1e15. They repeat with both signs, so that large terms can cancel exactly."""
    rng = np.random.default_rng(seed)
    state_count, rows = int(rng.integers(2, 5)), []
    magnitudes = [0.0, 1e-15, 1e15, *10 ** rng.uniform(-15, 15, 3)]
    for state in range(state_count):
        for action in range(rng.integers(1, 4)):
            reward = rng.choice(magnitudes) * rng.choice([-1, -1, 1])
            for eighths in [(8,), (8,), (4, 4), (1, 7), (1, 2, 5)][rng.integers(5)]:
                rows.append((state, action, rng.integers(state_count + 1), eighths / 8, reward))
    return RowsMDP(rows=rows)


def assert_accurate(env, values, expected, bound=np.inf):
    smallest_reward = min((abs(row[4]) for row in env.rows if row[4]), default=0)
    for value, exact in zip(values, expected, strict=True):
        error = float(abs(Fraction(value) - exact))
        assert error <= 1e-9 * max(abs(exact), smallest_reward) and error <= bound + 1e-80


def compute_action_values(env, values, discount):
    action_values = {}
    for state, action, successor, probability, reward in env.rows:
        term = Fraction(probability) * (Fraction(reward) + Fraction(discount) * values[int(successor)])
        action_values[int(state), action] = action_values.get((int(state), action), 0) + term
    return action_values


@pytest.mark.parametrize("discount", [0, 0.5, 0.9, 0.99])
def test_discounted_optimum_matches_rational_arithmetic(discount):
    for env in map(create_table, SEEDS):
        expected = compute_exact_optimum(env, discount)
        for solver in SOLVERS:
            values, policy, bound, _ = solver().solve(env.model, discount)
            assert_accurate(env, values[0], expected, bound)
            assert_accurate(
                env, compute_exact_values(env, get_policy_actions(env.model, policy[0]), discount), expected
            )


@pytest.mark.parametrize("discount", [1 - 1e-7, 1 - 2**-53])
def test_discount_near_one_matches_rational_arithmetic(discount):
    for env in map(create_table, SEEDS):
        for solver in (Fastest, PolicyIteration, Enumeration):
            values, _, bound, _ = solver().solve(env.model, discount)
            assert_accurate(env, values[0], compute_exact_optimum(env, discount), bound)


def test_undiscounted_optimum_matches_rational_arithmetic():
    solved_count = 0
    for env in map(create_table, range(3 * len(SEEDS))):
        expected = compute_exact_optimum(env, ALMOST_ONE)
        if max(map(abs, expected)) > 1e60:
            with pytest.raises(RegretlabError, match="discount below 1"):
                Fastest().solve(env.model, 1)
            continue
        for solver in SOLVERS:
            try:
                values, _, bound, _ = solver(max_sweeps=3000).solve(env.model, 1)
            except RegretlabError as error:
                is_slow = solver in (ValueIteration, ModifiedPolicyIteration) and "max_sweeps" in str(error)
                assert is_slow or ("cancel" in str(error) and has_rewarded_optimal_cycle(env, expected))
            else:
                assert_accurate(env, values[0], expected, bound)
                solved_count += 1
    assert solved_count > 5 * len(SEEDS)


def has_rewarded_optimal_cycle(env, values):
    """Whether optimal actions can avoid termination for ever, with a nonzero reward among them."""
    pairs = {pair for pair, q in compute_action_values(env, values, 1).items() if values[pair[0]] - q < 1e-60}
    for _ in env.rows:
        states = {state for state, _ in pairs}
        pairs -= {row[:2] for row in env.rows if row[2] not in states}
    return any(row[4] for row in env.rows if row[:2] in pairs)


@pytest.mark.parametrize("discount", [0.5, 1])
def test_finite_horizon_matches_rational_arithmetic(discount):
    for env in map(create_table, SEEDS):
        model = env.model
        weights = 1 / np.diff(model.first_pair)[model.get_pair_states()]
        solution, evaluation = (
            BackwardInduction().solve(model, discount, 6),
            evaluate_policy(model, weights, discount, 6),
        )
        optimal = uniform = [Fraction(0)] * model.state_count
        for step in reversed(range(6)):
            by_state = [
                [
                    [q for (s, _), q in compute_action_values(env, v, discount).items() if s == state]
                    for state in range(model.state_count)
                ]
                for v in (optimal, uniform)
            ]
            optimal = [max(row, default=0) for row in by_state[0]]
            uniform = [sum(Fraction(1 / len(row)) * q for q in row) for row in by_state[1]]
            assert_accurate(env, solution.values[step], optimal, solution.bound)
            assert_accurate(env, evaluation.values[step], uniform, evaluation.bound)


@pytest.mark.parametrize("discount", [0.5, 0.99, 1 - 1e-12, 1])
def test_policy_evaluation_matches_rational_arithmetic(discount):
    for env in map(create_table, SEEDS):
        model = env.model
        policy = model.find_best_pairs(np.zeros(model.pair_count))
        expected = np.array(
            compute_exact_values(env, get_policy_actions(model, policy), min(discount, ALMOST_ONE))
        )
        values, bound = evaluate_policy(model, model.to_pair_probabilities(policy), discount)
        is_finite = ~np.isnan(values[0])
        assert_accurate(env, values[0, is_finite], expected[is_finite], bound)
        assert discount == 1 or is_finite.all()
        if is_finite[0]:
            assert_accurate(
                env,
                [compute_start_value(model, model.to_pair_probabilities(policy)[None], discount, None)],
                expected[:1],
            )


@pytest.mark.parametrize("penalty", [-1e9, -1e12, -1e30, -1e100])
@pytest.mark.parametrize("is_absorbing", [False, True], ids=["dominated action", "avoided state"])
def test_penalty_changes_neither_value_nor_regret(penalty, is_absorbing):
    rows = [(0, 1, 2, 1, 0), (2, 0, 2, 1, penalty)] if is_absorbing else [(0, 1, 0, 1, penalty)]
    env = RowsMDP(rows=MACHINE + rows)
    for solver in SOLVERS:
        values, policy, _, _ = solver().solve(env.model, 0.9)
        assert values[0, 0] == pytest.approx(MACHINE_VALUE, rel=1e-9)
        assert env.model.action[policy[0, :2]].tolist() == [0, 1]
    problem, worn_value = MDPProblem(env=env, discount=0.9), 0.9 * MACHINE_VALUE - 4
    assert abs(problem.optimal_value - MACHINE_VALUE) <= problem.optimal_value_bound < 1e-7
    assert problem.gaps[0, 1] == pytest.approx([0.1 * worn_value - 2, 0])


@pytest.mark.parametrize("solver", SOLVERS)
def test_cancellation_of_large_rewards_is_exact(solver):
    across_steps = [(0, 0, 1, 1, 1e30), (1, 0, 2, 1, 3), (2, 0, 3, 1, -1e30), (0, 1, 3, 1, 2)]
    across_outcomes = [(0, 0, 1, 0.25, 1e30), (0, 0, 1, 0.5, 6), (0, 0, 1, 0.25, -1e30), (0, 1, 1, 1, 2)]
    for rows in (across_steps, across_outcomes):
        assert solver().solve(RowsMDP(rows=rows).model, 1).values[0, 0] == pytest.approx(3, rel=1e-9)


@pytest.mark.parametrize("solver", SOLVERS[:-1])
def test_tiny_values_have_relative_accuracy(solver):
    rows = [(s, a, max(s + 2 * a - 1, 0), 1, s == 299 and a == 1) for s in range(300) for a in (0, 1)]
    values = solver().solve(RowsMDP(rows=rows).model, 0.5).values[0, :300]
    assert values == pytest.approx(0.5 ** np.arange(299, -1, -1), rel=1e-9, abs=0)


def test_avoided_state_does_not_affect_a_large_random_model():
    """Its linear systems are solved iteratively, since their LU factors are dense."""
    model = RandomMDP(states=3000).model
    rows = model.get_transitions(np.ones(model.pair_count, bool))
    added = (0, 3000), (model.pair_count, 0), (3000, 3000), (1.0, 1.0), (0.0, -1e30)
    extended = build_model(
        TransitionColumns(*map(np.append, rows[:5], added, strict=True)), create_start_distribution(0, 3001)
    )
    expected = PolicyIteration().solve(model, 0.95).values[0]
    assert Fastest().solve(extended, 0.95).values[0, :3000] == pytest.approx(expected, rel=1e-9)
