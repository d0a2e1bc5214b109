"""The work unit of self-play, and the training data that it returns."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from framework.core.component import Component
from framework.core.component_errors import wrap_component_errors
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.core.work_unit import Arrays, concatenate_arrays
from framework.games.game import NO_ACTION, Game, State
from framework.games.positions import draw_positions
from framework.learned.batched_runner import BatchedSearch
from framework.learned.guided import Guided
from framework.learned.root_selection import GumbelRoot
from framework.search.proofs import LOSS, UNPROVED, WIN
from framework.search.runners.game_in_progress import GameInProgress

_SEARCH_VALUE_WEIGHT = 0.5
"""The weight of the search's value in a value target. The game's final score has the remaining weight."""


class HeldOutPositions(Component):
    """The positions that are excluded from training, by whichever moves they are reached."""

    observation_bytes: frozenset[bytes]

    @staticmethod
    def from_states(game: Game, states: Iterable[State]) -> HeldOutPositions:
        observations = set()
        for state in states:
            game.observe(state, features := np.zeros(math.prod(game.observation_shape), np.float32))
            observations.add(features.tobytes())
        return HeldOutPositions(observation_bytes=frozenset(observations))


class SelfPlayGames(Component):
    """Concatenated games. `policies` and `values` have a row for each action where `has_target` is true."""

    lengths: np.ndarray
    actions: np.ndarray
    has_target: np.ndarray
    policies: np.ndarray
    values: np.ndarray

    @staticmethod
    def from_outputs(outputs: Sequence[Arrays]) -> SelfPlayGames:
        arrays = concatenate_arrays(outputs)
        return SelfPlayGames(
            **{name: array for name, array in arrays.items() if name in SelfPlayGames.__annotations__}
        )

    def compute_observations(self, game: Game, rows: np.ndarray) -> np.ndarray:
        """Return the observations of the ascending target `rows`. Replaying games is cheaper than storing these."""
        observations = np.zeros((len(rows), math.prod(game.observation_shape)), np.float32)
        _replay_observations(
            game,
            game.start(),
            self.lengths.copy(),
            self.actions.copy(),
            np.flatnonzero(self.has_target)[rows],
            observations,
        )
        return observations


@Kernel
def _replay_observations(
    game: Game,
    start: State,
    lengths: np.ndarray,
    actions: np.ndarray,
    move_indices: np.ndarray,
    observations: np.ndarray,
) -> None:
    move, row = 0, 0
    for length in lengths:
        state = start
        for _ in range(length):
            while row < len(move_indices) and move_indices[row] == move:
                game.observe(state, observations[row])
                row += 1
            state = game.play(state, to_scalar64(actions[move]))
            move += 1


class _SelfPlayGame(GameInProgress):
    def __init__(self, game: Game, opening: list[int], seed: int, run: int) -> None:
        state = reduce(game.play, opening, game.start())
        super().__init__(game, opening, state, Random.from_key(seed, run, StreamKind.ENVIRONMENT))
        self.agent_key = derive_stream_key(seed, run, StreamKind.AGENT)
        self.targets: list[tuple[int, int, np.ndarray, float]] = []
        """For each training example: the move's index, the player, and the search's policy and value."""


def generate_games(
    agent: Guided, game: Game, held_out: HeldOutPositions, opening_moves: int, seed: int, runs: range
) -> Arrays:
    """Return the fields of `SelfPlayGames`. Each game opens with up to `opening_moves` random moves without targets."""
    with wrap_component_errors(f"in self-play games {runs.start} to {runs.stop - 1}", agent, game):
        openings = draw_positions(game, 0, opening_moves, seed, runs)["actions"]
        games = [
            _SelfPlayGame(game, row[row != NO_ACTION].tolist(), seed, run)
            for row, run in zip(openings, runs, strict=True)
        ]
        unfinished, simulations = games, 0
        while unfinished := [playing for playing in unfinished if playing.advance_to_decision()]:
            keys = [derive_stream_key(playing.agent_key, len(playing.actions)) for playing in unfinished]
            batch = agent.run_batch(
                game, [playing.state for playing in unfinished], keys, [True] * len(unfinished)
            )
            simulations += int(batch.forest.slots["simulation_count"].sum())
            uniforms = np.array([playing.chance_rng.random() for playing in unfinished])
            root_targets = zip(
                unfinished,
                batch.root_observations,
                *compute_root_targets(agent, batch, uniforms),
                strict=True,
            )
            for playing, observation, action, policy, value in root_targets:
                if observation.tobytes() not in held_out.observation_bytes:
                    playing.targets.append((len(playing.actions), playing.player_to_move, policy, value))
                playing.play_action(action)
        return _convert_to_arrays(game, games) | {"simulations": np.array([simulations])}


def compute_root_targets(
    agent: Guided, batch: BatchedSearch, uniforms: np.ndarray
) -> tuple[list[int], np.ndarray, list[float]]:
    """Return each root's action, policy target and value. Proved wins and losses override the search's policy."""
    nodes, (root_count, action_count) = batch.forest.nodes, batch.root_priors.shape
    rows, child_offsets = np.nonzero(np.arange(action_count) < nodes["child_count"][:, :1])
    children = nodes[rows, nodes["first_child"][rows, 0] + child_offsets]
    is_tried = child_offsets < nodes["tried_count"][rows, 0]

    def scatter_by_action(
        values: np.ndarray, default: np.ndarray | float, selection: np.ndarray | slice = is_tried
    ) -> np.ndarray:
        table = np.empty((root_count, action_count))
        table[:] = default
        table[rows[selection], children["action"][selection]] = values[selection]
        return table

    visits = scatter_by_action(children["visits"], 0)
    values = scatter_by_action(children["mean"], batch.root_values[:, None])
    proofs = (
        scatter_by_action(children["proof"], UNPROVED)
        if agent.backup.has_proofs
        else np.full_like(values, UNPROVED)
    )
    is_legal = scatter_by_action(np.ones(len(rows)), 0, slice(None)) > 0
    is_candidate = np.where(
        (proofs == WIN).any(axis=1, keepdims=True), proofs == WIN, is_legal & (proofs != LOSS)
    )
    is_candidate = np.where(is_candidate.any(axis=1, keepdims=True), is_candidate, is_legal)
    priors = (batch.root_priors + 1e-30) * is_candidate
    policies = (
        agent.root.compute_policy_target(priors, visits, values)
        + 1e-9 * priors / priors.sum(axis=1, keepdims=True)
    ) * is_candidate
    policies /= policies.sum(axis=1, keepdims=True)
    if isinstance(agent.root, GumbelRoot):  # the Gumbel noise already makes the argmax a sample
        chosen = np.argmax((visits + policies) * is_candidate, axis=1)
    else:
        cumulative = policies.cumsum(axis=1)
        chosen = np.argmax(cumulative > uniforms[:, None] * cumulative[:, -1:], axis=1)
    return chosen.tolist(), policies.astype(np.float16), (policies * values).sum(axis=1).tolist()


def _convert_to_arrays(game: Game, games: list[_SelfPlayGame]) -> Arrays:
    masks, policies, values = [], [], []
    for playing in games:
        scores, mask = (playing.get_score(0), playing.get_score(1)), np.zeros(len(playing.actions), bool)
        for move_index, player, policy, value in playing.targets:
            mask[move_index] = True
            policies.append(policy)
            values.append(_SEARCH_VALUE_WEIGHT * value + (1 - _SEARCH_VALUE_WEIGHT) * scores[player])
        masks.append(mask)
    return {
        "lengths": np.array([len(playing.actions) for playing in games], np.int32),
        "actions": np.array([action for playing in games for action in playing.actions], np.int32),
        "has_target": np.concatenate(masks),
        "policies": np.array(policies, np.float16).reshape(-1, game.actions),
        "values": np.array(values, np.float16),
    }
