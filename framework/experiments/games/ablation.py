"""Measures the contribution of each MCTS option at an equal budget."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

from annotated_types import MinLen

from framework.core.errors import ConfigError, format_suggestions
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.games.match_base import MatchExperiment, average_by_opening
from framework.results.result import Report, Result
from framework.search.mcts.agent import MCTS
from framework.search.mcts.backup import Average, Prove
from framework.search.mcts.extensions.factory import FEATURE_SWITCHES, FeatureSwitch
from framework.search.mcts.rollout import RuleBased, UniformRollout
from framework.statistics.intervals import adjust_confidence_bonferroni, estimate_bounded_mean
from framework.statistics.paired_tests import get_verdict

_COMPONENT_FIELDS = {"proofs": "backup", "rule_based": "rollout"}
_SWITCHES = {
    "proofs": FeatureSwitch(Average(), Prove()),
    "rule_based": FeatureSwitch(UniformRollout(), RuleBased()),
    **FEATURE_SWITCHES,
}
_NO_EVALUATION_MESSAGE = "evaluation has no effect in a game without an evaluate method."


class Ablation(MatchExperiment, name="ablation"):
    """For each option, one agent with it plays `runs` games against the same agent without it."""

    agents: Mapping[str, MCTS] = dataclasses.field(default_factory=dict)
    options: Annotated[tuple[str, ...], MinLen(1)] = tuple(_SWITCHES)

    def validate(self) -> None:
        super().validate()
        if len(self.agents) != 1:
            raise ConfigError("agents", "an ablation takes one MCTS agent.")
        for option in self.options:
            if option not in _SWITCHES:
                raise ConfigError(
                    "options", f"{option!r} is unknown. {format_suggestions(option, _SWITCHES)}"
                )
        if not self.pairs:
            raise ConfigError("options", _NO_EVALUATION_MESSAGE)
        for option, pair in self.pairs.items():
            try:
                for agent in pair:
                    agent.check_compatibility(self.env)
            except ConfigError as error:
                raise ConfigError("options", f"{option} cannot be tested with this agent. {error}") from None

    @property
    def base_agent(self) -> MCTS:
        return next(iter(self.agents.values()))

    def has_option(self, option: str) -> bool:
        value, switch = getattr(self.base_agent, _COMPONENT_FIELDS.get(option, option)), _SWITCHES[option]
        return isinstance(value, type(switch.on)) if option in _COMPONENT_FIELDS else value != switch.off

    @cached_property
    def pairs(self) -> dict[str, tuple[MCTS, MCTS]]:
        """For each option, the agent with it and the agent without it."""
        pairs = {}
        for option in self.options:
            if option != "evaluation" or self.env.has_evaluation:
                switch, is_enabled = _SWITCHES[option], self.has_option(option)
                toggled = dataclasses.replace(
                    self.base_agent,
                    **{_COMPONENT_FIELDS.get(option, option): switch.off if is_enabled else switch.on},
                )
                pairs[option] = (self.base_agent, toggled) if is_enabled else (toggled, self.base_agent)
        return pairs

    @property
    def evaluated_agents(self) -> Mapping[str, MCTS]:
        return {option: agent for option, (agent, _) in self.pairs.items()}

    def run_stages(self) -> StageGenerator:
        head_to_heads = yield from self.play_pairs(self.pairs)
        agents = {}
        for option, head_to_head in head_to_heads.items():
            scores = average_by_opening(head_to_head.scores)
            adjusted = estimate_bounded_mean(scores, adjust_confidence_bonferroni(len(head_to_heads)))
            agents[option] = {
                "score": estimate_bounded_mean(scores),
                "verdict": get_verdict(adjusted, 0.5, above="helps", below="hurts"),
                "in_agent": "on" if self.has_option(option) else "off",
            }
        budget = (
            f"{self.base_agent.seconds:g} s"
            if self.base_agent.seconds
            else f"{self.base_agent.simulations:,} simulations"
        )
        budget += f" for each of {self.base_agent.trees} trees" if self.base_agent.trees > 1 else " per move"
        notes = [
            f"{self.runs:,} games each, on the same openings from both sides. The 95% confidence intervals "
            "are unadjusted; the verdicts are Bonferroni-adjusted for the number of options.",
            "Relative speed is the ratio of median simulations per second at the openings, with to without.",
        ]
        if set(self.options) - set(head_to_heads):
            notes.append(f"Omitted: {_NO_EVALUATION_MESSAGE}")
        return Result(
            agents=agents,
            runs=self.build_scores_table(head_to_heads),
            timing={
                "agents": {
                    option: {"relative_speed": head_to_head.relative_speed}
                    for option, head_to_head in head_to_heads.items()
                }
            },
            report=Report(
                title=f"{next(iter(self.agents))} with each option against itself without, at {budget}",
                columns=["in_agent", "score", "verdict", "relative_speed"],
                notes=notes,
            ),
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import match

        yield "ablation", match.plot_ablation(result)
