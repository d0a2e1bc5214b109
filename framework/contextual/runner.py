"""The work units that play a block of runs, with their compatibility check and cost estimates."""

import numpy as np

from framework.bandits.reward_kinds import REWARD_DESCRIPTIONS, check_reward_declaration, is_reward_subset
from framework.bandits.runner import RunIndices
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.agents.tabular import ContextBlind
from framework.contextual.environments.contextual_bandit import ContextualBandit, ContextualProblem
from framework.contextual.kernel_drivers import (
    AgentDriver,
    EnvironmentDriver,
    allocate_batch,
    iterate_batch_ranges,
)
from framework.contextual.off_policy.logged_data import LoggedDataset
from framework.contextual.recorder import (
    BEST_ARM_PULLS,
    REGRET,
    REWARD,
    WORST_REGRET,
    ContextualRecorder,
    record_rounds,
)
from framework.core.component import Agent, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import BanditAgent, RewardSupport
from framework.core.numerics.moments import Moments, get_checkpoint_steps
from framework.core.numerics.random import derive_key
from framework.core.work_unit import Arrays, get_block_size

_MAX_BLOCK_RUNS = 2048
_MAX_BLOCK_CELLS = 2**20
_RUN_START_SECONDS = 2e-5


def as_contextual(agent: Agent) -> ContextualPolicy:
    """Return `agent` as a contextual policy, wrapping a bandit agent in `ContextBlind`."""
    if isinstance(agent, BanditAgent):
        return ContextBlind(policy=agent)
    if not isinstance(agent, ContextualPolicy):
        raise ConfigError(
            "",
            f"{get_display_name(agent)} is neither a contextual agent nor a bandit agent; see docs/contextual.md.",
        )
    return agent


def check_compatibility(
    agent: Agent, problem: ContextualProblem, reward_kind: RewardSupport, is_pretrained: bool
) -> None:
    """Raise `ConfigError` if `agent` lacks a required method, or `problem` violates its assumptions."""
    policy = as_contextual(agent)
    policy.check_contract()
    check_reward_declaration(policy.rewards, agent)
    if not is_reward_subset(reward_kind, policy.rewards):
        assumed, actual = REWARD_DESCRIPTIONS[policy.rewards], REWARD_DESCRIPTIONS[reward_kind]
        raise ConfigError(
            "",
            f"{get_display_name(agent)} assumes {assumed}, and here there are {actual}. Choose other agents=[...].",
        )
    policy.check_compatibility(problem)
    if is_pretrained:
        policy.check_pretraining_support()


def create_agent_problem(
    agent: ContextualPolicy, env: ContextualBandit, horizon: int, dataset: LoggedDataset | None
) -> ContextualProblem:
    problem = env.create_problem(horizon + agent.pretraining_rounds + (len(dataset.arms) if dataset else 0))
    return problem._replace(groups=0) if dataset and not dataset.encoded_features.groups else problem


def estimate_round_seconds(
    agent: ContextualPolicy, env: ContextualBandit, problem: ContextualProblem
) -> float:
    """Return the approximate seconds per round."""
    env_seconds = 2e-8 + problem.features * problem.arms * (3e-9 if problem.action_features else 3e-10)
    return agent.estimate_seconds(problem) + env_seconds * (1 if env.is_compiled else 1000)


def compute_max_block_size(problem: ContextualProblem) -> int:
    return min(_MAX_BLOCK_RUNS, _MAX_BLOCK_CELLS // problem.arms)


def plan_blocks(
    agent: ContextualPolicy, env: ContextualBandit, problem: ContextualProblem
) -> tuple[int, float]:
    """Return the number of runs per block, and the approximate seconds per run."""
    run_seconds = _RUN_START_SECONDS + problem.rounds * estimate_round_seconds(agent, env, problem)
    return get_block_size(run_seconds, max_size=compute_max_block_size(problem)), run_seconds


def play_block(
    agent: ContextualPolicy,
    env: ContextualBandit,
    horizon: int,
    seed: int,
    runs: RunIndices,
    dataset: LoggedDataset | None = None,
) -> Arrays:
    """Return the outcomes of each run, and the moments of the curves, the pulls and the worst-case regret."""
    recorder = _play_runs(agent, env, horizon, seed, runs, get_checkpoint_steps(horizon), dataset)
    totals = np.ascontiguousarray(recorder.totals[:, [REGRET, REWARD, BEST_ARM_PULLS]].T)
    samples = {"worst_regret": recorder.totals[:, WORST_REGRET]} | {
        name: getattr(recorder, name) for name in ("regret", "best_arm_rate", "rolling_reward", "pulls")
    }
    moments = {name: Moments.from_values(values).to_array() for name, values in samples.items()}
    return {"outcomes": totals / [[1], [1], [horizon]]} | moments


def trace_regret(
    agent: ContextualPolicy,
    env: ContextualBandit,
    horizon: int,
    seed: int,
    runs: RunIndices,
    checkpoints: list[int],
    dataset: LoggedDataset | None = None,
) -> Arrays:
    """Return the regret by checkpoint and run. Each run is a prefix of the run that `play_block` plays."""
    return {"regret": _play_runs(agent, env, horizon, seed, runs, np.array(checkpoints), dataset).regret.T}


def _play_runs(
    agent: ContextualPolicy,
    env: ContextualBandit,
    horizon: int,
    seed: int,
    runs: RunIndices,
    checkpoints: np.ndarray,
    dataset: LoggedDataset | None,
) -> ContextualRecorder:
    """Play each run up to the last of `checkpoints`."""
    problem = create_agent_problem(agent, env, horizon, dataset)
    batch = allocate_batch(problem, estimate_round_seconds(agent, env, problem))
    env_driver = EnvironmentDriver(env, env.create_problem(horizon), batch)
    agent_driver = AgentDriver(agent, problem, batch)
    recorder = ContextualRecorder.allocate(checkpoints, len(runs), problem.arms)
    record_kernel = record_rounds.bind(recorder, batch, 0, 0, 0)
    if dataset:
        rows = np.arange(len(dataset.arms))
        scaler = dataset.fit_scaler(rows, batch)
    for run_index, run in enumerate(map(int, runs)):
        run_key, location = derive_key(seed, run), f"in run {run}"
        env_driver.start_run(run_key, location)
        agent_driver.start_run(run_key, location)
        if dataset:
            dataset.pretrain_agent(agent_driver, rows, scaler)
            if env.is_continuous:  # the standardisation continues from the statistics of the log
                env_driver.memory[:-1] = scaler[:-1]
        for first_round, round_count in iterate_batch_ranges(-agent.pretraining_rounds, 0, batch):
            env_driver.generate_batch(first_round, round_count)
            agent_driver.play_batch(first_round, round_count)
        if agent.pretraining_rounds and not env.is_continuous:
            # Restart, so that the scored rounds equal those of an agent without pre-training.
            env_driver.start_run(run_key, location)
        for first_round, round_count in iterate_batch_ranges(0, int(checkpoints[-1]), batch):
            env_driver.generate_batch(first_round, round_count)
            agent_driver.play_batch(first_round, round_count)
            record_kernel(recorder, batch, run_index, first_round, round_count)
    return recorder
