"""Runs the search loop for one tree at a time, and manages the tree's memory and budget."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from framework.core.errors import RegretlabError
from framework.core.numerics.random import Random
from framework.core.system.resources import format_bytes, get_available_memory
from framework.games.game import Game, State
from framework.search.mcts.loop import run_simulations
from framework.search.mcts.tree import MAX_NODES, MAX_SIMULATIONS, Tree

if TYPE_CHECKING:
    from framework.search.mcts.agent import MCTS

_SLICE_SECONDS = 0.2
_MAX_IDLE_RUNNERS = 24
_MAX_IDLE_BYTES = 2**28
_idle_runners: list[TreeRunner] = []


class TreeRunner:
    """The memory of one tree, and the kernel that is compiled for its types."""

    def __init__(self, agent: MCTS, game: Game, state: State, simulations: int) -> None:
        extensions = agent.create_extensions(game, simulations)
        search = agent.create_components(game, extensions)
        self.agent, self.search, self.game = agent, search, game
        self.headroom = search.expansion.get_max_new_slots(game)
        dtype = search.create_node_dtype(game, extensions)
        slots = min(simulations * min(game.actions, 64) // 2, get_available_memory() // 2 // dtype.itemsize)
        self.tree = Tree.allocate(game, dtype, min(slots + 2 * self.headroom + 2, MAX_NODES), extensions)
        self.rng, self.peak_bytes = Random.from_key(0), 0
        self.kernel = run_simulations.bind(search, game, state, self.tree, self.rng, 0, self.headroom)

    @staticmethod
    def acquire(agent: MCTS, game: Game, state: State) -> TreeRunner:
        """Return an idle runner if there is one: a new one costs a thousand simulations, and page faults."""
        for runner in reversed(_idle_runners):
            if runner.agent is agent and runner.game is game:
                with suppress(ValueError):  # another thread has acquired it
                    _idle_runners.remove(runner)
                    return runner
        return TreeRunner(agent, game, state, agent.expected_simulations)

    def release(self) -> None:
        _idle_runners.append(self)
        while (
            len(_idle_runners) > _MAX_IDLE_RUNNERS
            or sum(runner.peak_bytes for runner in _idle_runners) > _MAX_IDLE_BYTES
        ):
            del _idle_runners[:1]

    def run(
        self,
        state: State,
        key: int,
        simulations: int | None,
        seconds: float | None,
        played_actions: list[int] | None = None,
    ) -> Tree:
        """Search `state` until the budget is used or the root is proved, overwriting the previous tree.

        If `played_actions` lead from the previous root to a subtree, the search continues in that subtree.
        """
        if played_actions is None or not self.tree.reroot(played_actions):
            self.tree.clear()
        self.rng.restart(key)
        budget, total, start_time = simulations or MAX_SIMULATIONS, 0, time.perf_counter()
        slice_size = 1 if seconds else 4096
        while total < budget:
            slice_size = min(slice_size, budget - total)
            count = self.kernel(self.search, self.game, state, self.tree, self.rng, slice_size, self.headroom)
            total += count
            if count < slice_size:
                if self.tree.has_capacity(self.headroom):
                    break
                self._enlarge_tree()
            elapsed = time.perf_counter() - start_time
            if seconds and elapsed >= seconds:
                break
            duration = min(_SLICE_SECONDS, (seconds - elapsed) / 2) if seconds else _SLICE_SECONDS
            slice_size = max(1, min(16 * total, int(total * duration / elapsed)))
        self.peak_bytes = max(self.peak_bytes, self.tree.get_memory_bytes())
        return self.tree

    def _enlarge_tree(self) -> None:
        nodes = self.tree.nodes
        capacity = min(
            2 * len(nodes) + self.headroom, MAX_NODES, get_available_memory() // nodes.itemsize - len(nodes)
        )
        if capacity < len(nodes) + self.headroom:
            raise RegretlabError(
                f"A tree has filled {format_bytes(nodes.nbytes)} and has no memory to grow into. "
                "Lower simulations or seconds, and use more trees."
            )
        self.tree = self.tree.copy_with_capacity(capacity)
