"""Checks a rule, policy or environment against its contract, by short runs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from framework.bandits.agents.shortest_path import PathDithering
from framework.bandits.agents.uniform import Uniform
from framework.bandits.compatibility import check_compatibility, get_state_class
from framework.bandits.environment_state import REWARD, EnvironmentState
from framework.bandits.environments.adversarial import RewardSequence
from framework.bandits.environments.bandit import ARMS, Bandit
from framework.bandits.environments.shortest_path import PATHS, BinomialBridge
from framework.bandits.environments.stationary import Bernoulli, Gaussian, LogNormal
from framework.bandits.runner import BanditRunner
from framework.core.component import get_display_name
from framework.core.errors import ComponentError, ConfigError
from framework.core.index_policies.rule import BanditAgent
from framework.core.numerics.random import Random, derive_stream_key
from framework.core.validation import RunTrace, check_repeatability, check_rewards, is_mean_plausible

_HORIZON = 40
_DRAW_COUNT = 2000
_HEAVY_TAIL_DRAW_COUNT = 100_000
_MAX_CHECKED_ARMS = 10
_RANDOM_AGENTS: dict[object, type[BanditAgent]] = {ARMS: Uniform, PATHS: PathDithering}


def check_agent(agent: BanditAgent) -> None:
    """On each compatible test environment, require valid arms, no NaN, and runs that depend only on the seed."""
    errors, environments = [], list(_iterate_test_environments(agent))
    for env in environments:
        try:
            check_compatibility(agent, env, _HORIZON)
        except ConfigError as error:
            errors.append(error)
        else:
            is_also_compiled = (
                type(env) is type(environments[0]) and not env.is_delayed
            )  # limits compilations
            check_repeatability(
                agent,
                partial(_compute_outcomes, _HORIZON, env),
                partial(_trace_run, _HORIZON, env),
                is_also_compiled,
            )
    if len(errors) == len(environments):
        raise errors[0]


def check_bandit(env: Bandit) -> None:
    """Require values as declared, runs that depend only on the seed, and rewards that average to the means."""
    env.check_contract()
    horizon = min(_HORIZON, len(getattr(env, "table", range(_HORIZON))))
    env.check(horizon)
    _check_environment_runs(env, _RANDOM_AGENTS[env.action_kind](), horizon)
    if not env.action_kind.is_listed:
        return
    env_state = EnvironmentState.allocate(env, 1)
    env_state.start(env, 0, derive_stream_key(0, 0))
    _check_rewards(env, env_state.means[0])
    if env.is_nonstationary and not isinstance(env, RewardSequence):
        _check_moves(env, env_state.means[0])


def _check_environment_runs(env: Bandit, agent: BanditAgent, horizon: int) -> None:
    check_repeatability(
        env,
        lambda env, runs: _compute_outcomes(horizon, env, agent, runs),
        lambda env, run: _trace_run(horizon, env, agent, run),
    )


def _check_moves(env: Bandit, means: np.ndarray) -> None:
    for t in range(1, _DRAW_COUNT):
        before = means.copy()
        has_changed = env.move(means, t, Random.from_key(0, t))
        if has_changed is not None and not has_changed and not np.array_equal(means, before):
            raise ComponentError(
                f"`move` of {get_display_name(env)} changed a mean at t = {t}, and returned False."
            )


def _check_rewards(env: Bandit, means: np.ndarray) -> None:
    for arm, mean in enumerate(means[:_MAX_CHECKED_ARMS].tolist()):
        rng = Random.from_key(0, arm)
        for draw_count in (_DRAW_COUNT, _HEAVY_TAIL_DRAW_COUNT):
            rewards = np.array([env.reward(arm, mean, rng) for _ in range(draw_count)], float)
            if is_mean_plausible(rewards, np.array(mean), allow_heavy_tail=False):
                break
        check_rewards(env, arm, rewards, np.array(mean))


def _iterate_test_environments(agent: BanditAgent) -> Iterator[Bandit]:
    if get_state_class(agent).action_kind == PATHS:
        yield BinomialBridge(stages=4)
    elif agent.rewards == "positive":
        yield from (LogNormal(means=means) for means in ([1.0], [2.0, 1.0], None))
    else:
        yield from (Bernoulli(means=means) for means in ([0.5], [0.7, 0.4], [0.0, 0.0, 0.0], [1.0, 1.0]))
        yield from (
            Bernoulli(),
            Bernoulli(arms=3, delay=3, batch=4),
            Gaussian(means=[-5.0, -6.0, -7.0]),
        )


def _compute_outcomes(horizon: int, env: Bandit, agent: BanditAgent, runs: range) -> np.ndarray:
    recorder = BanditRunner(agent, env, horizon, 0, runs).run_to_end()
    return np.vstack([recorder.outcomes, recorder.pulls.T])


def _trace_run(horizon: int, env: Bandit, agent: BanditAgent, run: int) -> RunTrace:
    """Return the pulls of each arm and the total reward after each step."""
    runner, steps = BanditRunner(agent, env, horizon, 0, range(run, run + 1)), []
    for _ in range(horizon):
        runner.run_rounds(1)
        steps.append((*runner.env_state.pulls[0], runner.env_state.metrics[REWARD]))
    return np.arange(1, horizon + 1), np.transpose(steps)
