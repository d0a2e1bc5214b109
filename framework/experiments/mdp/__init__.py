"""Experiments on MDPs."""
