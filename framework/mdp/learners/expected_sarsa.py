"""Expected Sarsa."""

from framework.core.numerics.bits import assume_non_negative
from framework.mdp.learners.incremental import EpsilonGreedyLearner
from framework.mdp.learners.learner import Memory, Transition


class ExpectedSarsa(EpsilonGreedyLearner, name="expected_sarsa"):
    """Expected Sarsa: Q(s, a) += alpha (r + discount E Q(s', a') - Q(s, a)), with a' epsilon-greedy.

    Exploration and step sizes are those of `q_learning`. Van Seijen, van Hasselt, Whiteson and Wiering
    (2009), A theoretical and empirical analysis of Expected Sarsa.
    """

    def learn(self, memory: Memory, step: Transition) -> None:
        row, action = assume_non_negative(step.row), assume_non_negative(step.action)
        next_value = 0.0 if step.terminated else self.compute_expected_value(memory, step.next_row)
        td_error = step.reward + memory.discount * next_value - memory.values[row, action]
        memory.values[row, action] += self.advance_step_size(memory, row, action) * td_error
