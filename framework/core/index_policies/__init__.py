"""Index policies that select both a bandit's arm and a child in a search tree."""
