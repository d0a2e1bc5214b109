"""The base class of the experiments that start from one position of a game."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from framework.core.component_errors import wrap_component_errors
from framework.core.errors import ConfigError, prefix_config_key
from framework.experiments.experiment import Experiment
from framework.games.checked_calls import get_checked_player, get_checked_successor
from framework.games.game import CHANCE, Game, State
from framework.games.validation import check_rules
from framework.search.mcts.tree_search import TreeSearch
from framework.search.player import Player

type MetricValues = dict[str, Any]
"""Numbers, labels and `Estimate`s by name: an agent's entry in a result, or one row of a table."""


def check_players(players: Mapping[str, Player], game: Game) -> None:
    for label, player in players.items():
        with prefix_config_key(label and f"agents.{label}"):
            player.check_compatibility(game)


class GameExperiment(Experiment):
    env: Game
    agents: Mapping[str, Player] = dataclasses.field(default_factory=dict)
    position: str = ""
    """The moves played so far."""

    def validate(self) -> None:
        super().validate()
        check_rules(self.env)
        check_players(self.agents, self.env)
        with wrap_component_errors(f"at position {self.position!r}", self.env):
            finished = self.env.finished(self.root_state)
            if not finished and get_checked_player(self.env, self.root_state) != CHANCE:
                get_checked_successor(
                    self.env, self.root_state, self.env.list_legal_actions(self.root_state)[0]
                )
        if finished:
            raise ConfigError(
                "position", f"the game is over in {self.position!r}, so there is no move to choose."
            )

    @property
    def root_state(self) -> State:
        return self.env.read_position(self.position)[1]

    def estimate_agent_memory(self, agent: Player) -> int:
        return agent.estimate_memory_bytes(self.env)

    def estimate_memory_bytes(self) -> dict[str, int]:
        sizes = {}
        for label, agent in self.agents.items():
            suffix = ".simulations" if isinstance(agent, TreeSearch) else ""
            sizes[f"agents.{label}{suffix}"] = self.estimate_agent_memory(agent)
        return sizes
