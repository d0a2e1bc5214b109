"""Guided search against reference implementations of PUCT and sequential halving."""

import dataclasses
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.small_games import ScriptedTree, make_minimax_function

from framework.core.errors import ComponentError, ConfigError
from framework.core.jit.kernel import Kernel
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE
from framework.games.kalah import Kalah
from framework.games.pgame import PGame
from framework.games.tictactoe import TicTacToe
from framework.learned.guided import Guided
from framework.learned.network import Network
from framework.learned.root_selection import GumbelRoot, get_scheduled_visits
from framework.search.mcts.agent import UCT
from framework.search.mcts.backup import Average
from framework.search.runners.match import play_games

EXAMPLES = Path(__file__).parents[2] / "examples"


def create_hash_evaluator(actions):
    """Return an evaluator whose outputs are a pseudorandom function of each observation."""

    def evaluate(observations):
        rows = observations.reshape(len(observations), -1).astype(float)
        noise = (
            rows[:, :, None]
            * np.sqrt(np.arange(2, 2 + rows.shape[1] * (actions + 1))).reshape(-1, actions + 1)
        ).sum(axis=1)
        noise = ((noise + np.sqrt(np.arange(2, actions + 3) * 1.1)) % 1).astype(np.float32)
        return noise[:, 1:] + 0.01, noise[:, 0]

    return evaluate


class Observed(ScriptedTree):
    observation_shape = (1,)

    def observe(self, state, features):
        features[0] = sum((action + 1) * 4**depth for depth, action in enumerate(state))


def create_constant_evaluator(priors, value=0.5):
    return lambda observations: (np.tile(priors, (len(observations), 1)), np.full(len(observations), value))


class ReferencePUCT:
    def __init__(self, game, state, evaluator):
        self.game, self.state, self.evaluator = game, state, evaluator
        self.visits, self.total, self.children = 0, 0.0, {}

    def simulate(self):
        """Returns player 0's value, in which totals are kept."""
        game, state = self.game, self.state
        if game.finished(state):
            value = game.score(state)
        elif self.visits == 0:
            features = np.zeros(math.prod(game.observation_shape), np.float32)
            game.observe(state, features)
            [priors], [value] = self.evaluator(features[None])
            self.priors = {
                action: float(priors[action]) / priors[game.list_legal_actions(state)].sum()
                for action in game.list_legal_actions(state)
            }
            self.children = {
                action: ReferencePUCT(game, game.play(state, action), self.evaluator)
                for action in self.priors
            }
            value = abs(game.player(state) - float(value))
        else:
            value = self.children[max(self.children, key=self.compute_index)].simulate()
        self.visits, self.total = self.visits + 1, self.total + value
        return value

    def compute_index(self, action):
        child = self.children[action]
        mean = abs(self.game.player(self.state) - child.total / child.visits) if child.visits else 0.5
        return mean + self.priors[action] * math.sqrt(self.visits) / (1 + child.visits)


@pytest.mark.parametrize(
    ("game", "positions"),
    [(Connect4(), ["", "4453", "11223"]), (Kalah(), ["", "3", "16"])],
    ids=["connect4", "kalah"],
)
def test_batched_trees_match_reference_puct(game, positions):
    evaluator, states = (
        create_hash_evaluator(game.actions),
        [game.read_position(position)[1] for position in positions],
    )
    decisions = Guided(evaluator=evaluator, simulations=300, backup=Average(), prune=False).decide_all(
        game, states, [1, 2, 3]
    )
    for state, decision in zip(states, decisions, strict=True):
        root = ReferencePUCT(game, state, evaluator)
        for _ in range(1 + 300):
            root.simulate()
        tried = {action: child for action, child in root.children.items() if child.visits}
        assert {move.action: move.visits for move in decision.moves} == {
            action: child.visits for action, child in tried.items()
        }
        for move in decision.moves:
            assert move.value == pytest.approx(
                abs(game.player(state) - tried[move.action].total / move.visits)
            )
        assert decision.simulations == 300


