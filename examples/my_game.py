"""Nim with one heap: take 1 to 3 stones, and whoever takes the last one wins. From this directory:

regretlab launch +exp=mcts_analyse env=custom env._target_=my_game.Nim +env.stones=14
"""

from framework import Game, compiled


@compiled  # without this line the same code runs as plain Python
class Nim(Game):
    stones: int = 10  # a parameter, set with +env.stones=
    actions = 3  # numbered from 0, and shown from 1

    def start(self):
        return self.stones, 0  # the state: (remaining stones, player to move)

    def player(self, state):
        return state[1]

    def is_legal(self, state, action):
        return action < state[0]

    def play(self, state, action):
        return state[0] - action - 1, 1 - state[1]

    def finished(self, state):
        return state[0] == 0

    def score(self, state):
        return 1.0 if state[1] == 1 else 0.0  # for player 0
