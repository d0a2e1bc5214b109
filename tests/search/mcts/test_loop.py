"""The search loop against a plain textbook UCT and exact minimax, compiled and interpreted."""

import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.bandits import as_interpreted
from support.small_games import DelayedRewards, DiceTree, RandomTree, ScriptedTree, make_minimax_function

from framework.core.component import compiled
from framework.core.errors import ConfigError, RegretlabError
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB1
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random, derive_stream_key
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE
from framework.games.pig import Pig
from framework.search.mcts import prefetch, runner
from framework.search.mcts.agent import MCTS, UCT
from framework.search.mcts.rollout import Rollout
from framework.search.mcts.root_statistics import get_child_statistics
from framework.search.mcts.tree import ROOT, Tree
from framework.search.proofs import UNPROVED

SEEDS = st.integers(0, 10**6)


def run_search(agent, game, position="", key=0):
    return list(agent.run_search(game, game.read_position(position)[1], key, range(1)))[0]  # noqa: RUF015


def iterate_nodes(game, tree, state, index=ROOT, path=()):
    """Yield the action path, the mover, the state and the statistics of each node below the root."""
    for child, move in zip(tree.get_tried_children(index), get_child_statistics(tree, index), strict=True):
        next_state = game.play(state, move.action)
        yield (*path, move.action), game.player(state), next_state, move
        yield from iterate_nodes(game, tree, next_state, child, (*path, move.action))


def get_statistics(game, tree, state):
    return {path: move[1:] for path, _, _, move in iterate_nodes(game, tree, state)}


class ReferenceUCT:
    """UCT in its usual recursive form. It consumes the same random numbers as `UCT`, so the trees are equal."""

    def __init__(self, game, state, mover):
        self.game, self.state, self.mover = game, state, mover
        self.visits, self.total, self.children = 0, 0.0, {}
        self.untried = [] if game.finished(state) else game.list_legal_actions(state)

    def simulate(self, rng):
        game = self.game
        if game.finished(self.state):
            value = game.score(self.state)
        elif self.visits == 0 and self.mover is not None:
            value = game.random_playout(self.state, game.allocate_action_buffer(), rng)
        elif self.untried:
            offset = rng.integers(len(self.untried))
            self.untried[0], self.untried[offset] = self.untried[offset], self.untried[0]
            action = self.untried.pop(0)
            self.children[action] = ReferenceUCT(game, game.play(self.state, action), game.player(self.state))
            value = self.children[action].simulate(rng)
        else:
            value = max(self.children.values(), key=self.compute_index).simulate(rng)
        self.visits += 1
        self.total += 1 - value if self.mover == 1 else value
        return value

    def compute_index(self, child):
        return child.total / child.visits + math.sqrt(2 * math.log(self.visits) / child.visits)

    def get_statistics(self, path=()):
        for action, child in self.children.items():
            yield (*path, action), (child.visits, child.total, UNPROVED)
            yield from child.get_statistics((*path, action))


@pytest.mark.parametrize(
    ("game", "position", "simulations"),
    [
        (Connect4(), "", 5000),
        (Connect4(), "4453336", 2000),
        *((RandomTree(seed=seed, depth=9), "", 1000) for seed in range(4)),
    ],
)
def test_uct_matches_reference_implementation(game, position, simulations):
    state = game.read_position(position)[1]
    root, rng = ReferenceUCT(game, state, None), Random.from_key(derive_stream_key(7, 0))
    for _ in range(simulations):
        root.simulate(rng)
    tree, summary = run_search(UCT(simulations=simulations), game, position, key=7)
    expected = dict(root.get_statistics())
    assert get_statistics(game, tree, state) == expected
    assert tree.nodes[ROOT]["visits"] == summary.simulations == summary.depths.sum() == simulations
    assert (summary.nodes, summary.max_depth) == (len(expected) + 1, max(map(len, expected)))


