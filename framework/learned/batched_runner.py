"""Runs the batched loop, and manages the trees' memory, their budget and the calls of the evaluator."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from framework.core.errors import ComponentError, RegretlabError
from framework.core.numerics.bits import STATE_BUFFER_BYTES
from framework.core.numerics.random import Random
from framework.core.system.resources import format_bytes, get_available_memory
from framework.games.game import Game, State
from framework.learned.batched_loop import (
    LEAF_DTYPE,
    SLOT_DTYPE,
    Forest,
    advance_rollouts,
    apply_evaluations,
    collect_leaves,
    set_root_states,
)
from framework.learned.root_selection import RootSelection
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.loop import SearchComponents
from framework.search.mcts.tree import RESERVED, Tree

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

type Evaluator = Callable[[np.ndarray], tuple[ArrayLike, ArrayLike]]
"""Maps observations of shape (n, *observation_shape) to priors of shape (n, actions) and values of shape (n,)."""
_STATES_PER_CALL = 8  # a tuple's length is part of its compiled type, so it is fixed


@cache
def _get_blas_controller() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def estimate_tree_capacity(game: Game, search: SearchComponents, simulations: int) -> int:
    return (
        (simulations + 1) * min(game.actions, 16)
        + 2 * (search.expansion.get_max_new_slots(game) + game.actions)
        + 2
    )


class BatchedSearch:
    """Searches that advance in lockstep, with one tree for each state and random key."""

    def __init__(
        self,
        search: SearchComponents,
        root: RootSelection,
        extensions: SearchExtension,
        game: Game,
        states: Sequence[State],
        keys: Sequence[int],
        is_noisy: Sequence[bool],
        simulations: int,
    ) -> None:
        self.search, self.root, self.game, self.rng = search, root, game, Random.from_key(0)
        self.template_state, count = states[0], len(states)
        template = Tree.allocate(game, search.create_node_dtype(game, extensions), 1, extensions)
        is_compiled = game.is_compiled and search.is_compiled and root.is_compiled
        root_states, leaf_states = (
            np.empty((2, count, STATE_BUFFER_BYTES), np.uint8)
            if is_compiled
            else np.empty((2, count), object)
        )
        slots = np.zeros(count, SLOT_DTYPE)
        slots["rng_counter"], slots["is_noisy"] = keys, is_noisy
        counts, paths, depth_counts = (
            np.zeros((count, len(row)), row.dtype)
            for row in (template.counts, template.path, template.depth_counts)
        )
        self.forest = Forest(
            template,
            np.empty((count, estimate_tree_capacity(game, search, simulations)), template.nodes.dtype),
            counts,
            paths,
            depth_counts,
            slots,
            root_states,
            np.zeros(count, LEAF_DTYPE),
            leaf_states,
            np.zeros((count, math.prod(game.observation_shape)), np.float32),
        )
        self.headroom = search.expansion.get_max_new_slots(game) + game.actions
        self.collect_leaves = collect_leaves.bind(search, root, game, states[0], self.forest, self.rng, 0, 0)
        priors = np.empty((1, 1), np.float32)
        self.apply_evaluations = apply_evaluations.bind(
            search, root, game, self.forest, priors, priors[0], 0.0, self.rng
        )
        self.advance_rollouts = advance_rollouts if is_compiled else advance_rollouts.__wrapped__
        padded = *states, *[states[0]] * _STATES_PER_CALL
        set_states = (
            set_root_states.bind(game, padded[-_STATES_PER_CALL:], root_states, 0)
            if is_compiled
            else set_root_states.__wrapped__
        )
        for start in range(0, count, _STATES_PER_CALL):
            set_states(game, padded[start : start + _STATES_PER_CALL], root_states, start)
        self.root_priors = self.root_values = self.root_observations = priors

    def run(
        self, evaluator: Evaluator, rollout_weight: float, simulations: int | None, seconds: float
    ) -> None:
        """Search until each tree has run `simulations` or is proved. If that is None, stop after `seconds`."""
        deadline, rounds, next_capacity_check = time.perf_counter() + seconds, 0, 0
        with _get_blas_controller().limit(limits=1):  # as on a worker, so that the results are the same
            while simulations or rounds < 2 or time.perf_counter() < deadline:
                if rounds >= next_capacity_check:
                    next_capacity_check = rounds + self._ensure_capacity()
                search, root, game, forest, rng = self.search, self.root, self.game, self.forest, self.rng
                leaf_count = self.collect_leaves(
                    search, root, game, self.template_state, forest, rng, simulations or rounds, self.headroom
                )
                if leaf_count:
                    priors, values = self._evaluate_leaves(evaluator, leaf_count)
                    if not rounds:
                        self.root_priors, self.root_values = priors, values
                        self.root_observations = forest.observations.copy()
                    if rollout_weight:
                        self._run_rollouts(evaluator, priors)
                    self.apply_evaluations(search, root, game, forest, priors, values, rollout_weight, rng)
                elif self._count_free_slots() > 0 and (
                    simulations or forest.slots["simulation_count"].max() < rounds
                ):
                    return
                else:
                    next_capacity_check = 0
                rounds += 1

    def _evaluate_leaves(self, evaluator: Evaluator, count: int) -> tuple[np.ndarray, np.ndarray]:
        outputs = evaluator(self.forest.observations[:count].reshape(count, *self.game.observation_shape))
        if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise ComponentError("the evaluator must return a pair (priors, values)")
        priors, values = (np.array(output, np.float32, order="C") for output in outputs)
        if priors.shape == (count, self.game.action_capacity):  # also has columns for chance outcomes
            priors = np.ascontiguousarray(priors[:, : self.game.actions])
        if priors.shape != (count, self.game.actions) or values.shape not in ((count,), (count, 1)):
            raise ComponentError(
                f"for {count} positions the evaluator must return priors of shape {(count, self.game.actions)} "
                f"and values of shape {(count,)}, not {priors.shape} and {values.shape}"
            )
        return priors, values.reshape(count)

    def _run_rollouts(self, evaluator: Evaluator, priors: np.ndarray) -> None:
        leaf_indices = np.arange(len(priors))
        while active_count := self.advance_rollouts(
            self.game, self.template_state, self.forest, leaf_indices, priors, self.rng
        ):
            priors = self._evaluate_leaves(evaluator, active_count)[0]

    def _count_free_slots(self) -> int:
        return self.forest.nodes.shape[1] - int(self.forest.counts[:, RESERVED].max()) - self.headroom

    def _ensure_capacity(self) -> int:
        """Enlarge the trees if one is full, and estimate the rounds until the next is. A full tree pauses."""
        nodes = self.forest.nodes
        if self._count_free_slots() <= 0:
            if 3 * nodes.nbytes > get_available_memory():
                raise RegretlabError(
                    f"The trees have filled {format_bytes(nodes.nbytes)}. Lower simulations, seconds or batch."
                )
            enlarged = np.empty((len(nodes), 2 * nodes.shape[1]), nodes.dtype)
            enlarged[:, : nodes.shape[1]] = nodes
            self.forest = dataclasses.replace(self.forest, nodes=enlarged)
        return max(1, self._count_free_slots() // self.game.actions)
