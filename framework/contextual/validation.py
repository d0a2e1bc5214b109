"""Checks a contextual policy, reward model or environment against its contract, with short runs."""

from functools import partial

import numpy as np

from framework.bandits.agents.uniform import Uniform
from framework.contextual.agents.epsilon_greedy import LinearEpsilon
from framework.contextual.agents.linucb import LinUCB
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.ads import Ads
from framework.contextual.environments.contextual_bandit import ContextualBandit
from framework.contextual.environments.discrete_contexts import DiscreteContexts
from framework.contextual.environments.linear import LinearRewards
from framework.contextual.kernel_drivers import EnvironmentDriver
from framework.contextual.loop import RoundBatch
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.runner import as_contextual, check_compatibility, play_block
from framework.core.component import Component
from framework.core.errors import ConfigError
from framework.core.numerics.moments import Moments, get_checkpoint_steps
from framework.core.numerics.random import derive_stream_key
from framework.core.validation import RunTrace, check_repeatability, check_rewards

_HORIZON = 30
_SAMPLE_ROUNDS = 2000
_MAX_BATCH_FLOATS = 10**7


def check_contextual_policy(agent: ContextualPolicy, tested_component: Component | None = None) -> None:
    """Check for valid choices, no NaN and reproducible runs, in each test environment that `agent` supports."""
    environments: list[ContextualBandit] = [
        DiscreteContexts(),
        Ads(arms=3, user_features=1, product_features=1),
        LinearRewards(arms=1, features=1),
        LinearRewards(arms=4, features=3, availability=0.5),
    ]
    errors = []
    for env in environments:
        try:
            check_compatibility(
                agent,
                env.create_problem(_HORIZON + agent.pretraining_rounds),
                env.rewards,
                is_pretrained=agent.pretraining_rounds > 0,
            )
        except ConfigError as error:
            errors.append(error)
        else:
            check_repeatability(
                agent,
                partial(_compute_outcomes, _HORIZON, env),
                partial(_trace_run, _HORIZON, env),
                reported_component=tested_component,
            )
    if len(errors) == len(environments):
        raise errors[0]


def check_reward_model(model: RewardModel) -> None:
    check_contextual_policy(LinUCB(model=model) if model.has_widths else LinearEpsilon(model=model), model)


def check_contextual_bandit(env: ContextualBandit) -> None:
    """Check the declared value ranges, reproducible runs, and that the rewards average to the means."""
    env.check_contract()
    problem = env.create_problem(0)
    rounds = min(
        _SAMPLE_ROUNDS,
        env.get_max_horizon(0) or _SAMPLE_ROUNDS,
        max(2, _MAX_BATCH_FLOATS // (problem.arms * problem.features)),
    )
    horizon, agent = min(rounds, _HORIZON), as_contextual(Uniform())
    check_repeatability(
        env,
        lambda env, runs: _compute_outcomes(horizon, env, agent, runs),
        lambda env, run: _trace_run(horizon, env, agent, run),
    )
    env_driver = EnvironmentDriver(env, problem, batch := RoundBatch.allocate(problem, rounds))
    env_driver.start_run(derive_stream_key(0, 0), "in run 0")
    env_driver.generate_batch(0, rounds)
    for arm in np.flatnonzero(batch.available.sum(axis=0) >= _HORIZON).tolist():
        means, rewards = (values[batch.available[:, arm], arm] for values in (batch.means, batch.rewards))
        check_rewards(env, arm, rewards, means)


def _compute_outcomes(
    horizon: int, env: ContextualBandit, agent: ContextualPolicy, runs: range
) -> np.ndarray:
    return play_block(agent, env, horizon, 0, runs)["outcomes"]


def _trace_run(horizon: int, env: ContextualBandit, agent: ContextualPolicy, run: int) -> RunTrace:
    arrays = play_block(agent, env, horizon, 0, range(run, run + 1))
    curves = [Moments.from_array(arrays[name]).mean for name in ("regret", "rolling_reward")]
    return get_checkpoint_steps(horizon), np.array(curves)
