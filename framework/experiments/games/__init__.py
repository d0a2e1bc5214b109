"""Experiments on games and tree search."""
