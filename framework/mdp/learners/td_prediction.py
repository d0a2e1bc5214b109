"""TD(0) prediction."""

from framework.core.component import NonNegative
from framework.core.numerics.bits import assume_non_negative
from framework.mdp.learners.incremental import StepSize
from framework.mdp.learners.learner import Memory, Transition
from framework.mdp.learners.prediction import Predictor


class TDPrediction(Predictor, name="td_prediction"):
    """TD(0): V(s) += alpha (r + discount V(s') - V(s)), with alpha = step_size / (1 + decay n).

    Sutton (1988), Learning to predict by the methods of temporal differences.
    """

    step_size: StepSize = 0.3
    decay: NonNegative = 0.03

    def learn(self, memory: Memory, step: Transition) -> None:
        row = assume_non_negative(step.row)
        next_value = 0.0 if step.terminated else memory.values[step.next_row, 0]
        td_error = step.reward + memory.discount * next_value - memory.values[row, 0]
        memory.values[row, 0] += self.advance_step_size(memory, row, 0) * td_error
