"""Final move selection and the merging of trees, on small worked examples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from framework.search.mcts.final_selection import (
    BestValue,
    LowerBound,
    MostVisits,
    merge_trees,
    select_final_move,
)
from framework.search.mcts.root_statistics import RootMove, SearchSummary, pool_summaries

RULES = ["visits", "vote", "value"]


def create_summary(*moves):
    """Each move is (action, visits, total) with an optional proof."""
    moves = [RootMove(*move) for move in moves]
    return SearchSummary(
        moves, np.array([0, len(moves), sum(move.visits - 1 for move in moves)]), 5, 160, 1.0
    )


def select_action(trees, rule, key=0):
    return merge_trees(trees, rule, MostVisits(), key).move.action


# Action:   0           1           2
# visits    9+9+1=19    5+5+30=40   1+1+2=4
# value     9.5/19      24/40       3/4
# votes     2           1           0
CONFLICTING_SUMMARIES = [
    create_summary((0, 9, 4.5), (1, 5, 2.0), (2, 1, 0.0)),
    create_summary((2, 1, 1.0), (0, 9, 5.0), (1, 5, 2.0)),
    create_summary((1, 30, 20.0), (2, 2, 2.0), (0, 1, 0.0)),
]


@pytest.mark.parametrize(
    ("rule", "action", "agreement"), [("visits", 1, 1 / 3), ("vote", 0, 2 / 3), ("value", 2, 0)]
)
def test_merge_rules_select_different_moves(rule, action, agreement):
    result = merge_trees(CONFLICTING_SUMMARIES, rule, MostVisits(), 0)
    assert (result.move.action, result.votes, result.agreement) == (action, [0, 0, 1], agreement)


def test_pooling_sums_statistics_by_action():
    pooled = pool_summaries(CONFLICTING_SUMMARIES)
    assert [(move.visits, move.value) for move in sorted(pooled.moves)] == [(19, 0.5), (40, 0.6), (4, 0.75)]
    assert (pooled.simulations, pooled.nodes, pooled.max_depth) == (63, 15, 2)
    assert pooled.mean_depth == (9 + 2 * 54) / 63


@pytest.mark.parametrize("rule", RULES)
def test_proofs_take_precedence_over_statistics(rule):
    large = create_summary((0, 900, 890.0), (1, 90, 30.0), (2, 10, 1.0))
    assert select_action([large, large, create_summary((2, 3, 1.0, 1.0))], rule) == 2
    assert select_action([large, large, create_summary((0, 3, 2.0, 0.0), (2, 1, 0.0))], rule) == 1
    solved = create_summary((0, 9, 8.0, 0.0), (1, 9, 8.0, 0.0), (2, 1, 0.5, 0.5))
    assert select_action([large, large, solved], rule) == 2


def test_lost_position_gets_move_and_proved_draw_is_candidate():
    assert select_action([create_summary((0, 2, 0.0, 0.0), (1, 30, 9.0, 0.0))], "visits") == 1
    assert select_action([create_summary((0, 50, 20.0, 0.5), (1, 10, 3.0))], "value") == 0
    assert select_action([create_summary((0, 10, 9.0, 0.5), (1, 50, 40.0))], "value") == 1


def test_builtin_choices_select_different_moves():
    moves = [RootMove(0, 100, 50.0), RootMove(1, 1, 1.0), RootMove(2, 64, 48.0)]
    choices = MostVisits(), BestValue(), LowerBound()  # lower bounds: 0.4, 0, 0.625
    assert [select_final_move(choice, moves).action for choice in choices] == [0, 1, 2]


@pytest.mark.parametrize("rule", RULES)
def test_tie_between_trees_breaks_uniformly(rule):
    trees = [create_summary((0, 3, 1.5), (1, 1, 0.5)), create_summary((0, 1, 0.5), (1, 3, 1.5))]
    assert stats.binomtest(sum(select_action(trees, rule, key) for key in range(400)), 400).pvalue > 1e-3


@given(st.permutations(CONFLICTING_SUMMARIES), st.sampled_from(RULES))
def test_merge_is_invariant_to_order_and_serialization(trees, rule):
    deserialized = [SearchSummary.from_arrays(summary.to_arrays()) for summary in trees]
    assert select_action(deserialized, rule) == select_action(CONFLICTING_SUMMARIES, rule)