@pytest.mark.parametrize("parts", [{}, {"root": GumbelRoot(), "rollouts": 0.5}], ids=["puct", "gumbel"])
def test_results_are_independent_of_batch_size_and_compilation(parts, monkeypatch):
    game, sizes = Connect4(), []
    states = [game.read_position(position)[1] for position in ("", "44", "1122")]

    def record_batch_size(observations):
        sizes.append(len(observations))
        return create_hash_evaluator(7)(observations)

    agent = Guided(evaluator=record_batch_size, simulations=20, trees=3, **parts)
    expected = agent.decide_all(game, states, [1, 2, 3])
    assert (
        max(sizes) == 9
        and len({tuple(summary.moves) for _, summary in agent.run_search(game, states[0], 1, range(3))}) == 3
    )
    assert dataclasses.replace(agent, batch=2).decide_all(game, states, [1, 2, 3]) == expected
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
    monkeypatch.setattr(Guided, "is_compiled", False)
    monkeypatch.setitem(vars(game), "is_compiled", False)
    assert agent.decide(game, states[1], 2) == expected[1]


def test_batched_games_equal_sequential_games():
    game, opponent = Connect4(), UCT(simulations=30, reuse=True)
    batched, sequential = (
        play_games(
            Guided(evaluator=create_hash_evaluator(7), simulations=10, batch=batch),
            opponent,
            game,
            "",
            2,
            0,
            range(8),
        )
        for batch in (256, 1)
    )
    assert batched["scores"].tolist() == sequential["scores"].tolist()
    assert sorted(batched["moves"].tolist()) == sorted(sequential["moves"].tolist())


