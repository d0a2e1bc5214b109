"""The agent whose search takes its priors and leaf values from an evaluator."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any

from annotated_types import Interval

from framework.core.component import NonNegative, Probability, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import Rule
from framework.core.numerics.random import derive_stream_key
from framework.games.game import Game, State
from framework.learned.batched_runner import BatchedSearch, Evaluator, estimate_tree_capacity
from framework.learned.network import Network
from framework.learned.root_selection import GumbelRoot, PUCTRoot, RootSelection
from framework.search.mcts.expansion import OneChild
from framework.search.mcts.extensions.extension import SearchExtension, combine_extensions
from framework.search.mcts.extensions.first_play_urgency import FirstPlayUrgency
from framework.search.mcts.extensions.pruning import Pruning
from framework.search.mcts.loop import SearchComponents
from framework.search.mcts.puct import PUCT, PriorBonus
from framework.search.mcts.rollout import UniformRollout
from framework.search.mcts.root_statistics import SearchSummary, summarize_tree
from framework.search.mcts.tree import Tree
from framework.search.mcts.tree_search import Simulations, TreeSearch
from framework.search.player import Decision

_MAX_BATCH_BYTES = 2**28
_SIMULATIONS_PER_SECOND = 20_000  # an estimate for a single tree, used only to size work units and memory


class Guided(TreeSearch, name="guided"):
    """MCTS with priors and leaf values from a `checkpoint` of self-play, or from any `evaluator`.

    An evaluator takes an array of observations, and returns each one's priors by action and its value
    from 0 to 1 for the player to move. Selection is PUCT with the constant `priors`. The leaves of up to
    `batch` trees, from any number of games, are evaluated in one call.
    """

    simulations: Simulations | None = 200
    selection: Rule = PUCT()
    checkpoint: str | None = None
    evaluator: Callable[..., Any] | None = None
    root: RootSelection = PUCTRoot()
    priors: NonNegative = 1.0
    first_play_urgency: float = 0.5
    prune: bool = True
    rollouts: Probability = 0.0
    """The weight, in a leaf's value, of one rollout that samples its moves from the evaluator's priors."""
    noise: bool = False
    """Whether the first tree has root noise. The other trees always do, since they would otherwise be identical."""
    batch: Annotated[int, Interval(ge=1, le=100_000)] = 256

    def validate(self) -> None:
        super().validate()
        if self.checkpoint is not None and self.evaluator is not None:
            raise ConfigError("checkpoint", "set a checkpoint or an evaluator, not both.")
        if self.seconds and isinstance(self.root, GumbelRoot):
            raise ConfigError(
                "seconds", "the gumbel root schedules its budget in advance, so set simulations instead."
            )

    @cached_property
    def model(self) -> Evaluator | None:
        return self.evaluator if self.checkpoint is None else Network.load(self.checkpoint)

    def get_input_data(self) -> object:
        return self.model

    def check_compatibility(self, game: Game) -> None:
        if not game.observation_shape or game.stepwise:
            raise ConfigError(
                "",
                f"guided needs a game with final scores and an observation; {get_display_name(game)} is not one.",
            )
        if self.model is None:
            raise ConfigError(
                "checkpoint",
                "name the result directory of a self-play training, or set evaluator=module.function.",
            )
        if isinstance(self.model, Network):
            self.model.check_compatibility(game)

    @cached_property
    def search(self) -> SearchComponents:
        return SearchComponents(
            selection=self.selection, expansion=OneChild(), rollout=UniformRollout(), backup=self.backup
        )

    @cached_property
    def extensions(self) -> SearchExtension:
        return combine_extensions(
            [FirstPlayUrgency(self.first_play_urgency), PriorBonus(self.priors), *[Pruning()] * self.prune]
        )

    @cached_property
    def is_compiled(self) -> bool:
        return self.search.is_compiled and self.root.is_compiled

    @property
    def expected_simulations(self) -> int:
        return self.simulations or int((self.seconds or 0) * _SIMULATIONS_PER_SECOND) + 1

    def estimate_tree_bytes(self, game: Game) -> int:
        return (
            estimate_tree_capacity(game, self.search, self.expected_simulations)
            * self.search.create_node_dtype(game, self.extensions).itemsize
        )

    def get_tree_batch_size(self, game: Game) -> int:
        return max(1, min(self.batch, _MAX_BATCH_BYTES // self.estimate_tree_bytes(game)))

    def get_position_batch_size(self, game: Game) -> int:
        return 1 if self.seconds else max(1, self.get_tree_batch_size(game) // self.trees)

    def estimate_memory_bytes(self, game: Game) -> int:
        return self.get_tree_batch_size(game) * self.estimate_tree_bytes(game)

    def estimate_seconds(self, game: Game) -> float:
        return self.trees * (
            self.seconds or self.expected_simulations * (6e-5 if self.rollouts else 4e-6) + 5e-5
        )

    def warm_up(self, game: Game, state: State) -> None:
        self.run_batch(game, [state], [0], [False], simulations=1)

    def run_batch(
        self,
        game: Game,
        states: Sequence[State],
        keys: Sequence[int],
        is_noisy: Sequence[bool],
        simulations: int | None = None,
    ) -> BatchedSearch:
        """Search each of `states` in one batch, with the random stream of the corresponding key."""
        if self.model is None:
            self.check_compatibility(game)
        assert self.model is not None
        batch = BatchedSearch(
            self.search, self.root, self.extensions, game, states, keys, is_noisy, self.expected_simulations
        )
        batch.run(
            self.model, self.rollouts, simulations or self.simulations, (self.seconds or 0) * len(states)
        )
        return batch

    def run_searches(
        self, game: Game, requests: Sequence[tuple[State, int, int]]
    ) -> Iterator[tuple[Tree, SearchSummary]]:
        """Yield a tree for each request, which is a state, the key of its decision and a tree index."""
        batch_size = self.get_tree_batch_size(game)
        for start in range(0, len(requests), batch_size):
            states, keys, indices = zip(*requests[start : start + batch_size], strict=True)
            stream_keys = [derive_stream_key(key, index) for key, index in zip(keys, indices, strict=True)]
            start_time = time.perf_counter()
            is_noisy = [self.noise or index > 0 for index in indices]
            forest = self.run_batch(game, states, stream_keys, is_noisy).forest
            seconds_per_tree = (time.perf_counter() - start_time) / len(states)
            yield from (
                (tree, summarize_tree(tree, seconds_per_tree, self.has_custom_mean))
                for tree in map(forest.get_tree, range(len(states)))
            )

    def run_search(
        self, game: Game, state: State, key: int, indices: range
    ) -> Iterator[tuple[Tree, SearchSummary]]:
        return self.run_searches(game, [(state, key, index) for index in indices])

    def decide_all(self, game: Game, states: Sequence[State], keys: Sequence[int]) -> list[Decision]:
        requests = [
            (state, key, index)
            for state, key in zip(states, keys, strict=True)
            for index in range(self.trees)
        ]
        summaries = [summary for _, summary in self.run_searches(game, requests)]
        return [
            self.create_decision(summaries[index * self.trees : (index + 1) * self.trees], key)
            for index, key in enumerate(keys)
        ]
