"""A finite MDP as sparse arrays."""