@given(st.integers(1, 20), st.integers(1, 200))
def test_halving_schedule_visits_remaining_moves_equally(moves, budget):
    expected, visits, remaining = [], 0, moves
    while len(expected) < budget:
        for _ in range(max(1, budget // (max(1, math.ceil(math.log2(moves))) * remaining))):
            expected, visits = expected + [visits] * remaining, visits + 1
        remaining = max(min(2, moves), remaining // 2)
    assert [get_scheduled_visits(iteration, budget, moves) for iteration in range(budget)] == expected[
        :budget
    ]


def test_gumbel_samples_prior_at_one_simulation_and_improves_with_more():
    game, priors = Observed(tree=(1, 0.9, 0.5, 0.1)), [0.6, 0.3, 0.1]
    agent = Guided(
        evaluator=create_constant_evaluator(priors),
        root=GumbelRoot(),
        simulations=1,
        noise=True,
        backup=Average(),
    )
    actions = [decision.action for decision in agent.decide_all(game, [()] * 1500, range(1500))]
    assert stats.chisquare(np.bincount(actions), 1500 * np.array(priors)).pvalue > 1e-3
    decisions = dataclasses.replace(agent, simulations=13).decide_all(game, [()] * 50, range(50))
    assert {decision.action for decision in decisions} == {2}
    assert {tuple(sorted(move.visits for move in decision.moves)) for decision in decisions} == {(2, 5, 6)}


def test_root_noise_is_dirichlet_with_weight_one_quarter():
    agent = Guided(evaluator=create_constant_evaluator([0.6, 0.3, 0.1]), simulations=1)
    children = agent.run_batch(
        Observed(tree=(0, 0.5, 0.5, 0.5)), [()] * 800, range(800), [True] * 800
    ).forest.nodes[:, 1:4]
    noise = (children["prior"][children["action"] == 1] - 0.75 * 0.3) / 0.25
    assert stats.kstest(noise, stats.beta(10 / 3, 20 / 3).cdf).pvalue > 1e-3


def test_rollout_samples_moves_from_priors():
    game = Observed(tree=(0, (1, 1, (CHANCE, 0, 1), (0, 0, 1))))
    agent = Guided(
        evaluator=create_constant_evaluator([0.2, 0.6, 0.2], value=0.0), simulations=1, rollouts=0.5
    )
    values = np.array(
        [decision.moves[0].value for decision in agent.decide_all(game, [()] * 2000, range(2000))]
    )
    assert set(values) == {0.5, 1.0}  # the evaluator's 0 is for player 1
    assert stats.binomtest(int((values == 1).sum()), 2000, 0.2 + 0.6 * 0.5 + 0.2 * 0.75).pvalue > 1e-3


def test_chance_is_sampled_and_never_evaluated():
    game, seen = Observed(tree=(0, (CHANCE, (1, 1, 1), (0, 1, 0), 0), 0.6)), set()

    def record_observations(observations):
        seen.update(observations[:, 0].tolist())
        return create_constant_evaluator([1, 1, 1])(observations)

    assert Guided(evaluator=record_observations, simulations=2000).decide(game, (), 0).action == 0
    assert seen == {0, 1 + 4, 1 + 8}


def test_small_game_is_solved_with_arbitrary_evaluator():
    game, value = TicTacToe(), make_minimax_function(TicTacToe())
    states = [game.read_position(position)[1] for position in ("12", "1526", "5193")]
    for state, decision in zip(
        states,
        Guided(evaluator=create_hash_evaluator(9), simulations=20_000).decide_all(game, states, [0] * 3),
        strict=True,
    ):
        assert value(game.play(state, decision.action)) == value(state)


def test_time_budget_enlarges_trees(monkeypatch):
    monkeypatch.setattr("framework.learned.guided._SIMULATIONS_PER_SECOND", 1)
    game, agent = Connect4(), Guided(evaluator=create_hash_evaluator(7), seconds=0.3)
    agent.warm_up(game, game.start())
    timed = agent.decide(game, game.start(), 0)
    assert timed.simulations > 10
    assert (
        Guided(evaluator=create_hash_evaluator(7), simulations=timed.simulations).decide(
            game, game.start(), 0
        )
        == timed
    )


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (create_constant_evaluator([1] * 7, -0.5), "between 0 and 1"),
        (create_constant_evaluator([1] * 7, np.nan), "between 0 and 1"),
        (create_constant_evaluator([-1] * 7), "not negative"),
        (create_constant_evaluator([1] * 6), r"priors of shape \(1, 7\)"),
        (lambda observations: None, r"a pair \(priors, values\)"),
        (lambda observations: 1 / 0, r"ZeroDivisionError.*\n  test_guided.py, line"),
    ],
)
def test_error_describes_invalid_evaluator(run, evaluator, message):
    with pytest.raises(ComponentError, match=f"^guided with connect4 failed .*{message}"):
        run("mcts_analyse", "agents=[]", agents={"mine": Guided(evaluator=evaluator)})


def test_evaluator_is_imported_from_config_and_reloaded_after_edit(run):
    file = Path(shutil.copy(EXAMPLES / "my_evaluator.py", "."))
    command = (
        "mcts_analyse",
        "agents=[guided]",
        "agents.guided.evaluator=my_evaluator.central",
        "agents.guided.trees=3",
        "output=out",
    )
    first = run(*command, "figures=true")
    assert (first.agents["guided"]["move"], first.agents["guided"]["total_simulations"]) == (4, 600)
    assert first.config["agents"]["guided"]["evaluator"] == "my_evaluator.central"
    file.write_text(file.read_text().replace("(columns - 1) / 2)", "1) / 2"))
    assert run(*command).agents["guided"]["move"] == 2


def test_checkpoint_must_match_game_and_parameters(run):
    Path("net").write_bytes(Network.create_untrained(Connect4(), 8, 1, 0).to_bytes())
    Path("other").write_text("cos\nsystem\n")
    for overrides, message in {
        (
            "checkpoint=net",
            "env.width=6",
        ): r"trained on connect4\(width=7, height=6\), and this is connect4\(width=6, height=6\)",
        ("checkpoint=net", "env=othello"): r"and this is othello\(\)",
        ("checkpoint=other",): "not a checkpoint of regretlab",
        ("checkpoint=missing",): "there is no missing",
        ("checkpoint=null",): "name the result directory",
    }.items():
        with pytest.raises(ConfigError, match=f"^agents.guided.checkpoint: .*{message}"):
            run("mcts_accuracy", "agents=[guided]", f"agents.guided.{overrides[0]}", *overrides[1:])
    with pytest.raises(ConfigError, match="pgame is not one"):
        Guided(checkpoint="net").check_compatibility(PGame())
