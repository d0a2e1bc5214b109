"""Q-learning: off-policy temporal-difference control."""

from framework.core.numerics.bits import assume_non_negative
from framework.mdp.learners.incremental import EpsilonGreedyLearner
from framework.mdp.learners.learner import Memory, Transition


class QLearning(EpsilonGreedyLearner, name="q_learning"):
    """Q-learning: Q(s, a) += alpha (r + discount max Q(s', .) - Q(s, a)), with epsilon-greedy actions.

    After n updates of a pair, alpha = step_size / (1 + decay n). Ties are broken uniformly, and rewards may
    have any range. Watkins and Dayan (1992), Q-learning.
    """

    def learn(self, memory: Memory, step: Transition) -> None:
        row, action = assume_non_negative(step.row), assume_non_negative(step.action)
        next_value = 0.0 if step.terminated else memory.best_value(step.next_row)
        td_error = step.reward + memory.discount * next_value - memory.values[row, action]
        memory.values[row, action] += self.advance_step_size(memory, row, action) * td_error
