"""`regretlab play`: a human against an agent, in the terminal."""

import secrets
from collections.abc import Sequence

from framework.config.composer import Composer
from framework.config.job import make_job
from framework.core.component_errors import wrap_component_errors
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.experiments.games.analysis import format_proof
from framework.experiments.games.base import GameExperiment
from framework.games.game import CHANCE, NO_ACTION, Game, State
from framework.reporting.dataframes import make_dataframe
from framework.reporting.terminal import get_console, show_table
from framework.search.player import Decision, get_checked_action
from framework.search.runners.game_in_progress import GameInProgress

_MAX_ROWS = 12
_QUIT_COMMANDS = ("q", "quit", "exit")


class InteractiveGame(GameExperiment):
    def validate(self) -> None:
        super().validate()
        if len(self.agents) != 1:
            raise ConfigError("agents", "name one agent to play against, as in agents=[mcts].")


def play(overrides: Sequence[str], human_player: int) -> None:
    """Play one game, with the human as player `human_player` (0 or 1)."""
    defaults = ["env=connect4", "agents=[mcts]", f"seed={secrets.randbelow(10**6)}"]
    experiment = make_job(Composer(), [*defaults, *overrides], {"study": InteractiveGame}).experiment
    assert isinstance(experiment, InteractiveGame)
    game, [(label, agent)], console = experiment.env, experiment.agents.items(), get_console()
    session, chance_rng = (
        agent.create_session(game),
        Random.from_key(experiment.seed, 0, StreamKind.ENVIRONMENT),
    )

    def print_chance_move(state: State, player: int, action: int) -> None:
        if player == CHANCE:
            console.print(f"Chance: {game.describe_action(state, action)}")

    playing = GameInProgress(
        game, *game.read_position(experiment.position), chance_rng, [session], print_chance_move
    )
    console.print(
        f"You are {'XO'[human_player]}, against {label} (seed={experiment.seed}). Type a move, or q to stop."
    )
    with wrap_component_errors("in play", agent, game):
        while playing.advance_to_decision():
            state = playing.state
            if playing.player_to_move == human_player:
                action = _prompt_for_action(game, state)
                if action == NO_ACTION:
                    console.print(f"Stopped at position={game.write_position(playing.actions)}")
                    return
            else:
                key = derive_stream_key(experiment.seed, 0, StreamKind.AGENT, playing.move_number)
                decision = session.decide(state, key)
                action = get_checked_action(game, state, decision)
                _show_decision(game, state, decision, f"{label} plays {game.describe_action(state, action)}")
            playing.play_action(action)
        score = playing.get_score(human_player)
    outcome = "You win" if score > 0.5 else "You lose" if score < 0.5 else "A draw"
    console.print(
        f"\n{game.show(playing.state)}\n{outcome}. The game: {game.write_position(playing.actions)}"
    )


def _prompt_for_action(game: Game, state: State) -> int:
    """Return the action that the user types, or `NO_ACTION` to quit."""
    legal, console = game.list_legal_actions(state), get_console()
    by_description = {game.describe_action(state, action): action for action in legal}
    by_name = {game.action_name(action): action for action in legal} | by_description
    by_casefolded_name = {name.casefold(): action for name, action in by_name.items()}
    console.print(f"\n{game.show(state)}")
    while True:
        try:
            text = input("Your move: ").strip()
        except EOFError:
            text = "quit"
        action = by_name.get(text, by_casefolded_name.get(text.casefold(), NO_ACTION))
        if action != NO_ACTION or text.casefold() in _QUIT_COMMANDS:
            return action
        console.print(f"{text!r} is not a legal move. Legal: {', '.join(by_description)}.")


def _show_decision(game: Game, state: State, decision: Decision, caption: str) -> None:
    if not decision.moves:
        get_console().print(f"\n{caption}")
        return
    evaluations = sorted(
        decision.moves, key=lambda evaluation: (evaluation.action != decision.action, -evaluation.value)
    )
    if len(evaluations) > _MAX_ROWS:
        caption += f". Shown: {_MAX_ROWS} of {len(evaluations)} moves"
    rows = [
        {
            "move": game.describe_action(state, evaluation.action),
            "value": f"{'at most ' * (evaluation.is_upper_bound and evaluation.value > 0)}{evaluation.value:.3f}",
            "simulations" if decision.simulations else "nodes": evaluation.visits or None,
            "proof": format_proof(evaluation.proof),
        }
        for evaluation in sorted(evaluations[:_MAX_ROWS])
    ]
    show_table(make_dataframe(rows), f"{caption}. Its values: 1 a win, 0.5 a draw, 0 a loss")
