"""Self-play: its training targets, its learning progress, and resuming."""

import importlib.util
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support.launching import CommandProcess, query_database, read_summary, run_command
from support.small_games import make_minimax_function

from framework.core.errors import ConfigError
from framework.games.tictactoe import TicTacToe
from framework.learned.guided import Guided
from framework.learned.network import Network
from framework.learned.root_selection import GumbelRoot, PUCTRoot
from framework.learned.selfplay import HeldOutPositions, SelfPlayGames, generate_games
from framework.learned.training import Trainer, TrainingState, train_network

GAME = TicTacToe()
SMALL = ["games=256", "trainer.width=16", "trainer.steps=50", "rated_games=10", "held_out=20"]


def iterate_target_states(games):
    """Yield the state and the game's final score for each move that has a target."""
    ends = np.cumsum(games.lengths)
    for actions, has_target in zip(
        np.split(games.actions, ends[:-1]), np.split(games.has_target, ends[:-1]), strict=True
    ):
        states = [GAME.start()]
        for action in actions.tolist():
            assert GAME.is_legal(states[-1], action)
            states.append(GAME.play(states[-1], action))
        assert GAME.finished(states[-1])
        yield from ((states[index], GAME.score(states[-1])) for index in np.flatnonzero(has_target))


@pytest.mark.parametrize("root", [GumbelRoot(), PUCTRoot()], ids=["gumbel", "puct"])
def test_targets_are_for_the_player_to_move_and_skip_held_out_positions(root):
    agent, value = (
        Guided(evaluator=Network.create_untrained(GAME, 8, 1, 0), simulations=400, root=root),
        make_minimax_function(GAME),
    )
    held_out = {GAME.read_position(position)[1] for position in ("", "5")}
    games = SelfPlayGames.from_outputs(
        [generate_games(agent, GAME, HeldOutPositions.from_states(GAME, held_out), 5, 0, range(60))]
    )
    examples, wins = list(iterate_target_states(games)), 0
    observations = games.compute_observations(GAME, np.arange(len(examples)))
    for (state, score), observed, policy, target in zip(
        examples, observations, games.policies, games.values, strict=True
    ):
        mover, board = GAME.player(state), GAME.board(state).ravel()
        assert state not in held_out and observed.tolist() == [*(board == 1 + mover), *(board == 2 - mover)]
        assert policy.sum() == pytest.approx(1, abs=2e-3) and not policy[board > 0].any()
        if (board > 0).sum() >= 4 and value(state) == 1 - mover:  # the search proves these
            assert target == 1 and score == 1 - mover
            assert all(value(GAME.play(state, int(action))) == 1 - mover for action in np.flatnonzero(policy))
            wins += 1
    assert wins > 20


def test_trainer_fits_targets_and_reports_cross_entropy():
    policy, network = np.array([0.5, 0.25, 0.25] + [0] * 6), Network.create_untrained(GAME, 16, 3, 0)
    games = SelfPlayGames(
        lengths=np.array([1], np.int32),
        actions=np.array([0], np.int32),
        has_target=np.array([True]),
        policies=policy[None],
        values=np.array([0.75]),
    )
    trainer, progress = (
        Trainer(steps=300, batch=4, learning_rate=0.05, weight_decay=0),
        TrainingState.from_network(network),
    )
    for iteration in range(3):
        arrays = train_network(trainer, progress, GAME, 0, games)
        losses, progress = arrays.pop("losses"), TrainingState(arrays=arrays, steps=300 * (iteration + 1))
    assert losses == pytest.approx([1.5 * np.log(2), -0.75 * np.log(0.75) - 0.25 * np.log(0.25)], abs=5e-3)
    [priors], [value] = Network(weights=progress.get_arrays("average"), game="")(
        np.zeros((1, 2, 3, 3), np.float32)
    )
    assert [*priors / priors.sum(), value] == pytest.approx([*policy, 0.75], abs=0.03)


def test_short_training_reduces_blunder_rate(run):
    trained = run(
        "selfplay_tictactoe", "iterations=2", "games=1024", "rated_games=10", "output=net", "figures=true"
    )
    assert (
        trained.runs["iteration"].tolist() == [0, 1, 2] and (trained.folder / "figures/training.png").exists()
    )
    agents = {
        "trained": Guided(checkpoint="net", simulations=4),
        "untrained": Guided(evaluator=Network.create_untrained(GAME, 8, 1, 0), simulations=4),
    }
    scored = run(
        "mcts_accuracy",
        "env=tictactoe",
        "positions=all",
        "agents=[]",
        "budget_shares=[]",
        "trees=[]",
        agents=agents,
    )
    assert scored.facts["positions"] == 5478 - 958  # all positions minus the terminal ones
    assert (
        scored.agents["trained"]["blunder_rate"]["high"]
        < scored.agents["untrained"]["blunder_rate"]["low"] / 2
    )


def test_interrupted_training_resumes_on_ray_and_matches_inline_run(run):
    command = "launch", "+exp=selfplay_tictactoe", *SMALL, "figures=false", "output=out"
    with CommandProcess(*command, "iterations=25") as launch:
        launch.wait_until(lambda: "Iteration 2 of" in launch.output)
        launch.wait_until(
            lambda: query_database("SELECT 1 FROM metrics WHERE key = 'curves/policy_loss' AND step = 2")
        )
        launch.process.send_signal(signal.SIGINT)
        launch.wait(130)
    assert not Path("out/summary.json").exists()
    run_command(*command, "iterations=26")
    uninterrupted = run("selfplay_tictactoe", *SMALL, "iterations=26")
    assert (
        read_summary("out")["agents"] == uninterrupted.agents
        and read_summary("out")["execution"]["reused_units"] > 10
    )
    [[artifacts]] = query_database(
        "SELECT artifact_uri FROM runs WHERE name LIKE 'guided%' AND status = 'FINISHED'"
    )
    stored = Network.load(artifacts.removeprefix("file://"))
    assert stored.digest == Network.load(str(uninterrupted.folder)).digest


def test_missing_library_or_gpu_is_reported(run, monkeypatch):
    monkeypatch.setattr("jax.devices", Mock(side_effect=RuntimeError))
    with pytest.raises(ConfigError, match=r"^trainer.device: JAX finds no GPU"):
        run("selfplay_tictactoe", "trainer.device=gpu")
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, real=importlib.util.find_spec: None if name == "jax" else real(name),
    )
    with pytest.raises(ConfigError, match="pip install jax optax"):
        run("selfplay_tictactoe")


def test_searching_with_a_checkpoint_does_not_load_jax(tmp_path):
    (tmp_path / "net").write_bytes(Network.create_untrained(GAME, 8, 1, 0).to_bytes())
    script = (
        "import sys, framework; framework.run('mcts_analyse', 'env=tictactoe', 'agents=[guided]', "
        "'agents.guided.checkpoint=net', 'cluster=inline', 'tracking=none', 'figures=false'); "
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_connect4_training_runs_at_minimal_size(run):
    overrides = "iterations=1", "games=16", "trainer.steps=2", "rated_games=2", "held_out=4", "figures=true"
    result = run("selfplay_connect4", *overrides)
    assert result.runs["games"].tolist() == [0, 16] and (result.folder / "figures/training.png").exists()
    assert Network.load(str(result.folder)).weights["0.matrix"].shape == (5 * 7 * 6, 192)
