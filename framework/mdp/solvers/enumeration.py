"""Exhaustive enumeration of deterministic policies."""

import itertools
import math

import numpy as np

from framework.core.errors import ConfigError
from framework.mdp.model.reachability import find_nonterminating_states
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.policy_evaluation import estimate_values
from framework.mdp.solvers.solver import MDPSolver, ValueGenerator

MAX_POLICIES = 10_000


class Enumeration(MDPSolver, name="enumeration"):
    """Evaluates every deterministic policy, up to 10,000. Each counts as one sweep."""

    def check_compatibility(self, model: SparseModel, time_limit: int | None) -> None:
        super().check_compatibility(model, time_limit)
        digits = np.log10(np.maximum(np.diff(model.first_pair), 1)).sum()
        if digits > math.log10(MAX_POLICIES) + 1e-9:
            raise ConfigError("", f"there are 10^{digits:.1f} policies, and the limit is {MAX_POLICIES:,}.")

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        model, best = sweeper.model, np.full(sweeper.model.state_count, -np.inf)
        pairs_by_state = [range(*bounds) or [NO_PAIR] for bounds in itertools.pairwise(model.first_pair)]
        for policy in map(np.array, itertools.product(*pairs_by_state)):
            sweeper.sweeps += 1
            if sweeper.discount < 1 or not find_nonterminating_states(model, policy).any():
                chain = model.restrict_to_policy(model.to_pair_probabilities(policy))
                best = np.maximum(best, estimate_values(chain, sweeper.discount).values[0])
        while True:  # backups remove the remaining rounding error
            best = (yield best)[0]
