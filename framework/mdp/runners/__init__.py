"""The work units of MDP experiments."""
