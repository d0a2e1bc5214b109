"""Presents an MDP's simulator to planners as a one-player game with chance nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from framework.core.component import constant
from framework.core.errors import ComponentError
from framework.core.numerics.bits import shift_right, to_scalar64
from framework.core.numerics.random import Random, derive_key, mix_bits
from framework.games.game import CHANCE, NO_ACTION, Game, State
from framework.mdp.environment import Action, Simulator, check_reward

ACTION_CODE_COUNT = 2**30
"""A continuous action is encoded as one of this many evenly spaced values."""
TERMINAL_OUTCOME = 2**31 - 1
"""The outcome of every step that ends the episode."""
_NO_ROOT = -1
_CONTINUOUS_COUNTERS = 2**16
"""The continuous actions of one node differ modulo this, since they are an odd stride apart."""


class SimulationState(NamedTuple):
    state: State
    pending_action: int
    """The action that has been chosen and not yet simulated, or `NO_ACTION`."""
    steps_left: int
    """The number of steps that may still be simulated; 0 once the episode has ended."""
    reward: float
    """The reward of the step that led to this state."""


class SimulatorGame(Game):
    """An action leads to a chance node, at which the simulator is called. Every call is counted."""

    simulator: Simulator
    discount_factor: float
    lookahead: int
    is_finite_horizon: bool
    """Whether `steps_left` is part of the state, rather than a distant cutoff."""
    is_paired: bool = False
    """Whether the k-th simulation of every root action gives the simulator the same random numbers.

    These common random numbers cancel the noise that the actions share, and change no expected value.
    """

    stochastic = True
    stepwise = True

    @cached_property
    def actions(self) -> int:  # type: ignore[override]
        return max(1, int(self.simulator.actions))

    @cached_property
    def max_length(self) -> int:  # type: ignore[override]
        return 2 * self.lookahead

    @constant
    def is_continuous(self) -> bool:
        return self.simulator.has_continuous_actions

    @cached_property
    def call_count(self) -> np.ndarray:
        return np.zeros(1, np.int64)

    @cached_property
    def value_bounds(self) -> np.ndarray:
        """The values of `lowest` and `highest`, which are set for each decision."""
        return np.array([0.0, 1.0])

    @cached_property
    def decision_key(self) -> np.ndarray:
        """The random key that all trees of the current decision share."""
        return np.zeros(1, np.int64)

    @cached_property
    def root_steps(self) -> np.ndarray:
        """The root's `steps_left`, between `start_search` and the next `start_decision`."""
        return np.full(1, _NO_ROOT, np.int64)

    @cached_property
    def root_counts(self) -> np.ndarray:
        """The simulation count of each root action."""
        return np.zeros(_CONTINUOUS_COUNTERS if self.is_continuous else self.actions, np.int64)

    @cached_property
    def paired_rng(self) -> Random:
        return Random.from_key(0)

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return to_scalar64(self.value_bounds[0])

    @property
    def highest(self) -> float:  # type: ignore[override]
        return to_scalar64(self.value_bounds[1])

    def start_decision(self, key: int) -> None:
        self.call_count[0], self.decision_key[0], self.root_steps[0] = 0, key, _NO_ROOT
        self.paired_rng.restart(derive_key(mix_bits(key), 0))

    def start_search(self, root: SimulationState) -> None:
        """Set the root. Earlier simulations, such as pilot rollouts, are not paired."""
        self.root_steps[0], self.root_counts[:] = root.steps_left, 0

    def get_depth(self, position: SimulationState) -> int:
        """Return the number of steps from the root to the nonterminal `position`."""
        return to_scalar64(self.root_steps[0]) - position.steps_left

    def decode_action(self, action: int) -> Action:
        """Convert an action code to the simulator's action."""
        if self.is_continuous:
            low, high = self.simulator.action_range  # type: ignore[misc]
            return low + (high - low) * (action + 0.5) / ACTION_CODE_COUNT
        return action

    def apply_action(self, position: SimulationState, action: Action, rng: Random) -> SimulationState:
        """Call the simulator with a decoded `action`."""
        self.call_count[0] += 1
        state, reward, ended = self.simulator.step(
            position.state, action, self.paired_rng if self.is_paired else rng
        )
        check_reward(self.simulator, reward)
        return SimulationState(state, NO_ACTION, 0 if ended else position.steps_left - 1, float(reward))

    def sample_step(self, position: SimulationState, action: int, rng: Random) -> SimulationState:
        """Call the simulator with an action code. At the root, select the common random numbers."""
        if self.is_paired and self.get_depth(position) == 0:
            index = action % len(self.root_counts)
            self.root_counts[index] = count = to_scalar64(self.root_counts[index]) + 1
            self.paired_rng.restart(derive_key(mix_bits(to_scalar64(self.decision_key[0])), count))
        return self.apply_action(position, self.decode_action(action), rng)

    def get_outcome_index(self, position: SimulationState) -> int:
        if position.steps_left == 0:
            return TERMINAL_OUTCOME
        index = self.simulator.identify(position.state)
        if not 0 <= index < TERMINAL_OUTCOME:
            raise ComponentError("identify must return a non-negative integer below 2**31 - 1")
        return index

    def player(self, state: SimulationState) -> int:
        return 0 if state.pending_action == NO_ACTION else CHANCE

    def is_legal(self, state: SimulationState, action: int) -> bool:
        return self.simulator.is_legal(state.state, action)

    def play(self, state: SimulationState, action: int) -> SimulationState:
        return SimulationState(state.state, action, state.steps_left, 0.0)

    def sample_chance(
        self, state: SimulationState, moves: np.ndarray, rng: Random
    ) -> tuple[int, SimulationState]:
        next_state = self.sample_step(state, state.pending_action, rng)
        if self.simulator.continuous_outcomes:
            return shift_right(rng.bits(), 33), next_state
        return self.get_outcome_index(next_state), next_state

    def finished(self, state: SimulationState) -> bool:
        return state.steps_left == 0

    def score(self, state: SimulationState) -> float:
        return 0.0

    def reward(self, state: SimulationState) -> float:
        return state.reward

    def discount(self, state: SimulationState) -> float:
        return self.discount_factor if state.pending_action == NO_ACTION else 1.0

    def random_action(self, state: SimulationState, moves: np.ndarray, rng: Random) -> int:
        if self.is_continuous:
            return rng.integers(ACTION_CODE_COUNT)
        return self.simulator.random_action(state.state, rng)

    def random_playout(self, state: SimulationState, moves: np.ndarray, rng: Random) -> float:
        value, weight = 0.0, 1.0
        while state.steps_left > 0:
            action = (
                self.random_action(state, moves, rng)
                if state.pending_action == NO_ACTION
                else state.pending_action
            )
            state = self.sample_step(state, action, rng)
            value += weight * state.reward
            weight *= self.discount_factor
        return value

    def tactical_playout(self, state: SimulationState, moves: np.ndarray, rng: Random) -> float:
        """Play at random, since there is no opponent to block."""
        return self.random_playout(state, moves, rng)


class IndexingSimulatorGame(SimulatorGame):
    """Indexes states in order of appearance, for an interpreted simulator without `identify`."""

    is_interpreted = True

    @cached_property
    def state_indices(self) -> dict[State, int]:
        return {}

    def start_decision(self, key: int) -> None:
        super().start_decision(key)
        self.state_indices.clear()

    def get_outcome_index(self, position: SimulationState) -> int:
        return (
            self.state_indices.setdefault(position.state, len(self.state_indices))
            if position.steps_left
            else TERMINAL_OUTCOME
        )
