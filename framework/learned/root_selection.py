"""Action selection at the root of a guided search: PUCT with Dirichlet noise, or Gumbel sequential halving."""

import math

import numpy as np

from framework.core.component import Component, Count, Positive, Probability
from framework.core.numerics.bits import find_highest_bit, to_scalar64
from framework.core.numerics.random import Random
from framework.search.mcts.tree import ROOT, Tree

_C_VISIT = 50  # of Danihelka et al. (2022), whose c_scale is `GumbelRoot.scale`


class RootSelection(Component):
    """Defines selection at the root, its exploration noise, and the policy target for self-play."""

    def select_root_action(self, tree: Tree, iteration: int, budget: int) -> None:
        """Set the root's `next_child` for simulation `iteration` of `budget`, counted from 0."""

    def add_noise(self, tree: Tree, rng: Random) -> None:
        """Add noise to the priors of the root's children."""
        raise NotImplementedError("a root needs an `add_noise` method")

    def compute_policy_target(self, priors: np.ndarray, visits: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the unnormalized policy target. This method is never compiled.

        The arguments and the result have shape (roots, actions). An untried move has its root's value.
        """
        raise NotImplementedError("a root needs a `compute_policy_target` method")


class PUCTRoot(RootSelection, name="puct"):
    """The root selects like every other node. Its noise is a Dirichlet sample with weight `share`.

    The Dirichlet parameters sum to `concentration`, and the policy target is the visit distribution. Silver et
    al. (2018), A general reinforcement learning algorithm that masters chess, shogi and Go through self-play.
    """

    share: Probability = 0.25
    concentration: Positive = 10.0

    def add_noise(self, tree: Tree, rng: Random) -> None:
        child_count = to_scalar64(tree.nodes[ROOT]["child_count"])
        last_child = to_scalar64(tree.nodes[ROOT]["first_child"]) + child_count - 1
        alpha, remaining_mass = self.concentration / child_count, 1.0
        for index in tree.get_children(ROOT):  # the stick-breaking construction
            child, later_count = tree.nodes[index], last_child - index
            noise = remaining_mass * rng.beta(alpha, alpha * later_count) if later_count else remaining_mass
            remaining_mass -= noise
            child["prior"] = (1.0 - self.share) * to_scalar64(child["prior"]) + self.share * noise

    def compute_policy_target(self, priors: np.ndarray, visits: np.ndarray, values: np.ndarray) -> np.ndarray:
        return visits


class GumbelRoot(RootSelection, name="gumbel"):
    """Sequential halving over `considered` moves, ranked by noise + ln prior + (50 + max visits) * scale * value.

    The last simulation goes to the winner, which makes it the most visited. Below the root, selection is
    PUCT. Danihelka, Guez, Schrittwieser and Silver (2022), Policy improvement by planning with Gumbel.
    """

    considered: Count = 16
    scale: Positive = 0.5

    def select_root_action(self, tree: Tree, iteration: int, budget: int) -> None:
        root, max_visits = tree.nodes[ROOT], 0
        for index in tree.get_tried_children(ROOT):
            max_visits = max(max_visits, to_scalar64(tree.nodes[index]["visits"]))
        scheduled_visits = max_visits
        if iteration < budget - 1:
            move_count = min(self.considered, to_scalar64(root["child_count"]))
            scheduled_visits = get_scheduled_visits(iteration, budget - 1, move_count)
        root["next_child"], best_score = (
            root["tried_count"],
            -math.inf,
        )  # expansion takes the greatest untried prior
        for index in tree.get_tried_children(ROOT):
            child = tree.nodes[index]
            if child["visits"] != scheduled_visits:
                continue
            sigma = (_C_VISIT + max_visits) * self.scale * to_scalar64(child["mean"])
            score = math.log(to_scalar64(child["prior"]) + 1e-45) + sigma
            if score > best_score:
                root["next_child"], best_score = index - to_scalar64(root["first_child"]), score

    def add_noise(self, tree: Tree, rng: Random) -> None:
        for index in tree.get_children(ROOT):  # multiplies by the exponential of a Gumbel sample
            tree.nodes[index]["prior"] = to_scalar64(tree.nodes[index]["prior"]) / (rng.exponential() + 1e-30)

    def compute_policy_target(self, priors: np.ndarray, visits: np.ndarray, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logits = np.log(priors) + (_C_VISIT + visits.max(axis=1, keepdims=True)) * self.scale * values
        return np.exp(logits - logits.max(axis=1, keepdims=True))


def get_scheduled_visits(iteration: int, budget: int, move_count: int) -> int:
    """Return the visit count of the move to which sequential halving assigns simulation `iteration`."""
    if move_count == 1:
        return iteration
    phase_count, visits = find_highest_bit(move_count - 1) + 1, 0
    while True:
        rounds = max(1, budget // (phase_count * move_count))
        if iteration < rounds * move_count or move_count == 2:
            return visits + iteration // move_count
        iteration -= rounds * move_count
        visits, move_count = visits + rounds, max(2, move_count // 2)
