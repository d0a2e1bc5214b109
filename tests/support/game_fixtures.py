"""Solved Connect4 positions and a deterministic player, for the tests of game experiments."""

from framework import Decision, Player

# A win with the fourth stone, a loss to the fourth stone, and a win at once.
KNOWN_SCORES = {"3344": 18, "33445": -18, "112233": 18}
POSITIONS_TEXT = "".join(f"{position} {score}\n" for position, score in KNOWN_SCORES.items())


class FirstActionPlayer(Player):
    def decide(self, game, state, key):
        return Decision(game.list_legal_actions(state)[0])
