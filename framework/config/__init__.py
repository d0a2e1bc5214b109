"""Turns a command line into validated experiments. No other package imports Hydra."""
