"""The game loop that matches, self-play and interactive play share."""

import pytest
from support.small_games import ScriptedTree

from framework import CHANCE, Random
from framework.core.errors import ComponentError
from framework.search.runners.game_in_progress import GameInProgress

TREE = (0, (CHANCE, 0, (1, 1, 0.25)))


def test_listener_receives_every_move_after_the_opening():
    game, moves = ScriptedTree(tree=TREE, weights=(0, 1)), []
    playing = GameInProgress(
        game, *game.read_position("1"), Random.from_key(0), on_move=lambda *move: moves.append(move)
    )
    assert playing.advance_to_decision() and (playing.player_to_move, playing.move_number) == (1, 3)
    playing.play_action(1)
    assert not playing.advance_to_decision()
    assert moves == [((0,), CHANCE, 1), ((0, 1), 1, 1)] and playing.actions == [0, 1, 1]
    assert (playing.get_score(0), playing.get_score(1)) == (0.25, 0.75)


def test_game_longer_than_max_length_is_rejected():
    class Truncated(ScriptedTree):
        max_length = 2

    game = Truncated(tree=TREE, weights=(0, 1))
    with pytest.raises(ComponentError, match="max_length"):
        GameInProgress(game, *game.read_position("1"), Random.from_key(0)).advance_to_decision()
