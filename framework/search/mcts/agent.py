"""The agents `mcts` and `uct`, and the reuse of their trees within a game."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property
from typing import Annotated

from annotated_types import Interval

from framework.core.component import NonNegative, Probability
from framework.core.errors import RegretlabError
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB1
from framework.core.numerics.random import derive_stream_key
from framework.games.game import Game, State
from framework.search.mcts.backup import Average, Backup
from framework.search.mcts.expansion import Expansion, OneChild
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.extensions.factory import create_extensions
from framework.search.mcts.loop import SearchComponents
from framework.search.mcts.rollout import (
    BlendedRollout,
    Playout,
    RecordedPlayout,
    Rollout,
    RuleBased,
    UniformRollout,
)
from framework.search.mcts.root_statistics import SearchSummary, summarize_tree
from framework.search.mcts.runner import TreeRunner
from framework.search.mcts.tree import Tree
from framework.search.mcts.tree_search import TreeSearch
from framework.search.overrides import find_overrides
from framework.search.player import Decision, PlayerSession

_SIMULATIONS_PER_SECOND = 3e6  # an estimate, used only to size work units and memory
_INTERPRETER_SLOWDOWN = 300
_MAX_RETAINED_MOVES = 8
_MIN_RESET_SIMULATIONS = 10**6
"""A reused tree is cleared once it holds this many simulations and the budgets of `_MAX_RETAINED_MOVES` moves."""
_ACTIVE_SESSION: ContextVar[_TreeReuseSession | None] = ContextVar("active_session", default=None)
"""Lets `MCTS.run_search` find the trees to reuse, through any override of `decide`."""


class MCTS(TreeSearch, name="mcts"):
    """The strongest general configuration: proofs, transpositions, pruning, and the game's own heuristics.

    `trees` independent trees each get the whole budget: `simulations`, or else `seconds`. A tree stops early
    once its root is proved, and `merge` combines the trees. `selection`, `expansion`, `rollout` and `backup`
    are the four steps of a simulation, and `choice` selects the final move. The options after `rollout` are
    explained in docs/search.md. An invalid parameter raises `ConfigError`.
    """

    selection: Rule = UCB1(c=0.5)
    expansion: Expansion = OneChild()
    rollout: Rollout = RuleBased()

    first_play_urgency: float | None = 1.1
    priors: NonNegative = 0.7
    rave: NonNegative = 0.0
    history: NonNegative = 0.0
    evaluation: Probability = 0.25
    prune: bool = True
    presearch: Annotated[int, Interval(ge=0, le=12)] = 0
    transpositions: bool = True
    weighting: Annotated[float, Interval(ge=0, le=100)] = 0.0
    reuse: bool = True

    def check_compatibility(self, game: Game) -> None:
        self.create_extensions(game, 1)

    def create_extensions(self, game: Game, simulations: int) -> SearchExtension:
        """Return new extensions for one tree, with tables sized for `simulations`."""
        return create_extensions(self, game, simulations)

    def create_components(self, game: Game, extensions: SearchExtension) -> SearchComponents:
        rollout = self.rollout
        if extensions.records_moves and isinstance(rollout, Playout):
            rollout = RecordedPlayout(playout=rollout)
        if self.evaluation and game.has_evaluation and isinstance(self.rollout, Playout):
            rollout = BlendedRollout(rollout=rollout, evaluation_weight=self.evaluation)
        return SearchComponents(
            selection=self.selection, expansion=self.expansion, rollout=rollout, backup=self.backup
        )

    @cached_property
    def is_compiled(self) -> bool:
        return all(part.is_compiled for part in (self.selection, self.expansion, self.rollout, self.backup))

    def estimate_seconds(self, game: Game) -> float:
        slowdown = 1 if game.is_compiled and self.is_compiled else _INTERPRETER_SLOWDOWN
        seconds_per_tree = (self.simulations or 0) / _SIMULATIONS_PER_SECOND * slowdown + 3e-5
        return self.trees * (self.seconds or seconds_per_tree)

    @property
    def expected_simulations(self) -> int:
        return self.simulations or int((self.seconds or 0) * _SIMULATIONS_PER_SECOND) + 1

    def estimate_memory_bytes(self, game: Game) -> int:
        # About three simulations in ten expand a leaf, which reserves a slot for each legal move.
        slot_count = (
            0.3
            * (self.simulations or 0)
            * max(min(len(game.list_legal_actions(game.start())), game.actions), 4)
        )
        extensions = self.create_extensions(game, 1)
        node_dtype = self.create_components(game, extensions).create_node_dtype(game, extensions)
        return int(slot_count * node_dtype.itemsize)

    def estimate_session_bytes(self, game: Game) -> int:
        return self.estimate_memory_bytes(game) * (self.trees * _MAX_RETAINED_MOVES if self.reuse else 1)

    def warm_up(self, game: Game, state: State) -> None:
        TreeRunner.acquire(self, game, state).release()

    def create_session(self, game: Game) -> PlayerSession:
        return _TreeReuseSession(self, game) if self.reuse else PlayerSession(self, game)

    def run_search(
        self, game: Game, state: State, key: int, indices: range
    ) -> Iterator[tuple[Tree, SearchSummary]]:
        """Search `state` once per tree index, in sequence. Each tree overwrites the previous one."""
        session = _ACTIVE_SESSION.get()
        if session and session.has_trees(self, game, state, indices):
            yield from (session.search_reused_tree(index, derive_stream_key(key, index)) for index in indices)
            return
        if game.finished(state):
            raise RegretlabError("The game is over, so there is no move to search for.")
        runner = TreeRunner.acquire(self, game, state)
        for index in indices:
            yield self.search_tree(runner, state, derive_stream_key(key, index))
        runner.release()

    def search_tree(
        self, runner: TreeRunner, state: State, key: int, played_actions: list[int] | None = None
    ) -> tuple[Tree, SearchSummary]:
        start_time = time.perf_counter()
        tree = runner.run(state, key, self.simulations, self.seconds, played_actions)
        return tree, summarize_tree(tree, time.perf_counter() - start_time, self.has_custom_mean)


class _TreeReuseSession(PlayerSession):
    """Keeps each tree from move to move. Unreachable subtrees are freed only when the tree is cleared."""

    player: MCTS

    def __init__(self, player: MCTS, game: Game) -> None:
        super().__init__(player, game)
        self.runners: list[TreeRunner] = []
        self.has_override = bool(find_overrides(player, ["decide", "run_search"]))
        self.actions: list[int] = []
        self.root_lengths: dict[int, int] = {}
        """By tree index: the length of `actions` at its last search."""
        self.simulation_counts = [0] * player.trees
        self.state: State = None
        self.pending_indices: set[int] = set()
        """The trees that have not yet searched `state`."""

    def close(self) -> None:
        while self.runners:
            self.runners.pop().release()

    def observe(self, action: int) -> None:
        self.actions.append(action)

    def decide(self, state: State, key: int) -> Decision:
        self.state, indices = state, range(self.player.trees)
        if not self.has_override:  # the same search, without the overhead of the context variable
            return self.player.create_decision(
                [self.search_reused_tree(index, derive_stream_key(key, index))[1] for index in indices], key
            )
        self.pending_indices = set(indices)
        token = _ACTIVE_SESSION.set(self)
        try:
            return super().decide(state, key)
        finally:
            _ACTIVE_SESSION.reset(token)

    def has_trees(self, agent: MCTS, game: Game, state: State, indices: range) -> bool:
        """Return False for any additional search that an override runs, which gets new trees."""
        is_same_search = agent is self.player and game is self.game and state is self.state
        return is_same_search and self.pending_indices.issuperset(indices)

    def search_reused_tree(self, index: int, key: int) -> tuple[Tree, SearchSummary]:
        agent, budget = self.player, self.player.expected_simulations
        self.runners = self.runners or [
            TreeRunner.acquire(agent, self.game, self.state) for _ in range(agent.trees)
        ]
        played_actions = None
        if 0 < self.simulation_counts[index] < max(_MAX_RETAINED_MOVES * budget, _MIN_RESET_SIMULATIONS):
            played_actions = self.actions[self.root_lengths[index] :]
        else:
            self.simulation_counts[index] = 0
        self.simulation_counts[index] += budget
        self.root_lengths[index] = len(self.actions)
        self.pending_indices.discard(index)
        return agent.search_tree(self.runners[index], self.state, key, played_actions)


class UCT(MCTS, name="uct"):
    """The textbook algorithm: UCB1, one new node per simulation, uniform rollouts, no extensions.

    Kocsis and Szepesvari (2006), Bandit based Monte-Carlo planning.
    """

    selection: Rule = UCB1()
    rollout: Rollout = UniformRollout()
    backup: Backup = Average()

    first_play_urgency: float | None = None
    priors: NonNegative = 0.0
    evaluation: Probability = 0.0
    prune: bool = False
    transpositions: bool = False
    reuse: bool = False
