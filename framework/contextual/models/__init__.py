"""Reward models, which predict a reward from a context and an arm."""
