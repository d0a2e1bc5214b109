"""The work units of game experiments."""
