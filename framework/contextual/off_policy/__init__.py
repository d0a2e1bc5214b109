"""Off-policy evaluation on logged data."""
