"""A finite MDP as flat arrays, in memory proportional to its transitions."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from framework.core.component import Struct
from framework.core.errors import ConfigError
from framework.core.system.resources import format_bytes, get_available_memory

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_TRANSITIONS = 200_000_000
SUM_TOLERANCE = 1e-6
NO_PAIR = -1
_PEAK_BYTES_PER_TRANSITION = 80  # to build a model and solve it


class TransitionColumns(NamedTuple):
    """One row per transition, in any order, with repeats allowed. `terminated` marks rows that end the episode."""

    state: np.ndarray
    action: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray | None = None


class SparseModel(Struct):
    """A transition table in a two-level CSR layout: states to state-action pairs, and pairs to outcomes.

    A state without pairs is terminal, and has value 0.
    """

    first_pair: np.ndarray
    """The offset of each state's pairs, of shape (states + 1,)."""
    action: np.ndarray
    """The action index of each pair, of shape (pairs,)."""
    expected_reward: np.ndarray
    first_outcome: np.ndarray
    """The offset of each pair's outcomes in the next three arrays, of shape (pairs + 1,)."""
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    start: np.ndarray
    """The start distribution, of shape (states,)."""

    @property
    def state_count(self) -> int:
        return len(self.first_pair) - 1

    @property
    def pair_count(self) -> int:
        return len(self.action)

    def get_terminal_mask(self) -> np.ndarray:
        return self.first_pair[1:] == self.first_pair[:-1]

    def has_mixed_signs(self) -> bool:
        """Whether expected rewards can cancel."""
        return bool(self.expected_reward.min() < 0 < self.expected_reward.max())

    def get_pair_states(self) -> np.ndarray:
        return get_segment_indices(self.first_pair)

    def get_pair_slots(self) -> np.ndarray:
        """Return the index of each pair among those of its state."""
        return np.arange(self.pair_count) - self.first_pair[self.get_pair_states()]

    def get_transition_matrix(self) -> csr_array:
        """Return the transition probabilities, of shape (pairs, states)."""
        from scipy.sparse import csr_array

        return csr_array(
            (self.probability, self.successor, self.first_outcome), (self.pair_count, self.state_count)
        )

    def compute_action_values(self, values: np.ndarray, discount: float) -> np.ndarray:
        return self.expected_reward + discount * (self.get_transition_matrix() @ values)

    def reduce_outcomes(self, operation: np.ufunc, terms: np.ndarray) -> np.ndarray:
        """Reduce a term per outcome to one per pair."""
        return operation.reduceat(terms, self.first_outcome[:-1])

    def reduce_pairs(self, operation: np.ufunc, terms: np.ndarray) -> np.ndarray:
        """Reduce a term per pair to one per state; 0 for a terminal state."""
        is_nonterminal, reduced = ~self.get_terminal_mask(), np.zeros(self.state_count, terms.dtype)
        reduced[is_nonterminal] = operation.reduceat(terms, self.first_pair[:-1][is_nonterminal])
        return reduced

    def find_best_pairs(self, scores: np.ndarray) -> np.ndarray:
        """Return for each state its first pair with the maximum score, or `NO_PAIR` if it is terminal."""
        best = scores == self.reduce_pairs(np.maximum, scores)[self.get_pair_states()]
        first = self.reduce_pairs(np.minimum, np.where(best, np.arange(self.pair_count), self.pair_count))
        return np.where(self.get_terminal_mask(), NO_PAIR, first)

    def to_pair_probabilities(self, policy: np.ndarray) -> np.ndarray:
        """Convert a deterministic policy, given as a pair for each state, to pair probabilities."""
        return (policy[..., self.get_pair_states()] == np.arange(self.pair_count)).astype(float)

    def restrict_to_policy(self, weights: np.ndarray) -> SparseModel:
        """Return the Markov chain of a policy, with one pair in each state that has a positive weight."""
        pairs = np.flatnonzero(weights)
        offsets, outcomes = select_segments(self.first_outcome, pairs)
        states, first = np.unique(self.get_pair_states()[pairs], return_index=True)
        first = np.append(first, len(pairs))
        return SparseModel(
            np.searchsorted(states, np.arange(self.state_count + 1)).astype(np.int32),
            np.zeros(len(states), np.int32),
            compute_expected_rewards(weights[pairs], self.expected_reward[pairs], first),
            offsets[first],
            self.successor[outcomes],
            self.probability[outcomes] * np.repeat(weights[pairs], np.diff(offsets)),
            self.reward[outcomes],
            self.start,
        )

    def get_transitions(self, mask: np.ndarray) -> TransitionColumns:
        """Return the rows of the pairs in `mask`, with the pair index as their `action`."""
        pair = get_segment_indices(self.first_outcome)
        columns = self.get_pair_states()[pair], pair, self.successor, self.probability, self.reward
        return TransitionColumns(*(column[mask[pair]] for column in columns))


def get_segment_indices(first: np.ndarray) -> np.ndarray:
    """Return the segment index of each element, for consecutive segments at the offsets `first`."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))


def select_segments(first: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `segments`, given all offsets `first`. Return their new offsets and their element indices."""
    lengths = first[segments + 1] - first[segments]
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    shifts = np.repeat(first[segments] - offsets[:-1], lengths)
    return offsets, shifts + np.arange(offsets[-1], dtype=np.int32)