def assert_proofs_are_exact(game, tree, state):
    value = make_minimax_function(game)
    proofs = [item for item in iterate_nodes(game, tree, state) if item[3].proof != UNPROVED]
    for _, mover, next_state, move in proofs:
        assert move.proof == pytest.approx(
            1 - value(next_state) if mover == 1 else value(next_state), abs=1e-6
        )
    return len(proofs)


@given(SEEDS, st.sampled_from([2, 3, 11]), st.integers(1, 60))
def test_proofs_are_exact_at_any_budget(seed, outcomes, simulations):
    for game in (RandomTree(seed=seed, outcomes=outcomes), DiceTree(seed=seed, outcomes=outcomes)):
        tree, _ = run_search(MCTS(simulations=simulations), game, key=seed)
        assert_proofs_are_exact(game, tree, game.start())


@given(SEEDS, st.sampled_from([2, 3]), st.sampled_from(["visits", "vote", "value"]))
def test_small_game_is_solved_and_played_optimally(seed, outcomes, merge):
    game = RandomTree(seed=seed, outcomes=outcomes, depth=6)
    agent, value = MCTS(simulations=10**5, trees=3, merge=merge), make_minimax_function(game)
    decision = agent.decide(game, game.start(), seed)
    assert value(game.play(game.start(), decision.action)) == value(game.start())
    assert decision.simulations < 10**5


def test_proofs_in_connect4_endgames_are_exact():
    game, rng, proofs = Connect4(), Random.from_key(5), 0
    while proofs < 500:
        state, actions = game.start(), []
        while not game.finished(state) and len(actions) < 32:
            actions.append(game.tactical_action(state, game.allocate_action_buffer(), rng))
            state = game.play(state, actions[-1])
        if not game.finished(state):
            tree, _ = run_search(MCTS(), game, game.write_position(actions))
            proofs += assert_proofs_are_exact(game, tree, state)
            value, proof = (
                abs(game.player(state) - make_minimax_function(game)(state)),
                tree.nodes[ROOT]["proof"],
            )
            assert proof == value or (proof, value) == (UNPROVED, 0.5)  # a proved draw starves worse moves


@pytest.mark.parametrize("agent_class", [UCT, MCTS])
@pytest.mark.parametrize(
    ("tree", "best_action"),
    [
        ((1, (0, 1, 0), (0, 0.5, 0.5)), 1),
        ((0, (0, 0, 0, 1), (1, 1, 1, 0), 0.5), 0),
        ((1, (1, 1, 1, 0), (0, 0, 0, 1), 0.5), 0),
        ((0, 0.5, (1, (0, 0, 1)), (1, (0, (1, 0, 1)))), 1),
        ((0, (CHANCE, 1, 0, 0), 0.5), 1),
        ((0, (CHANCE, 1, 1, 0), 0.5), 0),
        ((1, (CHANCE, 1, 0, 0), 0.5), 0),
        ((1, (CHANCE, (0, 0, 1), (0, 0, 1), (1, 0, 1)), 0.5), 1),
    ],
    ids=["reply", "extra turn", "their extra turn", "pass", "bad odds", "good odds", "their odds", "dice"],
)
def test_values_are_backed_up_for_the_mover(agent_class, tree, best_action):
    game = ScriptedTree(tree=tree)
    assert [agent_class(simulations=600).decide(game, (), key).action for key in range(3)] == [
        best_action
    ] * 3


@pytest.mark.parametrize("agent_class", [UCT, MCTS])
def test_chance_nodes_are_sampled_and_never_proved(agent_class):
    game = ScriptedTree(tree=(0, (CHANCE, 1, 0, 0.5)), weights=(1, 2, 5))
    node_statistics = get_statistics(game, run_search(agent_class(simulations=2001), game)[0], ())
    assert (
        stats.chisquare([node_statistics[0, outcome][0] for outcome in range(3)], [250, 500, 1250]).pvalue
        > 1e-3
    )
    assert node_statistics[0,][2] == UNPROVED


