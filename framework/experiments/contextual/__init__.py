"""Experiments on contextual bandits and logged data."""
