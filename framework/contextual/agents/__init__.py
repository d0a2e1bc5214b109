"""Contextual bandit algorithms. Most combine an exploration rule with a reward model from `models`."""
