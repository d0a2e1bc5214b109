"""Gymnasium environments as MDPs."""
