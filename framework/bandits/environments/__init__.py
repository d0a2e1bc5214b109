"""Bandit environments, each with its true means."""
