"""Off-policy estimates from logs with a context column that depends on the action."""

import numpy as np
from support.contextual import write_table


def test_action_dependent_column_does_not_bias_estimate(run):
    rng, rows = np.random.default_rng(1), 4000
    item, click = rng.integers(4, size=rows), (rng.random(rows) < 0.2).astype(int)
    price = np.array([5, 9, 9, 20])[item]
    log = {"action": item, "reward": click, "propensity": 0.25, "age": rng.random(rows)}
    write_table(log | {"price": price})
    actual = run("off_policy", "env.path=data.csv", "agents=[uniform]").agents["uniform"]["doubly_robust"]
    assert actual["low"] < 0.2 < actual["high"]
    write_table(log | {"price": price + rng.random(rows)})
    actual = run("off_policy", "env.path=data.csv", "agents=[uniform]").agents["uniform"]["doubly_robust"]
    assert actual["low"] < 0.2 < actual["high"]
    metrics = run("off_policy", "env.path=data.csv", "agents=[uniform]", "reward_model=linear").agents[
        "uniform"
    ]
    assert "doubly_robust" not in metrics and "depend on the action" in metrics["rank"]


def test_noisy_action_dependent_column_is_covered_or_rejected(run):
    rng = np.random.default_rng(1)
    arms = rng.integers(4, size=8000)
    rewards = rng.binomial(1, np.array([0.1, 0.2, 0.3, 0.6])[arms])
    price = rng.normal(np.array([5, 9, 12, 20])[arms], 3)
    write_table({"action": arms, "reward": rewards, "propensity": 0.25, "price": price})
    metrics = run("off_policy", "env.path=data.csv", "agents=[uniform]").agents["uniform"]
    if "doubly_robust" in metrics:
        assert metrics["doubly_robust"]["low"] < 0.3 < metrics["doubly_robust"]["high"]
    else:
        assert "depend on the action" in metrics["rank"]
