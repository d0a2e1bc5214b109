"""The base class of tree search agents: a budget, independent trees, and the rule that merges them."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Self

from annotated_types import Interval

from framework.core.component import Positive, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB1
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.games.game import Game, State
from framework.search.mcts.backup import Backup, Prove
from framework.search.mcts.final_selection import Choice, MergeResult, MergeRule, MostVisits, merge_trees
from framework.search.mcts.root_statistics import SearchSummary
from framework.search.mcts.tree import MAX_SIMULATIONS, Tree
from framework.search.overrides import find_overrides
from framework.search.player import Decision, MoveEvaluation, Player

MAX_TREES = 100_000
Simulations = Annotated[int, Interval(ge=1, le=MAX_SIMULATIONS)]


class TreeSearch(Player):
    """`trees` independent trees each get the whole budget: `simulations`, or else `seconds`."""

    simulations: Simulations | None = 10_000
    seconds: Positive | None = None
    trees: Annotated[int, Interval(ge=1, le=MAX_TREES)] = 1
    merge: MergeRule = "visits"
    selection: Rule = UCB1()
    backup: Backup = Prove()
    choice: Choice = MostVisits()

    exclusive_parameters = ("simulations", "seconds")

    def validate(self) -> None:
        if self.selection.needs_horizon:
            raise ConfigError(
                "selection",
                f"{get_display_name(self.selection)} needs a horizon, which a tree does not have.",
            )
        if self.seconds is not None:
            object.__setattr__(self, "simulations", None)
        elif self.simulations is None:
            raise ConfigError("simulations", "a search needs a budget: set simulations or seconds.")

    @property
    def is_repeatable(self) -> bool:
        return self.seconds is None

    @cached_property
    def has_custom_mean(self) -> bool:
        """Whether `backup` overrides `update`, so that a node's `mean` need not be `total` / `visits`."""
        return bool(find_overrides(self.backup, ["update"]))

    def scale_budget(self, factor: float) -> Self:
        if self.seconds:
            return dataclasses.replace(self, seconds=self.seconds * factor)
        return dataclasses.replace(self, simulations=max(1, round((self.simulations or 0) * factor)))

    def run_search(
        self, game: Game, state: State, key: int, indices: range
    ) -> Iterator[tuple[Tree, SearchSummary]]:
        """Search `state` once per tree index, and yield each tree, which is valid until the next is requested."""
        raise NotImplementedError

    def get_tree_batch_size(self, game: Game) -> int:
        """Return the preferred number of tree indices per call of `run_search`."""
        return 1

    def decide(self, game: Game, state: State, key: int) -> Decision:
        return self.create_decision(
            [summary for _, summary in self.run_search(game, state, key, range(self.trees))], key
        )

    def create_decision(self, summaries: Sequence[SearchSummary], key: int) -> Decision:
        result = self.merge_results(summaries, key)
        pooled, simulations = result.pooled, result.pooled.simulations
        return Decision(
            result.move.action,
            simulations,
            pooled.nodes,
            pooled.mean_depth,
            pooled.max_depth,
            result.agreement,
            pooled.memory_bytes,
            simulations,
            [MoveEvaluation(move.action, move.visits, move.value, move.proof) for move in pooled.moves],
        )

    def merge_results(self, summaries: Sequence[SearchSummary], key: int) -> MergeResult:
        return merge_trees(
            summaries, self.merge, self.choice, derive_stream_key(key, MAX_TREES, StreamKind.TIES)
        )
