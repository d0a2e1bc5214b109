"""Tabular reinforcement learning algorithms, one in each module, and the loop that runs them."""
