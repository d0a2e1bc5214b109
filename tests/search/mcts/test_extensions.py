"""Each extension of MCTS matches its formula, and none invalidates a proof."""

import math
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_games import DelayedRewards, DiceTree, RandomTree, ScriptedTree, make_minimax_function

from framework.core.errors import ConfigError
from framework.core.index_policies.ucb1 import UCB1
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random
from framework.games.connect4 import Connect4
from framework.games.game import Game
from framework.games.kalah import Kalah
from framework.games.pig import Pig
from framework.games.positions import draw_positions
from framework.games.tictactoe import TicTacToe
from framework.search.exact.oracle import GameSolver
from framework.search.mcts import agent
from framework.search.mcts.agent import MCTS, UCT
from framework.search.mcts.backup import Prove
from framework.search.mcts.expansion import Expansion
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.extensions.factory import FEATURE_SWITCHES
from framework.search.mcts.puct import PUCT
from framework.search.mcts.rollout import Playout, Rollout
from framework.search.mcts.root_statistics import get_child_statistics
from framework.search.mcts.runner import TreeRunner
from framework.search.mcts.tree import ROOT
from framework.search.proofs import UNPROVED
from framework.search.runners.analysis import search_trees

ENABLED = {
    "first_play_urgency": 0.9,
    "priors": 1.0,
    "rave": 20.0,
    "history": 1.0,
    "evaluation": 0.3,
    "prune": True,
    "presearch": 2,
    "transpositions": True,
    "weighting": 1.0,
}


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)


def run_search(agent, game, position="", key=0):
    return list(agent.run_search(game, game.read_position(position)[1], key, range(1)))[0]  # noqa: RUF015


def iterate_nodes(game, tree, state, index=ROOT, seen=None):
    """Yield each node once: its index, its parent's state and its statistics."""
    seen = set() if seen is None else seen
    for child, move in zip(tree.get_tried_children(index), get_child_statistics(tree, index), strict=True):
        if child not in seen:
            seen.add(child)
            yield child, state, move
            yield from iterate_nodes(game, tree, game.play(state, move.action), child, seen)


def test_uct_has_no_extensions_and_32_byte_nodes():
    agent, game = UCT(), Connect4()
    assert all(getattr(agent, name) == switch.off for name, switch in FEATURE_SWITCHES.items())
    tree, _ = run_search(agent, game)
    assert type(tree.extensions) is SearchExtension and tree.nodes.itemsize == 32


@given(st.integers(0, 10**6), st.sets(st.sampled_from(sorted(ENABLED))), st.integers(1, 150))
def test_proofs_are_exact_under_any_combination_of_extensions(interpreted, seed, names, simulations):
    agent = UCT(simulations=simulations, backup=Prove(), **{name: ENABLED[name] for name in names})
    games = [
        RandomTree(seed=seed),
        DiceTree(seed=seed),
        Kalah(pits=2, seeds=3),
        Pig(target=4, turns=2),
        TicTacToe(),
    ]
    game = games[seed % len(games)]
    position = "15" if isinstance(game, TicTacToe) else ""
    (tree, summary), value = run_search(agent, game, position, seed), make_minimax_function(game)
    for _, state, move in iterate_nodes(game, tree, game.read_position(position)[1]):
        assert move.visits > 0 and -1e-9 <= move.total / move.visits <= 1 + 1e-9
        assert summary.nodes <= summary.simulations + 1
        if move.proof != UNPROVED:
            exact_value = value(game.play(state, move.action))
            assert move.proof == pytest.approx(
                1 - exact_value if game.player(state) == 1 else exact_value, abs=1e-6
            )
    assert summary.simulations == sum(move.visits for move in summary.moves) <= simulations


@pytest.mark.parametrize("agent", [MCTS(), MCTS(**ENABLED)], ids=["mcts", "everything"])
def test_connect4_proofs_agree_with_solver(agent):
    game, proofs = Connect4(), 0
    for actions in draw_positions(game, 18, 22, 0, range(6))["actions"]:
        position = game.write_position(actions[actions >= 0].tolist())
        tree, _ = run_search(agent, game, position)
        for _, state, move in iterate_nodes(game, tree, game.read_position(position)[1]):
            next_state = game.play(state, move.action)
            if move.proof != UNPROVED and not game.finished(next_state):
                assert move.proof == 1 - GameSolver().solve(game, next_state).value
                proofs += 1
    assert proofs > 300


