"""Experiment tracking. Only this package imports MLflow, and a launch does so in a subprocess."""
