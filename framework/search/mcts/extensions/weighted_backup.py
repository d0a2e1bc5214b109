"""Weighted backup: later simulations have greater weight."""

from framework.core.numerics.bits import to_scalar64
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.node import Node, PathEntry


class WeightedBackup(SearchExtension):
    """A node's n-th value has a weight that grows as n^power, since later values come from a larger tree.

    Xie and Liu (2009), Backpropagation modification in Monte-Carlo game tree search. The weights are those
    of polynomial-decay averaging, n (n + 1) ... (n + power - 1), which need no additional node field.
    """

    power: float

    def adjust_value(self, node: Node, entry: PathEntry, value: float) -> float:
        return compute_weighted_increment(
            value, to_scalar64(node["total"]), to_scalar64(node["visits"]), self.power
        )


def compute_weighted_increment(value: float, total: float, visits: int, power: float) -> float:
    """Return the amount to add to `total` so that total / visits remains the weighted mean."""
    mean = total / max(visits, 1)
    return value + (value - mean) * (visits * power / (visits + 1 + power))
