"""Experiments on bandits."""
