"""Markov decision processes: environments, exact solvers, learners and planners."""
