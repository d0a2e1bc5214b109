"""Walker's alias method: samples the outcome of any pair from one random number and one table lookup.

Vose (1991), A linear algorithm for generating random numbers with a given distribution.
"""

import numpy as np

from framework.core.component import Struct
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import (
    assume_non_negative,
    multiply_high,
    select_branchless,
    shift_right,
    to_scalar64,
    wrapping_multiply,
)
from framework.mdp.model.sparse_model import SparseModel

_THRESHOLD_SCALE = 2**62
_BUCKET = np.dtype([("threshold", "i8"), ("primary", "i4"), ("alias", "i4")])


class AliasTable(Struct):
    """A pair has one equally likely bucket per outcome, which `threshold` splits with an alias outcome."""

    buckets: np.ndarray
    rewards: np.ndarray
    """Two rewards per bucket; or one per pair, if no reward depends on the outcome."""
    offsets: np.ndarray
    width: int
    """The common outcome count of all pairs, which saves a memory load; otherwise 0."""

    @staticmethod
    def from_model(model: SparseModel) -> AliasTable:
        counts, buckets = np.diff(model.first_outcome), np.empty(len(model.successor), _BUCKET)
        aliases, max_count = np.arange(len(buckets), dtype=np.int32), int(counts.max())
        scaled_probabilities = model.probability * np.repeat(counts, counts)
        small, large = np.empty(max_count, np.int64), np.empty(max_count, np.int64)
        _assign_aliases(model.first_outcome, scaled_probabilities, aliases, small, large)
        buckets["threshold"] = scaled_probabilities * _THRESHOLD_SCALE
        buckets["primary"], buckets["alias"] = model.successor, model.successor[aliases]
        rewards = model.reward[model.first_outcome[:-1]]
        if (np.repeat(rewards, counts) != model.reward).any():
            rewards = np.column_stack([model.reward, model.reward[aliases]]).ravel()
        return AliasTable(
            buckets, rewards, model.first_outcome, max_count if counts.min() == max_count else 0
        )

    def sample_outcome(self, pair: int, bits: int) -> tuple[int, float]:
        """Return the successor and the reward that 64 random `bits` select."""
        offset, count = pair * self.width, self.width
        if count == 0:
            offset = to_scalar64(self.offsets[pair])
            count = to_scalar64(self.offsets[pair + 1]) - offset
        index = assume_non_negative(offset + multiply_high(bits, count))
        bucket = self.buckets[index]
        is_primary = shift_right(wrapping_multiply(bits, count), 2) < to_scalar64(bucket["threshold"])
        has_pair_rewards = len(self.rewards) <= len(self.buckets)
        reward_index = pair if has_pair_rewards else 2 * index + select_branchless(is_primary, 0, 1)
        successor = select_branchless(
            is_primary, to_scalar64(bucket["primary"]), to_scalar64(bucket["alias"])
        )
        return successor, to_scalar64(self.rewards[assume_non_negative(reward_index)])


@Kernel
def _assign_aliases(
    offsets: np.ndarray,
    scaled_probabilities: np.ndarray,
    aliases: np.ndarray,
    small: np.ndarray,
    large: np.ndarray,
) -> None:
    """Fill each underfull bucket from an overfull one. A remaining bucket is its own alias."""
    for pair in range(len(offsets) - 1):
        small_count = large_count = 0
        for index in range(offsets[pair], offsets[pair + 1]):
            if scaled_probabilities[index] < 1.0:
                small[small_count], small_count = index, small_count + 1
            else:
                large[large_count], large_count = index, large_count + 1
        while small_count > 0 and large_count > 0:
            underfull, overfull = small[small_count - 1], large[large_count - 1]
            aliases[underfull] = overfull
            scaled_probabilities[overfull] -= 1.0 - scaled_probabilities[underfull]
            if scaled_probabilities[overfull] < 1.0:
                small[small_count - 1], large_count = overfull, large_count - 1
            else:
                small_count -= 1
