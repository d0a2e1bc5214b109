"""Bandits: environments, agents and the interaction loop."""
