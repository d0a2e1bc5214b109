"""Sarsa: on-policy temporal-difference control."""

from framework.core.numerics.bits import assume_non_negative
from framework.mdp.learners.incremental import EpsilonGreedyLearner
from framework.mdp.learners.learner import Memory, Transition


class Sarsa(EpsilonGreedyLearner, name="sarsa"):
    """Sarsa: Q(s, a) += alpha (r + discount Q(s', a') - Q(s, a)), for the action a' that is taken next.

    Exploration and step sizes are those of `q_learning`.
    Rummery and Niranjan (1994), On-line Q-learning using connectionist systems.
    """

    is_next_action_required = True

    def learn(self, memory: Memory, step: Transition) -> None:
        row, action = assume_non_negative(step.row), assume_non_negative(step.action)
        next_value = 0.0 if step.terminated else memory.values[step.next_row, step.next_action]
        td_error = step.reward + memory.discount * next_value - memory.values[row, action]
        memory.values[row, action] += self.advance_step_size(memory, row, action) * td_error