def test_all_extensions_give_same_tree_when_interpreted_or_enlarged(monkeypatch):
    game, agent, trees = Connect4(), MCTS(**ENABLED), []
    for expected_simulations in (100_000, 1, 1):
        if len(trees) == 2:
            monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
        tree = TreeRunner(agent, game, game.start(), expected_simulations).run(game.start(), 3, 400, None)
        trees.append(list(iterate_nodes(game, tree, game.start())))
    assert trees[0] == trees[1] == trees[2]


def test_first_play_urgency_defers_expansion_until_index_falls_below_it():
    game, selection = ScriptedTree(tree=(0, 0.5, 0.5, 0.5)), UCB1(c=0)
    tried = [
        len(run_search(UCT(simulations=20, selection=selection, first_play_urgency=urgency), game)[1].moves)
        for urgency in (0.49, 0.51)
    ]
    assert tried == [1, 3]


class Biased(ScriptedTree):
    def prior(self, state, action):
        return (1.0, 6.0, 3.0)[action]


def test_prior_bonus_matches_puct_formula():
    means, priors, visits = np.array([0.9, 0.2, 0.5]), np.array([0.1, 0.6, 0.3]), np.array([0, 1, 0])
    for t in range(1, 300):
        visits[np.argmax(np.where(visits > 0, means, 0.4) + 2 * priors * math.sqrt(t) / (1 + visits))] += 1
    agent = UCT(simulations=300, selection=PUCT(), priors=2, first_play_urgency=0.4)
    assert [
        move.visits for move in sorted(run_search(agent, Biased(tree=(0, *means.tolist())))[1].moves)
    ] == visits.tolist()


@pytest.mark.parametrize(
    ("overrides", "parameters"),
    [
        ([], {}),
        (["priors=3"], {"priors": 3}),
        (["selection.c=0.7"], {"selection": UCB1(c=0.7)}),
        (["selection=puct"], {}),
        (["selection=ucb1"], {"selection": UCB1()}),
        (["selection=ucb1", "selection.c=0"], {}),
    ],
)
def test_puct_agent_equals_ucb1_with_prior_bonus(run, interpreted, overrides, parameters):
    overrides = [f"agents.puct.{override}" for override in ("simulations=100", *overrides)]
    defaults = {"simulations": 100, "selection": UCB1(c=0), "priors": 1.5, "first_play_urgency": 0.5}
    actual = run("mcts_analyse", "agents=[puct]", *overrides)
    expected = run("mcts_analyse", "agents=[]", agents={"puct": MCTS(**defaults | parameters)})
    assert actual.agents == expected.agents


def test_result_stored_with_ucb1_can_be_extended_with_puct(run, interpreted):
    command = "tournament", "agents=[puct,random]", "agents.puct.simulations=5", "output=out"
    run(*command, "runs=2", "agents.puct.selection=ucb1", "agents.puct.selection.c=0")
    assert run(*command, "runs=4").config["agents"]["puct"]["selection"] == {"_target_": "puct", "c": 0}


class Coins(Game):
    """Each player takes one of six coins in turn. Whoever has coin 0 wins. Every finished game is recorded."""

    actions = 6
    games = []  # noqa: RUF012

    def start(self):
        return ()

    def player(self, state):
        return len(state) % 2

    def is_legal(self, state, action):
        return action not in state

    def play(self, state, action):
        return (*state, action)

    def finished(self, state):
        return len(state) == 6

    def score(self, state):
        self.games.append(state)
        return 1.0 - state.index(0) % 2


def test_rave_and_history_count_moves_by_player():
    Coins.games.clear()
    tree, _ = run_search(UCT(simulations=200, rave=50, history=2), Coins())
    move_statistics = defaultdict(list)
    for played in Coins.games:
        for turn, coin in enumerate(played):
            move_statistics[turn % 2, coin].append(played.index(0) % 2 == turn % 2)
    assert len(Coins.games) == 200
    rave, history = tree.extensions.second.first, tree.extensions.second.second
    for (player, coin), wins in move_statistics.items():
        assert history.move_statistics[2 * coin + player].tolist() == [1 + len(wins), 0.5 + sum(wins)]
    for index in tree.get_tried_children(ROOT):
        child = tree.nodes[index]
        wins, visits, mean = move_statistics[0, child["action"]], float(child["visits"]), float(child["mean"])
        assert (child["amaf_visits"], child["amaf_total"]) == (len(wins), sum(wins))
        beta = math.sqrt(50 / (3 * visits + 50))
        assert mean + rave.compute_bonus(child, visits, mean, None) == pytest.approx(
            (1 - beta) * mean + beta * np.mean(wins)
        )
        assert history.compute_bonus(child, visits, mean, None) == pytest.approx(
            2 * (0.5 + sum(wins)) / (1 + len(wins)) / (1 + visits - child["total"])
        )


