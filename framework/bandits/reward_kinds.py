"""The ranges of rewards that an environment can declare and an agent can assume."""

import math

import numpy as np

from framework.core.component import Component, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import RewardSupport

MAX_MAGNITUDE = 1e100
"""The bound on the absolute value of rewards and means, so that no sum of their squares overflows."""
REWARD_DESCRIPTIONS = {
    "binary": "rewards of 0 or 1",
    "unit": "rewards in [0, 1]",
    "positive": "rewards above 0",
    "any": "rewards of any size and sign",
}


def check_reward_declaration(declared: object, component: Component) -> None:
    if not isinstance(declared, str) or declared not in REWARD_DESCRIPTIONS:
        raise ConfigError(
            "", f"`rewards` of {get_display_name(component)} must be one of {', '.join(REWARD_DESCRIPTIONS)}."
        )


def classify_rewards(rewards: np.ndarray) -> RewardSupport:
    if rewards.min() >= 0 and rewards.max() <= 1:
        return "binary" if ((rewards == 0) | (rewards == 1)).all() else "unit"
    return "positive" if rewards.min() > 0 else "any"


def get_reward_bounds(kind: RewardSupport, max_magnitude: float = MAX_MAGNITUDE) -> tuple[float, float]:
    return {"positive": (math.ulp(0.0), max_magnitude), "any": (-max_magnitude, max_magnitude)}.get(
        kind, (0.0, 1.0)
    )


def is_reward_subset(actual: RewardSupport, assumed: RewardSupport) -> bool:
    return assumed in ("any", actual) or (actual, assumed) == ("binary", "unit")
