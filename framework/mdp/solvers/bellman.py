"""The Bellman sweeps that all solvers use."""

import math

import numpy as np

from framework.core.component import Constant, Struct
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, select_branchless, to_scalar64
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel

EPSILON = float(np.finfo(float).eps)
_MIN_UNROLLED_TRANSITIONS = 100_000


class BackupRows(Struct):
    """Rewards and next-state distributions in CSR form: a row per pair, or per state for one policy."""

    reward: np.ndarray
    offsets: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    width: Constant[int]
    """The common length of all rows, which lets the compiler unroll their loop; otherwise 0."""

    def get_outcome_range(self, row: int) -> tuple[int, int]:
        """Return the offset and the number of the outcomes of `row`."""
        if self.width > 0:
            return assume_non_negative(row * self.width), self.width
        count = to_scalar64(self.offsets[row + 1]) - to_scalar64(self.offsets[row])
        return assume_non_negative(self.offsets[row]), count

    def compute_backup(self, row: int, values: np.ndarray, discount: float) -> float:
        first, count = self.get_outcome_range(row)
        expected_value = 0.0
        for offset in range(count):
            outcome = assume_non_negative(first + offset)
            expected_value += self.probability[outcome] * values[assume_non_negative(self.successor[outcome])]
        return self.reward[row] + discount * expected_value


@Kernel
def _sweep_greedy(
    rows: BackupRows,
    first_pair: np.ndarray,
    discount: float,
    values_in: np.ndarray,
    values_out: np.ndarray,
    policy: np.ndarray,
    action_gap: np.ndarray,
    states: np.ndarray,
) -> tuple[float, float, float]:
    """Set values_out = max over actions of r + discount P values_in, in `states`."""
    min_change, max_change, max_magnitude = math.inf, -math.inf, 0.0
    for index in range(len(states)):
        state = assume_non_negative(states[index])
        best, second_best, best_pair = -math.inf, -math.inf, NO_PAIR
        for pair in range(first_pair[state], first_pair[state + 1]):
            value = rows.compute_backup(assume_non_negative(pair), values_in, discount)
            best_pair = select_branchless(value > best, pair, best_pair)
            best, second_best = max(best, value), max(second_best, min(best, value))
        best = select_branchless(best_pair == NO_PAIR, 0.0, best)
        change = best - values_in[state]
        min_change, max_change = min(min_change, change), max(max_change, change)
        max_magnitude = max(max_magnitude, abs(best))
        values_out[state], policy[state], action_gap[state] = best, best_pair, best - second_best
    return min_change, max_change, max_magnitude


@Kernel
def _sweep_policy(
    chain: BackupRows, discount: float, values_in: np.ndarray, values_out: np.ndarray, backward: bool
) -> float:
    """Set values_out = r + discount P values_in, and return the span of the changes."""
    min_change, max_change = math.inf, -math.inf
    for index in range(len(values_in)):
        state = assume_non_negative(len(values_in) - 1 - index if backward else index)
        value = chain.compute_backup(state, values_in, discount)
        change = value - values_in[state]
        min_change, max_change = min(min_change, change), max(max_change, change)
        values_out[state] = value
    return max_change - min_change


@Kernel
def _copy_policy_rows(
    rows: BackupRows, chain: BackupRows, policy: np.ndarray, fixed_policy: np.ndarray
) -> None:
    """Copy the rows of `policy` into `chain`, in the states where it differs from `fixed_policy`."""
    for state in range(len(policy)):
        if policy[state] != fixed_policy[state]:
            fixed_policy[state] = policy[state]
            pair = assume_non_negative(policy[state])
            source, count = rows.get_outcome_range(pair)
            target, capacity = chain.get_outcome_range(state)
            chain.reward[state] = rows.reward[pair]
            for offset in range(count):
                chain.successor[target + offset] = rows.successor[source + offset]
                chain.probability[target + offset] = rows.probability[source + offset]
            for offset in range(count, capacity):
                chain.probability[target + offset] = 0.0