@pytest.mark.parametrize("agent_class", [UCT, MCTS])
@pytest.mark.parametrize(("discount", "expected_value"), [(1.0, 6), (0.5, 3.5)])
def test_step_rewards_are_discounted_and_normalized(agent_class, discount, expected_value):
    _, summary = run_search(agent_class(simulations=200), DelayedRewards(discount_factor=discount))
    assert {move.action: 6 * move.value for move in summary.moves} == pytest.approx({0: 1, 1: expected_value})
    assert agent_class(simulations=200).decide(DelayedRewards(discount_factor=discount), 0, 0).action == 1


def test_exploration_is_invariant_to_reward_scale():
    class Cents(DelayedRewards):
        highest = 384.0

        def score(self, state):
            return 64 * super().score(state)

        def reward(self, state):
            return 64 * super().reward(state)

    assert (
        run_search(UCT(simulations=300), Cents())[1].moves
        == run_search(UCT(simulations=300), DelayedRewards())[1].moves
    )


def test_loss_is_not_proved_while_a_move_is_untried():
    for key in range(20):
        tree, _ = run_search(MCTS(simulations=2), ScriptedTree(tree=(0, 0, 0, 0.5)), key=key)
        assert tree.nodes[ROOT]["proof"] == UNPROVED


@compiled
class RandomizedRule(Rule):
    def index(self, arm, step, rng):
        return arm.mean + math.sqrt(arm.variance + 0.1) * arm.inverse_root * rng.random()


@pytest.mark.parametrize(
    ("agent_class", "parts", "game"),
    [
        (UCT, {}, Connect4()),
        (MCTS, {}, Connect4()),
        (MCTS, {}, RandomTree(seed=2, depth=12)),
        (MCTS, {}, DiceTree(seed=2, depth=12)),
        (MCTS, {"selection": RandomizedRule()}, DelayedRewards(discount_factor=0.9)),
    ],
)
def test_compiled_and_interpreted_trees_are_equal(agent_class, parts, game, monkeypatch):
    assert agent_class(**parts).is_compiled and game.is_compiled
    compiled_statistics = get_statistics(
        game, run_search(agent_class(simulations=500, **parts), game)[0], game.start()
    )
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
    assert (
        get_statistics(game, run_search(agent_class(simulations=500, **parts), game)[0], game.start())
        == compiled_statistics
    )


def test_rule_receives_mean_and_variance_of_child():
    arms, values = [], iter([0.2, 0.4, 0.9] * 2)

    class RecordingRule(UCB1):
        def index(self, arm, step, rng):
            arms.append((*arm, step.t))
            return 0.0

    class ScriptedRollout(Rollout):
        def evaluate(self, game, state, tree, rng):
            return next(values)

    run_search(
        UCT(simulations=3, selection=RecordingRule(), rollout=ScriptedRollout()),
        ScriptedTree(tree=(0, (0, (0, (0, 1))))),
    )
    assert arms[-1] == pytest.approx((3, 1.5, 0.5, np.var([0.2, 0.4, 0.9]), 3**-0.5, 3))


def test_trees_are_independent_of_each_other_and_of_earlier_searches():
    game, agent = Connect4(), MCTS(simulations=300, trees=4)
    all_moves = [summary.moves for _, summary in agent.run_search(game, game.start(), 1, range(4))]
    assert len({tuple(moves) for moves in all_moves}) == 4
    agent.decide(game, game.read_position("4453")[1], 2)
    assert [
        summary.moves for _, summary in agent.run_search(game, game.start(), 1, range(2, 4))
    ] == all_moves[2:]


@pytest.mark.parametrize("simulations", [1, 7, 50])
def test_ties_break_uniformly(simulations):
    game, agent = ScriptedTree(tree=(0, 0.5, 0.5, 0.5)), UCT(simulations=simulations)
    assert (
        stats.chisquare(np.bincount([agent.decide(game, (), key).action for key in range(300)])).pvalue > 1e-3
    )


