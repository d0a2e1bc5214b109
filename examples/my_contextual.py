"""A user-defined contextual environment, reward model and policy.

regretlab launch +exp=contextual_linear env=custom env._target_=my_contextual.Pricing
regretlab launch +exp=contextual_linear agents.linucb.model._target_=my_contextual.Steps
regretlab launch +exp=contextual_linear +agents.mine._target_=my_contextual.Gradient
"""

import math

from framework import ContextualBandit, ContextualPolicy, RewardModel, compiled


@compiled  # optional: without it the same code runs as plain Python
class Pricing(ContextualBandit):
    """Arm a sets the price a + 1, which is the reward if the customer buys. The context is the log income."""

    arms: int = 4
    features = 2

    def deal(self, offer, means, memory, rng):
        income = rng.normal()
        offer.context[0], offer.context[1] = income, 1.0
        for arm in range(self.arms):
            means[arm] = (arm + 1) * math.exp(-(arm + 1) / math.exp(1 + income))

    def reward(self, arm, mean, rng):
        return arm + 1.0 if rng.random() < mean / (arm + 1) else 0.0


@compiled
class Steps(RewardModel):
    """A piecewise-constant model: the mean reward in each of `bins` intervals of the first feature."""

    bins: int = 6

    def memory_shape(self, arms, features):
        return arms, self.bins, 2

    def predict(self, memory, arm, features):
        count, total = memory[arm, self.bin(features)]
        return total / (count + 1), 2 / math.sqrt(count + 1)

    def update(self, memory, arm, features, reward):
        memory[arm, self.bin(features), 0] += 1
        memory[arm, self.bin(features), 1] += reward

    def bin(self, features):
        return min(self.bins - 1, int(self.bins * (1 + math.tanh(features[0])) / 2))


@compiled
class Gradient(ContextualPolicy):
    """A linear model per arm, fitted by stochastic gradient descent, with decaying Gaussian exploration noise."""

    rate: float = 0.02

    def choose(self, offer, memory, rng):
        choice, best = 0, -math.inf
        for arm in range(offer.arms):
            score = self.value(offer, memory, arm) + 3 * rng.normal() / math.sqrt(1 + offer.t)
            if offer.available[arm] and score > best:
                choice, best = arm, score
        return choice

    def update(self, offer, memory, arm, reward):
        error = reward - self.value(offer, memory, arm)
        for i in range(memory.shape[1]):
            memory[arm, i] += self.rate * error * offer.features[offer.row(arm), i]

    def value(self, offer, memory, arm):
        total = 0.0
        for i in range(memory.shape[1]):
            total += memory[arm, i] * offer.features[offer.row(arm), i]
        return total
