"""Confidence intervals, paired tests and ratings."""
