"""The base class of agents that play games, and the result of a decision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framework.core.component import Agent
from framework.core.errors import ComponentError
from framework.core.numerics.random import Random
from framework.games.game import Game, State
from framework.search.overrides import find_overrides, get_defining_class, refuse_overrides
from framework.search.proofs import UNPROVED


class MoveEvaluation(NamedTuple):
    """A search's evaluation of one move, for the player to move."""

    action: int
    visits: int
    """The simulations or nodes spent on it."""
    value: float
    proof: float = UNPROVED
    is_upper_bound: bool = False
    """Whether the value is only an upper bound."""


class Decision(NamedTuple):
    """The result of `Player.decide`. Only `action` is required; the other fields are search statistics.

    Attributes:
        action: A legal action, in range(game.actions).
        simulations: The number of simulations that were run.
        nodes: The number of nodes that were visited.
        mean_depth: The mean depth at which simulations left the tree.
        max_depth: The greatest such depth.
        agreement: The fraction of independent trees that would play `action` alone.
        memory_bytes: The memory that the search used.
        leaves: The number of positions that were valued by a rollout, an evaluation or the rules.
        moves: The evaluation of each move that was searched.
    """

    action: int
    simulations: int = 0
    nodes: int = 0
    mean_depth: float = 0.0
    max_depth: int = 0
    agreement: float = 1.0
    memory_bytes: int = 0
    leaves: int = 0
    moves: Sequence[MoveEvaluation] = ()


class Player(Agent):
    """Chooses moves in a game. A subclass implements `decide`; the other methods are optional."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not find_overrides(self, ["decide"]):
            refuse_overrides(self, ["decide_all"], "a single position goes to decide, so override that too")

    def decide(self, game: Game, state: State, key: int) -> Decision:
        """Choose a move for the player to move.

        Args:
            game: The rules.
            state: A non-terminal state of `game` at which a player, not chance, is to move.
            key: The key of this decision's own random stream, `Random.from_key(key)`.

        Returns:
            A `Decision` with a legal action. Anything else stops the experiment with `ComponentError`.
        """
        raise NotImplementedError("a player needs a decide method")

    def get_position_batch_size(self, game: Game) -> int:
        """Return the preferred batch size of `decide_all`. It must be 1 if state is kept between moves."""
        return 1

    def decide_all(self, game: Game, states: Sequence[State], keys: Sequence[int]) -> list[Decision]:
        """Return what `decide` returns for each pair of state and key."""
        return [self.decide(game, state, key) for state, key in zip(states, keys, strict=True)]

    def create_session(self, game: Game) -> PlayerSession:
        """Return the object that makes this player's decisions during one game."""
        return PlayerSession(self, game)

    def check_compatibility(self, game: Game) -> None:
        """Raise `ConfigError` if this player cannot play `game`."""

    def scale_budget(self, factor: float) -> Player | None:
        """Return a copy whose budget is multiplied by `factor`, or None if the player has no budget."""
        return None

    def warm_up(self, game: Game, state: State) -> None:
        """Compile the kernels, so that decision times exclude compilation."""
        if minimal_player := self.scale_budget(1e-12):
            minimal_player.decide(game, state, 0)

    def estimate_seconds(self, game: Game) -> float:
        """Estimate the duration of one decision. The estimate sizes work units, and changes no result."""
        return 1e-3

    def estimate_memory_bytes(self, game: Game) -> int:
        """Estimate the memory that one decision needs on a worker."""
        return 0

    def estimate_session_bytes(self, game: Game) -> int:
        """Estimate the bytes that a session holds during one game."""
        return self.estimate_memory_bytes(game)


class PlayerSession:
    """A player during one game. A subclass can keep state between moves."""

    def __init__(self, player: Player, game: Game) -> None:
        self.player, self.game = player, game

    def decide(self, state: State, key: int) -> Decision:
        return self.player.decide(self.game, state, key)

    def observe(self, action: int) -> None:
        """Called after every move, including the player's own moves and chance outcomes."""

    def close(self) -> None:
        """Release the session's resources at the end of the game."""


class RandomPlayer(Player, name="random"):
    """Plays a uniformly random legal move."""

    def estimate_seconds(self, game: Game) -> float:
        return 2e-5

    def decide(self, game: Game, state: State, key: int) -> Decision:
        return Decision(int(game.random_action(state, game.allocate_action_buffer(), Random.from_key(key))))


def get_batch_size(player: Player, game: Game) -> int:
    """Return how many positions one call of `decide_all` may take."""
    return player.get_position_batch_size(game) if _is_decide_all_consistent(player) else 1


def decide_positions(
    player: Player, game: Game, states: Sequence[State], keys: Sequence[int]
) -> list[Decision]:
    """Decide in unrelated positions, through a method that runs all of the player's overrides."""
    if _is_decide_all_consistent(player):
        return player.decide_all(game, states, keys)
    decisions = []
    for state, key in zip(states, keys, strict=True):
        session = (
            player.create_session(game)
            if find_overrides(player, ["create_session"])
            else PlayerSession(player, game)
        )
        decisions.append(session.decide(state, key))
        session.close()
    return decisions


def _is_decide_all_consistent(player: Player) -> bool:
    """Return whether the class that defines `decide_all` has every override of the methods that it replaces."""
    batch_class = get_defining_class(player, "decide_all")
    return all(
        issubclass(batch_class, get_defining_class(player, name))
        for name in find_overrides(player, ["decide", "create_session", "run_search"])
    )


def get_checked_action(game: Game, state: State, decision: object) -> int:
    """Return `decision.action`, or raise `ComponentError` unless it is a `Decision` with a legal action."""
    if not isinstance(decision, Decision):
        raise ComponentError(f"decide must return Decision(action), not {decision!r}")
    action = decision.action
    if not (
        isinstance(action, int | np.integer)
        and 0 <= action < game.actions
        and game.is_legal(state, int(action))
    ):
        raise ComponentError(
            f"action {action!r} is not legal. Legal actions: {game.list_legal_actions(state)}"
        )
    return int(action)


def shuffle_actions(actions: list[int], rng: Random) -> list[int]:
    return sorted(actions, key=lambda _: rng.bits())
