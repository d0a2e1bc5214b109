"""GP-UCB and Thompson sampling on a Gaussian process."""

from dataclasses import field

from framework.contextual.agents.linear_thompson import ThompsonExploration
from framework.contextual.agents.linucb import UCBExploration
from framework.contextual.limits import NonNegativeScale
from framework.contextual.models.gaussian_process import GaussianProcess
from framework.contextual.models.reward_model import RewardModel


class GPUCB(UCBExploration, name="gp_ucb"):
    """UCB on a Gaussian process: maximises mean + alpha * standard deviation. At most 5,000 rounds.

    Krause and Ong (2011), Contextual Gaussian process bandit optimization, with a fixed alpha.
    """

    model: RewardModel = field(default_factory=GaussianProcess)
    alpha: NonNegativeScale = 2.0


class GPThompson(ThompsonExploration, name="gp_thompson"):
    """Thompson sampling from the posterior of a Gaussian process. At most 5,000 rounds."""

    model: RewardModel = field(default_factory=GaussianProcess)
