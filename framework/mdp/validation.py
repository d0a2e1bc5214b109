"""Validates a user's simulator with random episodes, and a user's learner with short runs."""

import math
from functools import partial
from numbers import Integral, Real

import numpy as np

from framework.core.code_digest import digest_values
from framework.core.component_errors import wrap_component_errors
from framework.core.jit.kernel import Kernel
from framework.core.numerics.moments import Moments, get_checkpoint_steps
from framework.core.numerics.random import Random
from framework.core.validation import RunTrace, check_repeatability, require
from framework.games.game import State
from framework.mdp.classic import BarOrLecture, RiverSwim
from framework.mdp.environment import MDP, Simulator
from framework.mdp.learners.learner import Learner
from framework.mdp.planners.game_adapter import TERMINAL_OUTCOME
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.training import TrainingSetup, run_training

_EPISODE_COUNT = 30
_EPISODE_STEPS = 100
_START_REPEAT_COUNT = 20
_HORIZON = 300


def check_mdp(env: MDP) -> None:
    """Raise `ComponentError` at the first step that breaks the contract of `Simulator`.

    A table is validated when it is built. A compiled simulator must match its interpreted results.
    """
    simulator = MDPProblem(env=env, discount=1).simulator
    states_by_index: dict[int, State] = {}
    for episode in range(0 if simulator.is_tabular else _EPISODE_COUNT):
        rng = Random.from_key(episode)
        with wrap_component_errors("at the start", env):
            starts = {
                _digest_content(simulator.start(Random.from_key(episode)))
                for _ in range(2 if episode else _START_REPEAT_COUNT)
            }
            require(len(starts) == 1, "start must draw only from `rng`")
            state = simulator.start(rng)
        for _ in range(_EPISODE_STEPS):
            with wrap_component_errors(f"in state {state!r}", env):
                _check_state_index(simulator, state, states_by_index)
                state, ended = _check_step(simulator, state, simulator.random_action(state, rng), rng)
            if ended:
                break
    if simulator.is_compiled and not simulator.is_tabular:
        with wrap_component_errors("in random episodes", env):
            compiled_rewards, interpreted_rewards = np.zeros((2, _EPISODE_COUNT * _EPISODE_STEPS))
            _run_random_steps(simulator, Random.from_key(0), compiled_rewards)
            _run_random_steps.__wrapped__(simulator, Random.from_key(0), interpreted_rewards)
            is_equal = np.isclose(compiled_rewards, interpreted_rewards, rtol=1e-9, atol=0)
            require(
                is_equal.all(),
                f"step behaves differently compiled and interpreted, first at step {is_equal.argmin()}. "
                "Compiled integers wrap at 2**63",
            )


def check_learner(learner: Learner) -> None:
    """Require legal actions, no NaN, and results that depend only on the seed, compiled or not."""
    for env in (BarOrLecture(), RiverSwim(), RiverSwim(time_limit=5)):
        check_repeatability(
            learner, partial(_run_learner, env, prefix="final/"), partial(_trace_run, env), atol=0
        )


def _run_learner(env: MDP, learner: Learner, runs: range, prefix: str) -> list[np.ndarray]:
    """Return the output arrays whose names start with `prefix`."""
    training = TrainingSetup(
        agent=learner, problem=MDPProblem(env=env, discount=0.9), episode_steps=env.time_limit or 20
    )
    return [
        values
        for name, values in run_training(training, _HORIZON, 0, runs).items()
        if name.startswith(prefix)
    ]


def _trace_run(env: MDP, learner: Learner, run: int) -> RunTrace:
    curves = _run_learner(env, learner, range(run, run + 1), "curve/")
    return get_checkpoint_steps(_HORIZON), np.array([Moments.from_array(curve).mean for curve in curves])


def _digest_content(value: object) -> str:
    """Hash by content, since `==` does not compare the contents of arrays and plain objects."""
    return digest_values(value).digest


def _check_step(simulator: Simulator, state: State, action: float, rng: Random) -> tuple[State, bool]:
    state_digest, key = _digest_content(state), rng.bits()
    outcome = simulator.step(state, action, Random.from_key(key))
    require(isinstance(outcome, tuple) and len(outcome) == 3, "step must return (state, reward, ended)")
    next_state, reward, ended = outcome
    require(
        isinstance(reward, Real) and math.isfinite(reward), f"the reward {reward!r} is not a finite number"
    )
    require(isinstance(ended, bool | np.bool_), f"`ended` must be True or False, not {ended!r}")
    min_reward, max_reward = simulator.reward_range or (reward, reward)
    require(
        min_reward <= reward <= max_reward,
        f"action {action} returned reward {reward}, which is outside `reward_range`",
    )
    if simulator.is_generative:
        require(
            _digest_content(state) == state_digest,
            "step must return a new state, and must not modify its argument",
        )
        simulator.step(state, simulator.random_action(state, rng), rng)
        require(
            _digest_content(simulator.step(state, action, Random.from_key(key))) == _digest_content(outcome),
            "step must depend only on `state`, `action` and `rng`",
        )
    return next_state, ended


def _check_state_index(simulator: Simulator, state: State, states_by_index: dict[int, State]) -> None:
    """`identify` is optional for continuous outcomes, and for an interpreted simulator without `states`."""
    is_optional = simulator.continuous_outcomes or not simulator.is_compiled
    if is_optional and not simulator.states and type(simulator).identify is Simulator.identify:
        hash(None if simulator.continuous_outcomes else state)
        return
    index, limit = simulator.identify(state), simulator.states or TERMINAL_OUTCOME
    require(
        isinstance(index, Integral) and 0 <= int(index) < limit,
        f"identify must return a non-negative integer below {limit:,}, not {index!r}",
    )
    previous_state: State = states_by_index.setdefault(index, state)
    is_same_state = np.array_equal(previous_state, state) or (
        _digest_content(previous_state) == _digest_content(state)
    )
    require(is_same_state, f"identify returns {index} for this state and for {previous_state!r}")


@Kernel
def _run_random_steps(simulator: Simulator, rng: Random, rewards: np.ndarray) -> None:
    state = simulator.start(rng)
    for step_index in range(len(rewards)):
        state, rewards[step_index], ended = simulator.step(state, simulator.random_action(state, rng), rng)
        if ended or step_index % _EPISODE_STEPS == _EPISODE_STEPS - 1:
            state = simulator.start(rng)