def test_minimal_budgets_and_terminal_state():
    game = Connect4()
    with pytest.raises(ConfigError, match=r"^simulations"):
        MCTS(simulations=0)
    decision = MCTS(simulations=1).decide(game, game.read_position("111111")[1], 0)
    assert decision.action != 0 and (decision.simulations, decision.nodes, decision.max_depth) == (1, 2, 1)
    with pytest.raises(RegretlabError, match="game is over"):
        MCTS().decide(game, game.read_position("1212121")[1], 0)


def test_time_budget_matches_equal_simulation_budget(monkeypatch):
    game, now = Connect4(), [0.0]

    class ClockAdvancingRollout(Rollout):
        def evaluate(self, game, state, tree, rng):
            now[0] += 0.001
            return rng.random()

    monkeypatch.setattr(time, "perf_counter", lambda: now[0] + 1e-9 * (now[0] > 0))
    agent = UCT(seconds=0.5, rollout=ClockAdvancingRollout())
    _, timed = run_search(agent, game)
    assert 0.5 <= now[0] <= 0.505 and not agent.is_repeatable
    assert (
        run_search(UCT(simulations=timed.simulations, rollout=ClockAdvancingRollout()), game)[1].moves
        == timed.moves
    )


@pytest.mark.parametrize("game", [Connect4(), DiceTree(seed=2, depth=30)], ids=["connect4", "dice"])
def test_enlarging_node_array_preserves_tree(game):
    agent, trees = MCTS(), []
    for expected_simulations in (1, 100_000):
        tree = runner.TreeRunner(agent, game, game.start(), expected_simulations).run(
            game.start(), 3, 5000, None
        )
        trees.append(get_statistics(game, tree, game.start()))
    assert trees[0] == trees[1]


def test_memory_exhaustion_raises_error(monkeypatch):
    monkeypatch.setattr(runner, "get_available_memory", lambda: 100_000)
    with pytest.raises(RegretlabError, match="no memory to grow into"):
        run_search(UCT(simulations=100_000), Connect4())


@pytest.mark.parametrize("simulations", [1000, 100_000, 1_000_000])
def test_uct_takes_at_most_80_bytes_a_simulation(simulations):
    agent = UCT(simulations=simulations)
    used = run_search(agent, Connect4())[1].memory_bytes
    assert used <= 80 * simulations
    assert 0.7 < agent.estimate_memory_bytes(Connect4()) / used < 1.4


@pytest.mark.parametrize(
    ("agent", "game"), [(UCT, Connect4()), (MCTS, Connect4()), (UCT, Pig()), (MCTS, Pig())]
)
def test_prefetch_cursors_stay_on_initialized_nodes_and_preserve_tree(monkeypatch, agent, game):
    """In compiled code, a cursor on a reserved but uninitialized slot would follow arbitrary memory."""
    game = as_interpreted(game)
    root, advance_cursor, reached = game.start(), prefetch._advance_cursor, set()
    expected = get_statistics(game, run_search(agent(simulations=300), game)[0], root)
    initialized, reset_node = set(), Tree.reset_node

    def advance_and_check(tree, index):
        reached.add(index := advance_cursor(tree, index))
        assert index in initialized or game.stochastic  # full blocks of chance outcomes are copied
        assert index < tree.counts[0] and 0 <= tree.nodes[index]["first_child"] < tree.counts[0]
        return index

    monkeypatch.setattr(
        Tree, "reset_node", lambda tree, index: (initialized.add(index), reset_node(tree, index))[1]
    )
    monkeypatch.setattr(Tree, "exceeds_cache", lambda tree: True)
    monkeypatch.setattr(prefetch, "_advance_cursor", advance_and_check)
    assert get_statistics(game, run_search(agent(simulations=300), game)[0], root) == expected
    assert len(reached) > 20
