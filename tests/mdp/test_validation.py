"""`framework.check`, and a launch, on invalid simulators and learners."""

import random

import numpy as np
import pytest
from support.small_mdps import CompiledDart, Dart, Forecast

import framework
from framework import Learner, Simulator, compiled
from framework.core.errors import ComponentError, ConfigError
from framework.mdp.classic import BarOrLecture
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.search.flat_monte_carlo import FlatMonteCarlo


class Corridor(Simulator):
    actions = 2
    states = 4
    reward_range = (0.0, 1.0)

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        successor = state + action * rng.integers(2)
        return successor % 4, float(successor == 4), successor == 4


def create_variant(base, **members):
    return type("Mine", (base,), members)()


def step_with_hidden_state(self, state, action, rng, count=iter(range(10**9))):  # noqa: B008
    return next(count) % 4, 0.0, False


def step_in_place(self, state, action, rng):
    state[0] = (state[0] + 1) % 4
    return state, 0.0, False


@pytest.mark.parametrize(
    "env",
    [Corridor(), Dart(), CompiledDart(), Forecast(), BarOrLecture(), Gymnasium(id="Blackjack-v1")],
    ids=type,
)
def test_valid_environments_pass_check(env):
    assert framework.check(env) is None


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"start": lambda self, rng: random.randrange(4)}, "start must draw only from `rng`"),
        ({"step": lambda self, state, action, rng: (0, random.random(), False)}, "depend only on `state`"),
        ({"step": step_with_hidden_state}, "depend only on `state`"),
        (
            {
                "start": lambda self, rng: [0],
                "identify": lambda self, state: state[0],
                "step": step_in_place,
            },
            "must not modify its argument",
        ),
        ({"step": lambda self, state, action, rng: (0, 0.0, False, False, {})}, r"\(state, reward, ended\)"),
        ({"step": lambda self, state, action, rng: (0, False, 1.0)}, "True or False"),
        ({"step": lambda self, state, action, rng: (0, np.nan, False)}, "not a finite number"),
        ({"reward_range": (0.0, 0.5)}, "outside `reward_range`"),
        ({"states": 3}, "below 3, not 3"),
        ({"identify": lambda self, state: state // 2}, "returns 0 for this state and for 0"),
        ({"is_legal": lambda self, state, action: state < 2}, "in state 2: .*no legal action"),
        (
            {"step": lambda self, state, action, rng: 1 / 0},
            r"ZeroDivisionError.*\n  test_validation.py, line",
        ),
    ],
)
def test_check_detects_invalid_simulator(members, message):
    with pytest.raises(ComponentError, match=message):
        framework.check(create_variant(Corridor, **members))


def test_check_detects_compiled_integer_overflow():
    @compiled
    class Wrapping(Corridor):
        def step(self, state, action, rng):
            return 1, float((state + 2**62) * 2 > 0), False

    with pytest.raises(ComponentError, match="differently compiled and interpreted"):
        framework.check(Wrapping)


@pytest.mark.parametrize(
    ("members", "agent", "message"),
    [
        ({"step": lambda self, state, action, rng: (0, np.nan, False)}, "q_learning", "not a finite number"),
        (
            {"step": lambda self, state, action, rng: (0, np.inf, False)},
            FlatMonteCarlo,
            "not a finite number",
        ),
        ({"states": 2}, "q_learning", "below `states`"),
        ({"states": 0}, "q_learning", "needs Mine to set `states`"),
        ({"actions": 0}, "q_learning", "must set `actions`"),
        ({"reward_range": None}, "posterior_sampling", "reward_range"),
        ({}, "fastest", "needs a transition table"),
    ],
)
def test_launch_fails_on_invalid_simulator(run, members, agent, message):
    with pytest.raises((ComponentError, ConfigError), match=message):
        run("mdp_learn", "runs=1", "horizon=500", env=create_variant(Corridor, **members), agents=[agent])


class NoOpLearner(Learner):
    def learn(self, memory, step):
        pass


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"act": lambda self, memory, simulator, now, rng: 1}, "not legal"),
        ({"act": lambda self, memory, simulator, now, rng: 0.5}, "not legal"),
        (
            {
                "act": lambda self, memory, simulator, now, rng: random.randrange(
                    simulator.count_actions(now.state)
                )
            },
            "two results for one run",
        ),
        ({"learn": lambda self, memory, step: memory.values.fill(np.nan)}, "became NaN"),
    ],
)
def test_check_detects_invalid_learner(members, message):
    framework.check(NoOpLearner)
    with pytest.raises(ComponentError, match=message):
        framework.check(create_variant(NoOpLearner, **members))
