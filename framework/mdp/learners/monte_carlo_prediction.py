"""First-visit Monte Carlo prediction."""

from framework.core.component import NonNegative
from framework.mdp.learners.incremental import StepSize
from framework.mdp.learners.learner import Transition
from framework.mdp.learners.monte_carlo import update_first_visits
from framework.mdp.learners.prediction import PredictionMemory, Predictor


class MonteCarloPrediction(Predictor, name="monte_carlo_prediction"):
    """First-visit Monte Carlo: V(s) is the mean of the returns that followed s.

    decay=0 gives a constant step size. The return of a truncated episode is bootstrapped from the
    estimated value of its last state. Sutton and Barto (2018), Reinforcement learning, section 5.1.
    """

    step_size: StepSize = 1.0
    decay: NonNegative = 1.0

    def learn(self, memory: PredictionMemory, step: Transition) -> None:  # type: ignore[override]
        memory.record_step(step, 0)
        if step.terminated or step.truncated:
            final_value = 0.0 if step.terminated else memory.values[step.next_row, 0]
            update_first_visits(self, memory, step.steps, final_value)
