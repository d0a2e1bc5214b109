"""Solvers against published values, QuantEcon and rational arithmetic."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from support.small_mdps import (
    RowsMDP,
    compute_exact_optimum,
    compute_exact_values,
    compute_max_error,
    draw_tabular_mdp,
    get_policy_actions,
)

from framework.core.errors import ConfigError, RegretlabError
from framework.core.jit.kernel import Kernel
from framework.mdp.classic import RandomMDP, RandomWalk
from framework.mdp.grid import GridWorld
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.hedging import Hedging
from framework.mdp.heuristic_policies import RandomPolicy
from framework.mdp.problem import MDPProblem
from framework.mdp.sailing import Sailing
from framework.mdp.solvers import (
    BackwardInduction,
    Enumeration,
    Fastest,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from framework.mdp.solvers.policy_evaluation import average_over_start, compute_start_value, evaluate_policy

ITERATIVE = ValueIteration, PolicyIteration, ModifiedPolicyIteration, Fastest
ALL = (*ITERATIVE, Enumeration)
GYMNASIUM = {  # at discount 0.99, at 1, and at 1 within the time limit
    "FrozenLake-v1": (0.5420259320, 14 / 17, 0.7441902878),
    "FrozenLake8x8-v1": (0.4146403618, 1, 0.9132201502),
    "Taxi-v4": (6.3274643149, 7.93, 7.93),
    "CliffWalking-v1": (-12.2478977001, -13, None),
}


def assert_optimal(solver, model, discount, expected, decimals, time_limit=None):
    """Check the optimal values, and the values of the returned policy."""
    actual = solver.solve(model, discount, time_limit)
    followed = evaluate_policy(model, model.to_pair_probabilities(actual.policy), discount, time_limit)
    for values in (actual.values, followed.values):
        assert average_over_start(model, values[0]) == pytest.approx(
            expected, abs=0.5 * 10**-decimals + actual.bound
        )
    assert actual.bound < 1e-8


@pytest.mark.parametrize("name", GYMNASIUM)
def test_gymnasium_values(name):
    env, (discounted, undiscounted, limited) = Gymnasium(id=name), GYMNASIUM[name]
    for solver in ITERATIVE:
        assert_optimal(solver(), env.model, 0.99, discounted, 10)
        assert_optimal(solver(), env.model, 1, undiscounted, 10)
    for solver in (BackwardInduction, Fastest) if limited else ():
        assert_optimal(solver(), env.model, 1, limited, 10, env.get_episode_limit())


@pytest.mark.parametrize(("size", "cost"), [(5, 17.749652), (10, 37.350756), (20, 74.614422)])
def test_sailing_costs(size, cost):
    for solver in ITERATIVE:
        assert_optimal(solver(), Sailing(size=size).model, 1, -cost, 6)


@pytest.mark.parametrize(
    ("steps", "price", "min_error"), [(20, 0.02783534, 1.995691e-5), (60, 0.04839362, 2.603315e-5)]
)
def test_hedging_prices_and_errors(steps, price, min_error):
    env = Hedging(steps=steps)
    assert env.lattice.probabilities == pytest.approx([0.25278355, 0.49998459, 0.24723186], abs=5e-9)
    assert env.price == pytest.approx(price, abs=5e-9)
    assert_optimal(Fastest(), env.model, 1, -min_error, 11)


def test_random_walk_values():
    model = RandomWalk().model
    for values in (evaluate_policy(model, np.ones(5), 1).values, Fastest().solve(model, 1).values):
        assert values[0, :5] == pytest.approx(np.arange(1, 6) / 6, abs=1e-10)


@pytest.mark.parametrize(
    ("states", "actions", "successors", "discount"),
    [(1, 2, 1, 0.5), (30, 3, 1, 0.999), (200, 4, 5, 0.99), (300, 2, 20, 0.9), (50, 5, 2, 0.01)],
)
def test_agreement_with_quantecon(states, actions, successors, discount):
    from quantecon.markov import DiscreteDP, backward_induction

    model = RandomMDP(states=states, actions=actions, successors=successors, instance=states).model
    peer = DiscreteDP(
        model.expected_reward,
        csr_matrix(model.get_transition_matrix()),
        discount,
        model.get_pair_states(),
        model.action,
    )
    reference = peer.solve("policy_iteration")
    for solver in ITERATIVE:
        actual = solver().solve(model, discount)
        assert np.abs(actual.values[0] - reference.v).max() <= actual.bound + 1e-12 / (1 - discount) < 1e-7
        assert model.action[actual.policy[0]].tolist() == reference.sigma.tolist()
    actual, (values, policies) = BackwardInduction().solve(model, discount, 5), backward_induction(peer, 5)
    assert actual.values == pytest.approx(values, abs=1e-13)
    assert (model.action[actual.policy] == policies).all()


@given(draw_tabular_mdp(), st.sampled_from([0, 0.5, 0.9, 0.99]), st.sampled_from([None, 1e-6, 0.5]))
def test_bounds_hold_in_rational_arithmetic(env, discount, tolerance):
    exact = compute_exact_optimum(env, discount)
    for solver in ALL:
        actual = solver(tolerance=tolerance).solve(env.model, discount)
        assert compute_max_error(actual.values[0], exact) <= actual.bound <= (tolerance or 1e-8)
        if tolerance is None:
            assert (
                compute_max_error(
                    exact,
                    compute_exact_values(env, get_policy_actions(env.model, actual.policy[0]), discount),
                )
                < 1e-8
            )


@given(draw_tabular_mdp(), st.sampled_from([0.3, 1]), st.integers(1, 12))
def test_bounds_hold_under_a_time_limit(env, discount, limit):
    exact = [Fraction(0)] * env.model.state_count
    for _ in range(limit):
        action_values = {}
        for state, action, successor, probability, reward in env.rows:
            term = Fraction(probability) * (Fraction(reward) + Fraction(discount) * exact[int(successor)])
            action_values[state, action] = action_values.get((state, action), 0) + term
        exact = [
            max((q for (s, _), q in action_values.items() if s == state), default=0)
            for state in range(len(exact))
        ]
    actual = BackwardInduction().solve(env.model, discount, limit)
    followed = evaluate_policy(env.model, env.model.to_pair_probabilities(actual.policy), discount, limit)
    assert (
        compute_max_error(actual.values[0], exact) <= actual.bound
        and compute_max_error(followed.values[0], exact) <= 1e-12
    )


@given(draw_tabular_mdp(), st.sampled_from([0.5, 0.999999]))
def test_policy_evaluation_error_is_within_bound(env, discount):
    model = env.model
    policy = model.find_best_pairs(np.zeros(model.pair_count))
    exact = compute_exact_values(env, get_policy_actions(model, policy), discount)
    actual = evaluate_policy(model, model.to_pair_probabilities(policy), discount)
    assert compute_max_error(actual.values[0], exact) <= actual.bound
    assert (
        compute_max_error(
            [compute_start_value(model, model.to_pair_probabilities(policy)[None], discount, None)], exact[:1]
        )
        <= actual.bound + 1e-15
    )


@pytest.mark.parametrize("solver", ALL)
def test_discount_near_one_does_not_stop_early(solver):
    for other in ([], [(1, 0, 1, 1, 0)]):  # with one state the span of the changes is 0 from the start
        actual = solver().solve(RowsMDP(rows=[(0, 0, 0, 1, 1), *other]).model, 0.999)
        assert actual.values[0, 0] == pytest.approx(1000, abs=1e-7)


def test_exceeding_max_sweeps_raises():
    with pytest.raises(RegretlabError, match="No certified answer after max_sweeps=250"):
        ValueIteration(max_sweeps=250).solve(RowsMDP(rows=[(0, 0, 0, 1, 1), (1, 0, 1, 1, 0)]).model, 0.999)


def test_tolerance_below_rounding_error_raises():
    with pytest.raises(RegretlabError, match="cannot be certified"):
        Fastest(tolerance=1e-15).solve(RandomMDP().model, 0.99)


def test_early_span_convergence_gives_correct_values():
    model = RandomMDP(states=50, successors=50).model
    early = ValueIteration(tolerance=1e-3).solve(model, 0.999)
    assert early.sweeps < 20 and early.values == pytest.approx(
        PolicyIteration().solve(model, 0.999).values, abs=1e-3
    )


@pytest.mark.parametrize("discount", [0.9, 0.9999, 1])
def test_policy_iteration_does_not_cycle_on_ties(discount):
    symmetric = GridWorld(map="/".join(["S" + "." * 14, *["." * 15] * 13, "." * 14 + "G"]), slip=2 / 3).model
    assert PolicyIteration(max_sweeps=100).solve(symmetric, discount).bound < 1e-8
    rows = [(0, 0, 0, 0.3, 0.1 + 0.2), (0, 0, 1, 0.7, 0.3), (0, 1, 0, 0.1 + 0.2, 0.3), (0, 1, 1, 0.7, 0.3)]
    assert PolicyIteration(max_sweeps=6).solve(RowsMDP(rows=rows).model, discount).values[
        0, 0
    ] == pytest.approx(0.3 / (1 - 0.3 * discount))


@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.filterwarnings("error")
def test_all_zero_rewards(discount):
    for solver in ALL:
        actual = solver().solve(
            RowsMDP(rows=[(0, 0, 1, 1, 0), (0, 1, 0, 1, 0), (1, 0, 0, 1, 0)]).model, discount
        )
        assert not actual.values.any() and actual.bound == 0


def test_memory_is_proportional_to_the_transitions():
    """A dense matrix of these states would take 80 GB."""
    tracemalloc.start()
    model = RandomMDP(states=100_000, actions=2, successors=3).model
    fastest = Fastest().solve(model, 0.9)
    exact = PolicyIteration().solve(model, 0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(model.successor)
    assert np.abs(fastest.values - exact.values).max() <= fastest.bound + exact.bound < 1e-9


def test_compiled_and_interpreted_sweeps_match(monkeypatch):
    def iterate_results():
        for env, discount in ((GridWorld(), 1), (GridWorld(), 0.9), (RandomMDP(states=9), 0.9)):
            yield Fastest().solve(env.model, discount)
            for limit in (None, 4):
                yield compute_start_value(
                    env.model, RandomPolicy().compute_pair_probabilities(env)[None], discount, limit
                )

    compiled_result = list(iterate_results())
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
    np.testing.assert_equal(list(iterate_results()), compiled_result)


@pytest.mark.parametrize(
    ("solver", "limit", "message"),
    [
        (PolicyIteration, 5, "backward_induction"),
        (BackwardInduction, None, "needs env.time_limit"),
        (Enumeration, None, "policies"),
    ],
)
def test_solver_rejects_unsupported_problem(solver, limit, message):
    with pytest.raises(ConfigError, match=message):
        solver().solve(RandomMDP().model, 0.9, limit)


def test_oversized_model_is_rejected_before_allocation():
    with pytest.raises(ConfigError, match="transitions"):
        RandomMDP(states=10**9)
    with pytest.raises(ConfigError, match=r"env\.time_limit"):
        _ = MDPProblem(env=Sailing(time_limit=10**6), discount=1).optimal