@Kernel
def _mark_absorbing(model: SparseModel, absorbing: np.ndarray) -> None:
    for state in range(len(absorbing)):
        outcome = model.first_outcome[model.first_pair[state]]
        end = model.first_outcome[model.first_pair[state + 1]]
        while outcome < end and model.successor[outcome] == state:
            outcome += 1
        absorbing[state] = outcome == end


class BellmanSweeper:
    """Runs sweeps over one model. A sweep is Gauss-Seidel if `values_out` is `values_in`."""

    def __init__(self, model: SparseModel, discount: float) -> None:
        self.model, self.discount = model, float(discount)
        counts = np.diff(model.first_outcome)
        self.max_outcomes = int(counts.max())
        is_uniform = (
            self.max_outcomes * model.pair_count == len(model.successor) > _MIN_UNROLLED_TRANSITIONS
            and self.max_outcomes <= 8
        )
        width = self.max_outcomes if is_uniform else 0
        self.rows = BackupRows(
            model.expected_reward, model.first_outcome, model.successor, model.probability, width
        )
        capacity = np.full(model.state_count, width) if is_uniform else model.reduce_pairs(np.maximum, counts)
        offsets = np.r_[0, np.cumsum(capacity)].astype(np.int32)
        self.chain = BackupRows(
            np.zeros(model.state_count),
            offsets,
            np.zeros(offsets[-1], np.int32),
            np.zeros(offsets[-1]),
            width,
        )
        self.policy = np.full(model.state_count, NO_PAIR)
        """The greedy policy of the last `sweep_greedy`."""
        self.fixed_policy = np.full(model.state_count, NO_PAIR)
        """The policy that `sweep_policy` evaluates."""
        self.action_gap = np.empty(model.state_count, np.float32)
        """The difference between the two best action values in the last `sweep_greedy`."""
        self.all_states = np.arange(model.state_count, dtype=np.int32)
        self.sweeps = 0.0
        """The work so far, in sweeps over all pairs."""

    def sweep_greedy(
        self, values_in: np.ndarray, values_out: np.ndarray, states: np.ndarray | None = None
    ) -> tuple[float, float, float]:
        """Back up `states` (default: all). Return the minimum and maximum change, and the maximum |value|."""
        states = self.all_states if states is None else states.astype(np.int32)
        self.sweeps += len(states) / self.model.state_count
        return _sweep_greedy(
            self.rows,
            self.model.first_pair,
            self.discount,
            values_in,
            values_out,
            self.policy,
            self.action_gap,
            states,
        )

    def fix_policy(self) -> None:
        """Make the last greedy policy the one that `sweep_policy` evaluates."""
        _copy_policy_rows(self.rows, self.chain, self.policy, self.fixed_policy)

    def sweep_policy(self, values_in: np.ndarray, values_out: np.ndarray, backward: bool = False) -> float:
        self.sweeps += min(1.0, self.model.state_count / self.model.pair_count)
        return _sweep_policy(self.chain, self.discount, values_in, values_out, backward)

    def sweep_in_place(self, values: np.ndarray, evaluation_count: int) -> None:
        """Sweep greedily in both directions, then evaluate in the direction with the larger last change.

        In the right order, a change propagates through all the states in one sweep.
        """
        changes = [self.sweep_greedy(values, values, order) for order in (None, self.all_states[::-1])]
        spans = [max_change - min_change for min_change, max_change, _ in changes]
        self.fix_policy()
        for _ in range(evaluation_count):
            backward = bool(spans[1] > spans[0])
            spans[backward] = self.sweep_policy(values, values, backward)
            if max(spans) == 0:
                break

    def find_absorbing_states(self) -> np.ndarray:
        """Return the mask of states with no transition to another state, terminal states included."""
        absorbing = np.empty(self.model.state_count, bool)
        _mark_absorbing(self.model, absorbing)
        return absorbing

    def bound_rounding_error(self, max_magnitude: float) -> float:
        """Bound the rounding error of one backup and its residual, for values up to `max_magnitude`."""
        return (self.max_outcomes + 4) * EPSILON * max_magnitude