def compute_expected_rewards(probability: np.ndarray, reward: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return each segment's mean reward: exact for a constant reward, and summed exactly if terms cancel."""
    starts = first[:-1]
    means = np.add.reduceat(probability * reward, starts)
    min_reward, max_reward = np.minimum.reduceat(reward, starts), np.maximum.reduceat(reward, starts)
    has_cancellation = (np.minimum(-min_reward, max_reward) > 1000 * np.abs(means)) & (np.diff(first) > 2)
    for segment in np.flatnonzero(has_cancellation).tolist():
        outcomes = slice(first[segment], first[segment + 1])
        means[segment] = math.fsum((probability[outcomes] * reward[outcomes]).tolist())
    return np.clip(means, min_reward, max_reward, out=means)


def check_transition_count(transition_count: int, key: str) -> None:
    if transition_count > MAX_TRANSITIONS:
        raise ConfigError(
            key, f"the MDP has {transition_count:,} transitions; the limit is {MAX_TRANSITIONS:,}."
        )
    if (size := transition_count * _PEAK_BYTES_PER_TRANSITION) > get_available_memory():
        raise ConfigError(
            key,
            f"the MDP has {transition_count:,} transitions, which need about {format_bytes(size)}; "
            f"this machine has {format_bytes(get_available_memory())}.",
        )


def _create_config_error(row: int, message: str) -> Exception:
    return ConfigError("", message)


def build_model(
    rows: TransitionColumns,
    start: np.ndarray,
    create_error: Callable[[int, str], Exception] = _create_config_error,
    format_pair: Callable[[int, int], str] = "state {}, action {}".format,
) -> SparseModel:
    """Validate and sort transitions. `start` has a probability for each state.

    Terminating rows whose successor has actions are redirected to one added terminal state.
    `create_error(row, message)` builds the error for an invalid row, and `format_pair(state, action)` names it.
    """
    state, action, successor = (np.asarray(column, np.int32) for column in rows[:3])
    probability, reward = (np.asarray(column, float) for column in rows[3:5])
    check_transition_count(len(state), "")
    if not len(state):
        raise ConfigError("", "the MDP has no transitions.")

    def reject_rows(is_invalid: np.ndarray, message: str, values: np.ndarray) -> None:
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise create_error(row, f"{format_pair(state[row], action[row])}: {message.format(values[row])}")

    reject_rows(~((probability >= 0) & (probability < np.inf)), "{} is not a probability.", probability)
    reject_rows(~(np.abs(reward) <= 1e100), "the reward {} is not a number within ±1e100.", reward)
    for states in (state, successor):
        reject_rows((states < 0) | (states >= len(start)), "there is no state {}.", states)
    if not ((start >= 0).all() and abs(start.sum() - 1) <= SUM_TOLERANCE):
        raise ConfigError("start", "the start probabilities must be at least 0 and sum to 1.")
    is_nonterminal = np.bincount(state, minlength=len(start)) > 0
    if start[~is_nonterminal].any():
        raise ConfigError("start", "an episode cannot start in a terminal state, which has no action.")
    if rows.terminated is not None:
        needs_terminal_state = np.asarray(rows.terminated, bool) & is_nonterminal[successor]
        if needs_terminal_state.any():
            successor = np.where(needs_terminal_state, np.int32(len(start)), successor)
            start = np.append(start, 0.0)

    order, first = _sort_by_pair(state, action)
    first_rows, probability = order[first[:-1]], probability[order]
    sums = np.add.reduceat(probability, first[:-1])
    if (invalid_pairs := np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)).size:
        row, total = min(zip(first_rows[invalid_pairs].tolist(), sums[invalid_pairs], strict=True))
        raise create_error(
            row, f"{format_pair(state[row], action[row])}: the probabilities sum to {total:.9g}, not 1."
        )
    probability /= np.repeat(sums, np.diff(first))
    if not (is_possible := probability > 0).all():
        first = np.r_[0, np.cumsum(np.add.reduceat(is_possible, first[:-1], dtype=np.int64))].astype(np.int32)
        order, probability = order[is_possible], probability[is_possible]
    reward = reward[order]
    return SparseModel(
        np.searchsorted(state[first_rows], np.arange(len(start) + 1)).astype(np.int32),
        action[first_rows],
        compute_expected_rewards(probability, reward, first),
        first,
        successor[order],
        probability,
        reward,
        start / start.sum(),
    )


def _sort_by_pair(state: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the permutation that sorts rows by state and action, and the offset of each pair's rows."""
    key = state.astype(np.int64) << 32 | action
    order = np.argsort(key, kind="stable").astype(np.int32)
    key = key[order]
    return order, np.flatnonzero(np.r_[True, key[1:] != key[:-1], True]).astype(np.int32)


def broadcast_transitions(*columns: ArrayLike, where: ArrayLike = True) -> TransitionColumns:
    """Broadcast `columns` against each other, and return the entries selected by the mask `where`."""
    *broadcast, mask = np.broadcast_arrays(*columns, where)
    return TransitionColumns(*(column[mask] for column in broadcast))


def create_start_distribution(state: int, state_count: int) -> np.ndarray:
    return (np.arange(state_count) == state).astype(float)