def test_evaluation_is_blended_only_if_game_defines_it():
    class Evaluated(ScriptedTree):
        def evaluate(self, state):
            return 0.2

    agent = UCT(simulations=1, evaluation=0.25)
    values = [
        run_search(agent, game_class(tree=(1, (0, 1))))[1].moves[0].value
        for game_class in (Evaluated, ScriptedTree)
    ]
    assert values == pytest.approx([1 - (0.75 + 0.25 * 0.2), 0])


def test_user_playout_is_recorded():
    class Lowest(Playout):
        def action(self, game, state, moves, rng):
            return game.list_legal_actions(state)[0]

    tree, _ = run_search(UCT(simulations=1, history=1, rollout=Lowest()), Coins())
    assert tree.extensions.second.move_statistics[:, 0].sum() == 12 + 6


def test_pruning_keeps_one_winning_move_or_all_safe_moves(interpreted):
    game, pruned_count = TicTacToe(), 0
    tree, _ = run_search(UCT(simulations=400, prune=True), game, "12")
    assert tree.nodes[ROOT]["child_count"] == 7
    for index, before, move in iterate_nodes(game, tree, game.read_position("12")[1]):
        state = game.play(before, move.action)
        if kept := sorted(tree.nodes[list(tree.get_children(index))]["action"]):

            def list_winning_actions(state):
                return [
                    a
                    for a in game.list_legal_actions(state)
                    if game.finished(game.play(state, a)) and game.score(game.play(state, a)) != 0.5
                ]

            safe = [
                a
                for a in game.list_legal_actions(state)
                if game.finished(game.play(state, a)) or not list_winning_actions(game.play(state, a))
            ]
            assert kept == (list_winning_actions(state)[:1] or safe or game.list_legal_actions(state))
            pruned_count += len(kept) < len(game.list_legal_actions(state))
    assert pruned_count > 10


@pytest.mark.parametrize(("depth", "losing"), [(2, []), (3, [0, 2, 3, 5, 6])])
def test_presearch_proves_losses_within_its_depth(interpreted, depth, losing):
    """X has columns 3 and 4 on an open bottom row, and makes three with both ends free unless O plays 2 or 5."""
    moves = run_search(UCT(simulations=7, presearch=depth, backup=Prove()), Connect4(), "334")[1].moves
    assert sorted(move.action for move in moves if move.proof == 0) == losing


def test_transpositions_expand_each_position_once_and_share_its_mean(interpreted):
    game = TicTacToe()
    tree, _ = run_search(UCT(simulations=3000, transpositions=True), game, "1")
    blocks, statistics_by_position = defaultdict(set), defaultdict(list)
    for index, state, move in iterate_nodes(game, tree, game.read_position("1")[1]):
        if tree.nodes[index]["child_count"]:
            blocks[game.play(state, move.action)].add(tree.nodes[index]["first_child"])
            statistics_by_position[tree.nodes[index]["position"]].append(
                (move.visits, abs(game.player(state) - move.total / move.visits))
            )
    assert (
        all(len(first_indices) == 1 for first_indices in blocks.values())
        and max(map(len, statistics_by_position.values())) > 2
    )
    for index, nodes in statistics_by_position.items():
        shared = tree.extensions.positions[index]
        assert any(mean == pytest.approx(shared["total"] / shared["visits"]) for _, mean in nodes)
    solved = [
        run_search(UCT(simulations=10**5, backup=Prove(), transpositions=is_enabled), game, "1")[
            1
        ].simulations
        for is_enabled in (False, True)
    ]
    assert solved[1] < solved[0] < 10**5


@pytest.mark.parametrize("transpositions", [False, True])
@pytest.mark.parametrize("power", [1, 2])
def test_weighted_backup_gives_weighted_mean(power, transpositions):
    values = [0.2, 0.9, 0.4, 0.0, 0.7]
    remaining_values = iter(values)

    class ScriptedRollout(Rollout):
        def evaluate(self, game, state, tree, rng):
            return next(remaining_values)

    agent = UCT(simulations=5, rollout=ScriptedRollout(), weighting=power, transpositions=transpositions)
    [move] = run_search(agent, ScriptedTree(tree=(1, (0, (1, (0, (1, (0, 1))))))))[1].moves
    assert move.value == pytest.approx(
        1 - np.average(values, weights=[math.perm(n + power - 1, power) for n in range(1, 6)])
    )


