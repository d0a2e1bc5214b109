"""Games that are small enough to solve exactly, each with one feature that searches may mishandle."""

from functools import cache

from framework.core.component import compiled
from framework.core.numerics.bits import shift_right
from framework.core.numerics.random import derive_key
from framework.games.game import CHANCE, Game


@compiled
class RandomTree(Game):
    """A state is a hash and a depth. The hash determines the player, the legal actions and the outcome.

    Players can therefore move twice in a row, have a single legal move, and lose by their own move.
    """

    seed: int = 0
    depth: int = 5
    outcomes: int = 3
    """Scores are spread evenly over this many values."""
    actions = 3

    def draw_integer(self, state, stream, count):
        return shift_right(derive_key(state[0], 100 + stream), 8) % count

    def start(self):
        return derive_key(self.seed, 0), 0

    def player(self, state):
        return self.draw_integer(state, 0, 2)

    def is_legal(self, state, action):
        return (1 + self.draw_integer(state, 1, 7)) >> action & 1 == 1

    def play(self, state, action):
        return derive_key(state[0], action), state[1] + 1

    def finished(self, state):
        return state[1] == self.depth or (state[1] > 0 and self.draw_integer(state, 2, 6) == 0)

    def score(self, state):
        return self.draw_integer(state, 3, self.outcomes) / (self.outcomes - 1)


@compiled
class DiceTree(RandomTree):
    stochastic = True

    def player(self, state):
        return self.draw_integer(state, 0, 3) - 1 if state[1] > 0 else self.draw_integer(state, 0, 2)

    def probability(self, state, action):
        return 1.0 + 2 * action


class ScriptedTree(Game):
    """An explicit tree. A node is a score or (player, child, ...), and a state is the tuple of actions played."""

    tree: tuple
    weights: tuple[float, ...] = (1, 1, 1)
    actions = 3
    stochastic = True

    def get_node(self, state):
        node = self.tree
        for action in state:
            node = node[1 + action]
        return node

    def start(self):
        return ()

    def player(self, state):
        return self.get_node(state)[0]

    def is_legal(self, state, action):
        return action < len(self.get_node(state)) - 1

    def play(self, state, action):
        return (*state, action)

    def finished(self, state):
        return not isinstance(self.get_node(state), tuple)

    def score(self, state):
        return self.get_node(state)

    def probability(self, state, action):
        return self.weights[action]


@compiled
class DelayedRewards(Game):
    """One player. Action 0 ends the game with a score of 1; action 1 pays 2, 2 and 2 in three steps."""

    discount_factor: float = 1.0
    actions = 2
    stepwise = True
    highest = 6.0

    def start(self):
        return 0

    def player(self, state):
        return 0

    def is_legal(self, state, action):
        return action == 1 or state == 0

    def play(self, state, action):
        return state + 1 if action == 1 else -1

    def finished(self, state):
        return state == -1 or state == 3

    def score(self, state):
        return 1.0 if state == -1 else 0.0

    def reward(self, state):
        return 2.0 if state > 0 else 0.0

    def discount(self, state):
        return self.discount_factor if state > 0 else 1.0


def make_minimax_function(game):
    """Return a function from a state to player 0's exact value, computed by enumeration."""

    @cache
    def compute_value(state):
        if game.finished(state):
            return game.score(state)
        actions = [action for action in range(game.actions) if game.is_legal(state, action)]
        values = [compute_value(game.play(state, action)) for action in actions]
        if game.player(state) == CHANCE:
            weights = [game.probability(state, action) for action in actions]
            return sum(
                weight * child_value for weight, child_value in zip(weights, values, strict=True)
            ) / sum(weights)
        return (max, min)[game.player(state)](values)

    return compute_value
