"""Final move selection: from the root statistics of one or more trees to the move that is played."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from framework.core.component import Component, NonNegative
from framework.core.errors import ComponentError
from framework.core.numerics.bits import multiply_high
from framework.core.numerics.random import derive_key
from framework.search.mcts.root_statistics import RootMove, SearchSummary, filter_by_proofs, pool_summaries
from framework.search.proofs import UNPROVED

MergeRule = Literal["visits", "vote", "value"]
type MoveScore = float | tuple[float, ...]


class Choice(Component):
    """Ranks the root moves that proofs do not exclude. It runs once per search, and is never compiled."""

    def score_move(self, move: RootMove) -> MoveScore:
        """Return a number, or a tuple that is compared lexicographically. The greatest is played.

        `move` has the attributes `action`, `visits`, `value` (in [0, 1], for the player to move) and `proof`.
        A score that is or contains None or NaN raises `ComponentError`.
        """
        raise NotImplementedError("a choice needs a `score_move` method")


class MostVisits(Choice, name="most_visits"):
    """The most visited move. The greater value breaks ties."""

    def score_move(self, move: RootMove) -> MoveScore:
        return move.visits, move.value


class BestValue(Choice, name="best_value"):
    """The move of greatest mean value. The greater visit count breaks ties."""

    def score_move(self, move: RootMove) -> MoveScore:
        return move.value, move.visits


class LowerBound(Choice, name="lower_bound"):
    """The move of greatest value - margin / sqrt(visits). A proved value has no margin."""

    margin: NonNegative = 1.0

    def score_move(self, move: RootMove) -> MoveScore:
        return move.value - (self.margin / math.sqrt(move.visits) if move.proof == UNPROVED else 0.0)


class MergeResult(NamedTuple):
    move: RootMove
    """The selected move, with its statistics summed over all trees."""
    pooled: SearchSummary
    votes: list[int]
    """The action that each tree would play alone."""

    @property
    def agreement(self) -> float:
        """The fraction of trees that would play the selected move alone."""
        return self.votes.count(self.move.action) / len(self.votes)


def _get_checked_score(choice: Choice, move: RootMove) -> MoveScore:
    score = choice.score_move(move)
    for item in score if isinstance(score, tuple) else (score,):
        if item is None or item != item:
            raise ComponentError(f"`score_move` must return a value that can be ordered, not {score!r}")
    return score


def select_final_move(choice: Choice, moves: list[RootMove]) -> RootMove:
    """Select among the moves of one tree. Their random order breaks ties."""
    return max(filter_by_proofs(moves), key=partial(_get_checked_score, choice))


def _iterate_votes(
    summaries: Sequence[SearchSummary], candidates: list[RootMove], choice: Choice
) -> Iterator[int]:
    """Yield the action that each tree selects among `candidates`."""
    actions = {move.action for move in candidates}
    for summary in summaries:
        if moves := [move for move in summary.moves if move.action in actions]:
            yield select_final_move(choice, moves).action


def merge_trees(
    summaries: Sequence[SearchSummary], merge: MergeRule, choice: Choice, tie_key: int
) -> MergeResult:
    """Root parallelization: select one move from independent trees. Proofs take precedence under every rule.

    `visits` applies `choice` to the summed statistics. `vote` takes the move that most trees would play, and
    `value` the greatest visit-weighted mean value; `choice` breaks their ties.
    Chaslot, Winands and van den Herik (2008), Parallel Monte-Carlo tree search.
    """
    pooled = pool_summaries(summaries)
    votes = [select_final_move(choice, summary.moves).action for summary in summaries]
    candidates = filter_by_proofs(pooled.moves)
    scores: list[tuple[float, MoveScore]]
    if merge == "vote":
        vote_counts = Counter(_iterate_votes(summaries, candidates, choice))
        scores = [(vote_counts[move.action], _get_checked_score(choice, move)) for move in candidates]
    else:
        scores = [
            (move.value if merge == "value" else 0, _get_checked_score(choice, move)) for move in candidates
        ]
    max_score = max(scores)
    best_moves = [move for move, score in zip(candidates, scores, strict=True) if score == max_score]
    is_tied = len(best_moves) > 1 and len(summaries) > 1
    index = multiply_high(derive_key(tie_key, 0), len(best_moves)) if is_tied else 0
    return MergeResult(best_moves[index], pooled, votes)
