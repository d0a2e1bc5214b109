"""The default methods of `Game`."""

from collections import Counter

import pytest
from scipy import stats
from support.small_games import DelayedRewards, ScriptedTree

from framework.core.numerics.random import Random
from framework.games.game import CHANCE


def count_samples(sample, count=3000):
    rng = Random.from_key(0)
    return Counter(sample(rng) for _ in range(count))


def test_chance_samples_follow_probabilities():
    game = ScriptedTree(tree=(CHANCE, 0, 0, 0), weights=(1, 0, 3))
    counts = count_samples(lambda rng: game.sample_chance((), game.allocate_action_buffer(), rng)[0])
    assert set(counts) == {0, 2} and stats.binomtest(counts[0], 3000, 0.25).pvalue > 1e-3


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ((0, 0.5, 1, 0), {1}),
        ((1, 0.5, 1, 0), {2}),
        ((0, (1, 1, 0), (1, 1), (0, 1, 0)), {1, 2}),
        ((0, 0, 0.5, (1, 0)), {1}),
        ((1, 1, (0, 1)), {0, 1}),
    ],
    ids=["win", "second player's win", "block", "avoids loss", "all lose"],
)
def test_tactical_action_wins_or_avoids_loss(tree, expected):
    game = ScriptedTree(tree=tree)
    assert (
        set(count_samples(lambda rng: game.tactical_action((), game.allocate_action_buffer(), rng), 50))
        == expected
    )


def test_playouts_add_discounted_rewards():
    game = DelayedRewards(discount_factor=0.5)
    for playout in (game.random_playout, game.tactical_playout):
        assert set(
            count_samples(lambda rng, playout=playout: playout(0, game.allocate_action_buffer(), rng), 50)
        ) == {1, 3.5}
