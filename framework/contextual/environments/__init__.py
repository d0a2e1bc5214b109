"""Contextual bandit environments: synthetic ones, and datasets."""
