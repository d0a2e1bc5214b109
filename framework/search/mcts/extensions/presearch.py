"""A shallow exact search at new nodes near the root, before their rollouts."""

from framework.games.game import Game, State
from framework.search.exact.alpha_beta import ESTIMATES, AlphaBetaWorkspace, compute_minimax_value
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.tree import Tree
from framework.search.proofs import UNPROVED

_MAX_NODE_DEPTH = 2


class Presearch(SearchExtension):
    """A new node one or two moves below the root is first searched by alpha-beta for a forced result.

    This detects shallow traps: losing moves that rollouts overestimate for many simulations. Ramanujan,
    Sabharwal and Selman (2010), On adversarial search spaces and sampling-based planning.
    """

    depth: int
    lookahead: AlphaBetaWorkspace

    def solve_leaf(self, game: Game, state: State, tree: Tree, depth: int, proof: float) -> float:
        # A node that shares children may become a reused root, whose move depends on its children's proofs.
        if (
            proof != UNPROVED
            or depth > _MAX_NODE_DEPTH
            or tree.nodes[tree.path[depth]["node"]]["child_count"]
        ):
            return proof
        heuristic_leaf_count = self.lookahead.counts[ESTIMATES]
        value = compute_minimax_value(game, self.lookahead, state, self.depth, 0.0, 1.0)
        is_exact = value == 0.0 or value == 1.0 or self.lookahead.counts[ESTIMATES] == heuristic_leaf_count
        return value if is_exact else UNPROVED
