"""A checkpoint stores its game's identity, which is stable across Python versions and releases."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from framework.games.connect4 import Connect4
from framework.games.game import Game
from framework.games.openspiel import OpenSpiel
from framework.learned.guided import Guided
from framework.learned.network import Network, get_game_identity, matches_identity


class Wrapper(Connect4):
    inner: Game = Connect4()
    weights: np.ndarray | None = None
    bonus: Callable | None = None


def test_format_1_identity_matches_only_its_game():
    stored = "Wrapper(width=7, height=6, inner=789cce1ee794, weights=131372bb2b28, bonus=a59fece63066)"
    game = Wrapper(weights=np.arange(3), bonus=lambda: 0)
    assert matches_identity(stored, game) and matches_identity(get_game_identity(game), game)
    assert not matches_identity(stored, Wrapper(weights=np.arange(4), bonus=game.bonus))
    assert not matches_identity(
        stored, Wrapper(inner=Connect4(width=6), weights=np.arange(3), bonus=game.bonus)
    )


def test_format_1_policy_head_with_chance_columns_gives_the_same_search():
    game = OpenSpiel(name="pig", parameters={"winscore": 10})
    assert (game.actions, game.action_capacity) == (2, 6)
    weights = Network.create_untrained(game, width=8, layers=1, key=0).weights
    wide = weights | {
        "1.matrix": np.zeros((8, 7), np.float32),
        "1.bias": np.float32([0, -1, -2, -2, -2, -2, 1]),
    }
    narrow = weights | {"1.bias": np.float32([0, -1, 1])}
    decisions = []
    for name, layers in (("wide", wide), ("narrow", narrow)):
        Path(name).write_bytes(Network(weights=layers, game=get_game_identity(game)).to_bytes())
        decisions.append(Guided(checkpoint=name, simulations=20).decide(game, game.start(), 0).moves)
    assert decisions[0] == decisions[1] and sum(move.visits for move in decisions[0]) == 20
