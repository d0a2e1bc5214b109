"""UCB and Thompson sampling on logistic regression."""

from dataclasses import field

from framework.contextual.agents.linear_thompson import ThompsonExploration
from framework.contextual.agents.linucb import UCBExploration
from framework.contextual.models.logistic import Logistic
from framework.contextual.models.reward_model import RewardModel


class LogisticUCB(UCBExploration, name="logistic_ucb"):
    """UCB on logistic regression, for rewards in [0, 1]: maximises the log-odds + alpha * their width."""

    model: RewardModel = field(default_factory=Logistic)


class LogisticThompson(ThompsonExploration, name="logistic_thompson"):
    """Thompson sampling from the approximate posterior of logistic regression, for rewards in [0, 1]."""

    model: RewardModel = field(default_factory=Logistic)
