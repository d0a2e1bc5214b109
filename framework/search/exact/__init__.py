"""Exact and depth-limited search: minimax, alpha-beta, proof numbers and the oracle."""
