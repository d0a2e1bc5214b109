"""The experiment `bandit`: agents on one multi-armed or shortest-path bandit."""

from collections.abc import Mapping
from dataclasses import field

from framework.bandits.compatibility import check_compatibility
from framework.bandits.environments.bandit import Bandit
from framework.bandits.recorder import OUTCOMES
from framework.bandits.runner import (
    compute_block_size,
    compute_max_block_size,
    estimate_run_seconds,
    play_block,
    trace_regret,
)
from framework.core.errors import ConfigError, prefix_config_key
from framework.core.index_policies.rule import BanditAgent
from framework.experiments.bandits.regret import INITIAL_PULLS, RegretExperiment
from framework.experiments.bandits.screening import RunPlan

_RUN_START_SECONDS = 1e-7
_MIN_SCREENING_SECONDS = 0.02


class BanditExperiment(RegretExperiment, name="bandit"):
    """Which agent has the lowest regret? `runs` runs of `horizon` rounds for each, compared by `metric`."""

    env: Bandit
    agents: Mapping[str, BanditAgent] = field(default_factory=dict)

    def validate(self) -> None:
        super().validate()
        with prefix_config_key("env"):
            self.env.check_contract()
            self.env.check(self.horizon)
        for label, agent in self.agents.items():
            with prefix_config_key(f"agents.{label}"):
                check_compatibility(agent, self.env, self.horizon)
        if self.metric not in self.outcome_names:
            raise ConfigError(
                "metric", "against an adversary no arm has a mean, so there is no simple regret."
            )

    @property
    def outcome_names(self) -> list[str]:
        return [name for name in OUTCOMES if not (self.is_adversarial and name == "simple_regret")]

    @property
    def is_adversarial(self) -> bool:
        return self.env.adversarial

    @property
    def is_stationary(self) -> bool:
        return not self.env.is_nonstationary

    @property
    def has_constant_gaps(self) -> bool:
        return not self.env.is_nonstationary

    @property
    def pulls_column(self) -> str:
        return self.env.action_kind.item_name

    def create_run_plan(self, label: str) -> RunPlan:
        agent, env = self.agents[label], self.env
        args = (agent, env, self.horizon, self.seed)
        run_seconds = estimate_run_seconds(agent, env, self.horizon)
        start_seconds = _RUN_START_SECONDS + estimate_run_seconds(agent, env, 0)
        return RunPlan(
            play=lambda runs: (play_block, (*args, runs)),
            trace=lambda runs, checkpoints: (trace_regret, (*args, runs, checkpoints)),
            block_size=compute_block_size(agent, env, self.horizon),
            max_block_size=compute_max_block_size(env),
            start_seconds=start_seconds,
            round_seconds=run_seconds / self.horizon,
            min_rounds=INITIAL_PULLS * env.arm_count if env.action_kind.is_listed else 0,
            min_budget=_MIN_SCREENING_SECONDS,
        )

    def collect_facts(self) -> dict[str, object]:
        arm_facts = {"arms": int(self.env.arm_count)} if self.env.action_kind.is_listed else {}
        return arm_facts | self.env.get_facts()

    def list_environment_notes(self) -> list[str]:
        return self.env.get_notes(self.horizon)
