"""regretlab launch +exp=bandit_testbed env=custom env._target_=my_bandit.MyBandit"""

from framework import Bandit, compiled


@compiled  # optional: without it the same code runs as plain Python
class MyBandit(Bandit):
    """Exponential rewards, with means drawn for each run."""

    arms: int = 5
    scale: float = 2.0

    def start(self, means, rng):
        for arm in range(self.arms):
            means[arm] = self.scale * rng.random()

    def reward(self, arm, mean, rng):
        return mean * rng.exponential()