@pytest.mark.parametrize("transpositions", [False, True])
def test_reused_tree_has_current_root_and_counts_only_new_simulations(interpreted, transpositions):
    for game in (Kalah(pits=4, seeds=3), Pig(target=10, turns=2)):
        session, rng, state, inherited = (
            UCT(simulations=150, reuse=True, transpositions=transpositions).create_session(game),
            Random.from_key(1),
            game.start(),
            0,
        )
        while not game.finished(state):
            action = game.random_action(state, game.allocate_action_buffer(), rng)
            if game.player(state) == 0:
                decision = session.decide(state, rng.bits())
                assert sorted(evaluation.action for evaluation in decision.moves) == game.list_legal_actions(
                    state
                )
                assert all(
                    game.is_legal(before, move.action)
                    for _, before, move in iterate_nodes(game, session.runners[0].tree, state)
                )
                assert decision.simulations == 150
                inherited += sum(evaluation.visits for evaluation in decision.moves) - 150
                action = decision.action
            state = game.play(state, action)
            session.observe(action)
        assert inherited > 20


def test_reused_tree_is_cleared_at_size_limit(monkeypatch):
    monkeypatch.setattr(agent, "_MIN_RESET_SIMULATIONS", 1)
    game = Connect4()
    session = UCT(simulations=100, reuse=True).create_session(game)
    visits = [
        sum(evaluation.visits for evaluation in session.decide(game.start(), key).moves) for key in range(10)
    ]
    assert visits == [*range(100, 900, 100), 100, 200]


def test_mcts_kernel_is_cached_on_disk():
    MCTS().warm_up(Connect4(), Connect4().start())
    script = (
        "from framework.search.mcts.agent import *; from framework.games.connect4 import *; game = Connect4(); "
        "assert TreeRunner.acquire(MCTS(), game, game.start()).kernel.stats.cache_hits"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_inapplicable_option_is_rejected():
    with pytest.raises(ConfigError, match=r"^rave: is for games with a final score"):
        MCTS(rave=5).check_compatibility(DelayedRewards())
    with pytest.raises(ConfigError, match="needs these switched off: prune"):
        UCT(prune=True, expansion=Expansion()).check_compatibility(Connect4())


class Nim(Game):
    """A position recurs at many depths."""

    actions = 3

    def start(self):
        return 21, 0

    def player(self, state):
        return state[1]

    def is_legal(self, state, action):
        return action < state[0]

    def play(self, state, action):
        return state[0] - action - 1, 1 - state[1]

    def finished(self, state):
        return state[0] == 0

    def score(self, state):
        return float(state[1])


def test_principal_variation_through_transpositions_can_exceed_max_depth():
    agent = MCTS(simulations=30)
    results = [search_trees(agent, Nim(), "", key, range(1)) for key in range(15)]
    assert any(arrays["0/lines"].shape[1] > arrays["0/depths"].nonzero()[0][-1] for arrays in results)


def test_variance_stays_in_range_with_shared_weighted_means():
    seen = []

    class RecordingRule(UCB1):
        def index(self, arm, step, rng):
            seen.append(arm.variance)
            return super().index(arm, step, rng)

    run_search(UCT(simulations=300, selection=RecordingRule(), transpositions=True, weighting=1), Nim())
    assert 0.2 < max(seen) <= 0.25


def test_presearch_proof_agrees_with_child_proofs():
    class Short(Nim):
        def start(self):
            return 9, 0

    for key in range(40):
        tree, _ = run_search(MCTS(simulations=12, presearch=4), Short(), key=key)
        for index, _, move in iterate_nodes(Short(), tree, (9, 0)):
            if move.proof != UNPROVED and (children := get_child_statistics(tree, index)):
                assert max(child.proof for child in children) == 1 - move.proof


def test_move_from_reused_proof_is_excluded_from_depth_statistics(run):
    result = run("tournament", "agents=[mcts,random]", "runs=4", "agents.mcts.simulations=200", env=Nim)
    depths = result.curves[result.curves["metric"] == "mean_depth_by_move"]
    assert depths["mean"].min() >= 1 and depths["n"].sum() < result.agents["mcts"]["decisions"]
