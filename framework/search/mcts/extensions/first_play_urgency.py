"""First-play urgency: the value assumed for an unvisited move."""

from framework.search.mcts.extensions.extension import SearchExtension


class FirstPlayUrgency(SearchExtension):
    """An untried move has a fixed index instead of an infinite one.

    Gelly and Wang (2006), Exploration exploitation in Go: UCT for Monte-Carlo Go.
    """

    value: float
    has_urgency = True

    def get_urgency(self) -> float:
        return self.value
