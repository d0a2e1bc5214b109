"""Bandit algorithms, one in each file. UCB1, KL-UCB and Thompson sampling are in `core/index_policies`."""
