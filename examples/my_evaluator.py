"""A Connect4 evaluator that favours the central columns. From this directory:

regretlab launch +exp=mcts_analyse agents=[guided] agents.guided.evaluator=my_evaluator.central
"""

import numpy as np


def central(observations):
    """Return priors of shape (positions, columns) and values of shape (positions,).

    `observations` has shape (positions, 5, columns, rows). Plane 0 has the stones of the player to move, and
    plane 1 those of the opponent.
    """
    columns = observations.shape[2]
    weights = columns / 2 - abs(np.arange(columns) - (columns - 1) / 2)
    own, other = (observations[:, :2].sum(axis=3) @ weights).T
    priors = np.tile(weights, (len(observations), 1))  # by action; illegal actions are ignored
    return priors, 1 / (1 + np.exp((other - own) / 8))  # the value for the player to move, in [0, 1]
