"""regretlab launch +exp=bandit_bernoulli +agents.mine._target_=my_policy.MyPolicy"""

from framework import Policy, argmax, compiled


@compiled  # optional: without it the same code runs as plain Python
class MyPolicy(Policy):
    """Epsilon-greedy with the decaying exploration probability c * arms / (t + 1)."""

    c: float = 5.0

    def choose(self, history, rng):
        if rng.random() * (history.t + 1) < self.c * history.arms:
            return rng.integers(history.arms)
        return argmax(history.means, rng)
