"""Creates the extensions of one tree from the settings of an MCTS agent."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from framework.core.component import get_display_name
from framework.core.errors import ConfigError
from framework.games.game import Game
from framework.search.exact.alpha_beta import AlphaBetaWorkspace, check_enumerable
from framework.search.mcts.expansion import OneChild
from framework.search.mcts.extensions.extension import SearchExtension, combine_extensions
from framework.search.mcts.extensions.first_play_urgency import FirstPlayUrgency
from framework.search.mcts.extensions.move_record import MoveRecord
from framework.search.mcts.extensions.presearch import Presearch
from framework.search.mcts.extensions.progressive_history import ProgressiveHistory
from framework.search.mcts.extensions.pruning import Pruning
from framework.search.mcts.extensions.rave import Rave
from framework.search.mcts.extensions.transpositions import Transpositions
from framework.search.mcts.extensions.weighted_backup import WeightedBackup
from framework.search.mcts.puct import GamePriorBonus
from framework.search.mcts.rollout import Playout

if TYPE_CHECKING:
    from framework.search.mcts.agent import MCTS


class FeatureSwitch(NamedTuple):
    """The values that disable and enable one optional feature of `MCTS`."""

    off: Any
    on: Any
    """The value that an ablation uses if the agent has the feature disabled."""
    needs_one_child: bool = False


FEATURE_SWITCHES = {
    "first_play_urgency": FeatureSwitch(None, 1.1, needs_one_child=True),
    "priors": FeatureSwitch(0.0, 0.7, needs_one_child=True),
    "rave": FeatureSwitch(0.0, 10.0, needs_one_child=True),
    "history": FeatureSwitch(0.0, 1.0, needs_one_child=True),
    "evaluation": FeatureSwitch(0.0, 0.25),
    "prune": FeatureSwitch(False, True, needs_one_child=True),
    "presearch": FeatureSwitch(0, 4),
    "transpositions": FeatureSwitch(False, True, needs_one_child=True),
    "weighting": FeatureSwitch(0.0, 1.0),
    "reuse": FeatureSwitch(False, True),
}


def create_extensions(agent: MCTS, game: Game, simulations: int) -> SearchExtension:
    """With step rewards, default settings are ignored, and enabling a feature raises `ConfigError`."""
    enabled = [name for name, switch in FEATURE_SWITCHES.items() if getattr(agent, name) != switch.off]
    if game.stepwise:
        for name in enabled:
            if getattr(agent, name) != getattr(type(agent), name):
                raise ConfigError(name, "is for games with a final score, not for MDPs or step rewards.")
        return SearchExtension()
    conflicts = ", ".join(name for name in enabled if FEATURE_SWITCHES[name].needs_one_child)
    if conflicts and not isinstance(agent.expansion, OneChild):
        raise ConfigError(
            "expansion", f"{get_display_name(agent.expansion)} needs these switched off: {conflicts}."
        )
    if agent.evaluation not in (0, type(agent).evaluation) and not isinstance(agent.rollout, Playout):
        raise ConfigError(
            "evaluation",
            f"is blended into playouts only, and the rollout {get_display_name(agent.rollout)} is not a Playout.",
        )
    # Weights and shared means reach `update` as corrections to `total`, which are valid only for an average.
    if agent.weighting and agent.has_custom_mean:
        raise ConfigError(
            "weighting",
            f"reweights an average, and {get_display_name(agent.backup)} overrides update. Set it to 0.",
        )
    extensions: list[SearchExtension] = []
    if agent.transpositions:
        extensions.append(
            Transpositions.allocate(
                simulations, agent.weighting, agent.backup.has_proofs, not agent.has_custom_mean
            )
        )
    elif agent.weighting:
        extensions.append(WeightedBackup(agent.weighting))
    if agent.first_play_urgency is not None:
        extensions.append(FirstPlayUrgency(agent.first_play_urgency))
    if agent.priors:
        extensions.append(GamePriorBonus(agent.priors))
    if agent.rave or agent.history:
        extensions.append(record := MoveRecord.allocate(game))
    if agent.rave:
        extensions.append(Rave(agent.rave, record.rollout_moves, np.zeros(2 * game.move_ids + 1, np.int64)))
    if agent.history:
        extensions.append(
            ProgressiveHistory(agent.history, record.rollout_moves, np.zeros((2 * game.move_ids, 2)))
        )
    if agent.prune:
        extensions.append(Pruning())
    if agent.presearch:
        check_enumerable(game)
        extensions.append(Presearch(agent.presearch, AlphaBetaWorkspace.allocate(game, True, False)))
    return combine_extensions(extensions)
