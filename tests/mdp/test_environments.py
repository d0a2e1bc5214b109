"""The transitions and optimal values of the built-in environments."""

import math

import pytest

from framework.mdp.classic import BarOrLecture, RiverSwim
from framework.mdp.grid import Cliff, GridWorld
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.hedging import Book, Hedging
from framework.mdp.heuristic_policies import DeltaHedge, Myopic
from framework.mdp.problem import MDPProblem
from framework.mdp.sailing import Boat, Sailing
from framework.mdp.solvers.policy_evaluation import compute_start_value


def get_outcomes(env, state, action):
    """Return {successor: (probability, reward)}, with states and actions given by label."""
    model = env.model
    state_index = next(
        state_index for state_index in range(model.state_count) if env.describe_state(state_index) == state
    )
    for pair in range(*model.first_pair[state_index : state_index + 2]):
        if env.get_action_names()[model.action[pair]] == action:
            rows = range(*model.first_outcome[pair : pair + 2])
            return {
                env.describe_state(int(model.successor[row])): (model.probability[row], model.reward[row])
                for row in rows
            }
    return None


def compute_optimal_value(env, discount=1):
    return MDPProblem(env=env, discount=discount).optimal_value


def test_terminated_flag_ends_episode_in_state_with_actions():
    """Without the flag these are 835 and -100."""
    assert (
        compute_optimal_value(Gymnasium(id="Taxi-v4"), 0.99) < 7
        and compute_optimal_value(Gymnasium(id="CliffWalking-v1"), 0.99) > -13
    )


def test_grid_values_match_gymnasium():
    lake = GridWorld(map="SFFF/FHFH/FFFH/HFFG", slip=2 / 3, step_reward=0, hole_reward=0)
    assert compute_optimal_value(lake, 0.99) == pytest.approx(0.5420259320, abs=1e-10)
    assert compute_optimal_value(Cliff(), 0.99) == pytest.approx(-12.2478977001, abs=1e-10)
    assert get_outcomes(Cliff(), (3, 0), "right") == {(3, 0): (1, -100)}


def test_sailing_transitions_and_costs():
    lake = Sailing(size=3)
    cost = 4 * math.sqrt(2) + 3  # 135 degrees from a wind to the south, on a diagonal, changing tack
    assert get_outcomes(lake, Boat(0, 0, 4, 1), "NE") == {
        Boat(1, 1, wind, 2): pytest.approx((probability, -cost))
        for wind, probability in ((3, 0.4), (4, 0.2), (5, 0.4))
    }
    assert get_outcomes(lake, Boat(0, 0, 0, 2), "N")[Boat(0, 1, 7, 0)] == pytest.approx((0.3, -1))
    assert (
        get_outcomes(lake, Boat(0, 0, 4, 0), "N") is None
        and get_outcomes(lake, Boat(0, 0, 6, 0), "W") is None
    )


def test_myopic_policy_is_suboptimal_in_bar_or_lecture():
    env = BarOrLecture()
    assert compute_start_value(
        env.model, Myopic().compute_pair_probabilities(env)[None], 1, None
    ) == pytest.approx(1 + 0.2 * 5)
    assert compute_optimal_value(env) == pytest.approx(0.9 * 5) and compute_optimal_value(
        env, 0.25
    ) == pytest.approx(1.25)


def test_river_swim_optimum_depends_on_time_limit():
    assert compute_optimal_value(RiverSwim(time_limit=5)) == pytest.approx(5 * 0.005)
    assert compute_optimal_value(RiverSwim(size=2, time_limit=2)) == pytest.approx(0.6 * 0.6 + 0.4 * 0.005)


def test_daily_squared_errors_sum_to_squared_final_error():
    env, paths = Hedging(steps=5), [(0, 1.0, Hedging(steps=5).price)]
    up = math.exp(0.3 * math.sqrt(2 / 365))
    for day in range(5):
        paths = [
            (
                level + move,
                weight * probability,
                cash + env.get_delta(Book(day, level, 0)) * up**level * (up**move - 1),
            )
            for level, weight, cash in paths
            for move, probability in zip((-1, 0, 1), env.lattice.probabilities, strict=True)
        ]
    squared = sum(weight * (cash - max(up**level - 1, 0)) ** 2 for level, weight, cash in paths)
    assert compute_start_value(
        env.model, DeltaHedge().compute_pair_probabilities(env)[None], 1, None
    ) == pytest.approx(-squared, rel=1e-9)


def test_trading_cost_is_proportional_to_holding_change():
    free, costly = Hedging(steps=3), Hedging(steps=3, cost=0.02, cost_weight=0.5)
    spot = math.exp(0.3 * math.sqrt(2 / 365))
    before, successor = get_outcomes(free, Book(1, 1, 0), 0.7), get_outcomes(costly, Book(1, 1, 0.4), 0.7)
    for level in (0, 1, 2):
        assert before[Book(2, level, 0)][1] - successor[Book(2, level, 0.7)][1] == pytest.approx(
            0.5 * 0.02 * spot * 0.3
        )
    assert compute_optimal_value(Hedging(steps=3, cost=0.02, cost_weight=0)) == pytest.approx(
        compute_optimal_value(free)
    )
