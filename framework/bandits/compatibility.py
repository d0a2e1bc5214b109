"""Which state class runs an agent, and which environments the agent accepts."""

from framework.bandits.agent_state import AgentState
from framework.bandits.agents.policy import Policy
from framework.bandits.environments.bandit import Bandit, require_methods
from framework.bandits.history_policy_state import HistoryPolicyState
from framework.bandits.index_policy_state import IndexPolicyState
from framework.bandits.reward_kinds import REWARD_DESCRIPTIONS, check_reward_declaration, is_reward_subset
from framework.core.code_digest import is_builtin
from framework.core.component import get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import BanditAgent, Rule


def get_state_class(agent: BanditAgent) -> type[AgentState]:
    """Return the agent's `state_class`, or else the default for a `Rule` or a `Policy`."""
    if state_class := getattr(agent, "state_class", None):
        return state_class
    if not isinstance(agent, Rule | Policy):
        name = get_display_name(agent)
        raise ConfigError("", f"{name} must be a subclass of Policy or Rule; see docs/extending.md.")
    return IndexPolicyState if isinstance(agent, Rule) else HistoryPolicyState


def check_compatibility(agent: BanditAgent, env: Bandit, horizon: int) -> None:
    """Raise `ConfigError` if `agent` lacks a required method, or `env` violates its assumptions."""
    agent_name, env_name = get_display_name(agent), get_display_name(env)
    agent_kind, env_kind = get_state_class(agent).action_kind, env.action_kind
    if agent_kind != env_kind:
        raise ConfigError(
            "",
            f"{agent_name} chooses {agent_kind.name}, and {env_name} has {env_kind.name}. {env_kind.advice}",
        )
    if isinstance(agent, Rule):
        require_methods(agent, Rule, "index")
    elif isinstance(agent, Policy):
        require_methods(agent, Policy, "choose")
        if env.is_delayed and not agent.supports_delay:
            raise ConfigError(
                "",
                f"{agent_name} needs each reward at once, but env.delay={env.delay} and env.batch={env.batch}.",
            )
    check_reward_declaration(agent.rewards, agent)
    if not is_reward_subset(env.rewards, agent.rewards):
        assumed, actual = REWARD_DESCRIPTIONS[agent.rewards], REWARD_DESCRIPTIONS[env.rewards]
        advice = "" if is_builtin(type(env)) else f" Or declare narrower `rewards` in {env_name}."
        raise ConfigError(
            "",
            f"{agent_name} assumes {assumed}, and {env_name} pays {actual}. Choose other agents=[...].{advice}",
        )
    agent.check_compatibility(env.arm_count, horizon)
