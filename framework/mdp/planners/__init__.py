"""Agents that plan with a simulator."""
