"""The summary of a tree: small enough to send between workers, and sufficient to merge trees."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framework.core.errors import ComponentError
from framework.search.mcts.tree import ROOT, VISITED, Tree
from framework.search.proofs import LOSS, UNPROVED, WIN

_MEAN_TOLERANCE = 1e-6  # a node's `mean` is a float32


class RootMove(NamedTuple):
    """The statistics of one move."""

    action: int
    visits: int
    total: float
    """`visits` times its mean, on [0, 1] for the player to move at the root."""
    proof: float = UNPROVED

    @property
    def value(self) -> float:
        """The exact value if the move is proved, and otherwise the mean."""
        return self.total / self.visits if self.proof == UNPROVED else self.proof

    def add_statistics(self, other: RootMove) -> RootMove:
        """Add the statistics of the same move in another tree. A proof in either tree holds for both."""
        return RootMove(
            self.action, self.visits + other.visits, self.total + other.total, max(self.proof, other.proof)
        )


class SearchSummary(NamedTuple):
    """The statistics of one tree, or their sums over several trees."""

    moves: list[RootMove]
    """The moves that were tried."""
    depths: np.ndarray
    """The number of simulations that left the tree at each depth."""
    nodes: int
    memory_bytes: int
    seconds: float

    @property
    def simulations(self) -> int:
        """The number of simulations in this search, without those that a reused tree already held."""
        return int(self.depths.sum())

    @property
    def mean_depth(self) -> float:
        return int(self.depths @ np.arange(len(self.depths))) / max(self.simulations, 1)

    @property
    def max_depth(self) -> int:
        return int(self.depths.nonzero()[0].max(initial=0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        sizes, seconds = np.array([self.nodes, self.memory_bytes]), np.array([self.seconds])
        return {
            "moves": np.array(self.moves, float),
            "depths": self.depths,
            "sizes": sizes,
            "seconds": seconds,
        }

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray]) -> SearchSummary:
        moves = [
            RootMove(int(action), int(visits), *rest) for action, visits, *rest in arrays["moves"].tolist()
        ]
        nodes, memory_bytes = arrays["sizes"].tolist()
        return SearchSummary(moves, arrays["depths"], nodes, memory_bytes, arrays["seconds"].item())


def get_child_statistics(tree: Tree, parent: int, has_custom_mean: bool = False) -> list[RootMove]:
    """Return the statistics of the tried children of node `parent`, in index order."""
    children = tree.get_tried_children(parent)
    nodes = tree.nodes[children.start : children.stop]
    fields = [name for name in RootMove._fields if name in (nodes.dtype.names or ())]
    moves = list(map(RootMove, *[nodes[name].tolist() for name in fields], strict=True))
    for index, mean in enumerate(nodes["mean"].tolist()) if has_custom_mean else ():
        # If `mean` equals the plain average, `total` has it at full precision.
        action, visits, total, proof = moves[index]
        if proof == UNPROVED and abs(mean * visits - total) > _MEAN_TOLERANCE * (visits + abs(total)):
            moves[index] = RootMove(action, visits, mean * visits)
    return moves


def summarize_tree(tree: Tree, seconds: float, has_custom_mean: bool) -> SearchSummary:
    node_count = int(tree.counts[VISITED])
    moves = get_child_statistics(tree, ROOT, has_custom_mean)
    if not all(move.visits > 0 and math.isfinite(move.total) for move in moves):
        raise ComponentError("a backup's update must add 1 to `visits` and keep `total` and `mean` finite")
    return SearchSummary(moves, tree.depth_counts.copy(), node_count, tree.get_memory_bytes(), seconds)


def pool_summaries(summaries: Sequence[SearchSummary]) -> SearchSummary:
    """Sum the statistics of several trees, matching moves by action."""
    if len(summaries) == 1:
        return summaries[0]
    sums: dict[int, RootMove] = {}
    for summary in summaries:
        for move in summary.moves:
            sums[move.action] = sums[move.action].add_statistics(move) if move.action in sums else move
    _, *columns = zip(*summaries, strict=True)
    return SearchSummary(list(sums.values()), *map(sum, columns))  # type: ignore[arg-type]


def filter_by_proofs(moves: list[RootMove]) -> list[RootMove]:
    """Return the moves that proofs do not exclude from being the best."""
    best_proof = max(move.proof for move in moves)
    best_proved = [move for move in moves if move.proof == best_proof]
    unproved = [move for move in moves if move.proof == UNPROVED]
    if best_proof in (UNPROVED, WIN) or not unproved:
        return best_proved
    return unproved if best_proof == LOSS else unproved + best_proved
