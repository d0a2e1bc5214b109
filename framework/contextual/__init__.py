"""Contextual bandits: environments, agents, reward models, the loop and off-policy evaluation."""
