"""The exact score of a Connect4 position: alpha-beta with null windows and a table of bounds.

A score is for the player to move: 0 for a draw, and else the winner's unplayed stones plus 1, negative for
a loss. The scale, the search over safe moves only and their ordering by threats follow Pascal Pons,
Solving Connect 4: how to build a perfect AI.
"""

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import (
    assume_non_negative,
    count_bits,
    find_highest_bit,
    prefetch,
    select_branchless,
    shift_left,
    shift_right,
    to_scalar64,
    to_signed64,
    wrapping_add,
    wrapping_multiply,
)
from framework.games.connect4 import Connect4

# One array holds the counters, a frame for each ply and the table, so that the recursion has few arguments.
NODES, NODE_LIMIT, _INDEX_BITS, _MAX_INDEX_BITS = range(4)
_LANES = 16
_FRAMES_OFFSET = 8
_TABLE_OFFSET = _FRAMES_OFFSET + 64 * 2 * _LANES
# An entry has the bits of a position's hash that its bucket index does not imply, so there are no false hits,
# above 16 bits of data. A bucket has one slot for the costliest entry and one for the most recent.
_DATA_BITS = 16
_DATA_MASK = (1 << _DATA_BITS) - 1
_HASH_MULTIPLIER = to_signed64(0x9E3779B97F4A7C15)
_UNBOUNDED = 32
_MAX_MIRRORED_STONES = 10
_MIN_CELLS_TO_PROBE_CHILDREN = 10
TABLE_BITS = 23


def allocate_memory(bits: int = TABLE_BITS) -> np.ndarray:
    """Reserve a table of up to 2**bits buckets. It grows with the search, and untouched pages cost no memory."""
    buffer = np.empty(_TABLE_OFFSET + (2 << bits) + 8, np.int64)
    memory = buffer[-buffer.ctypes.data // 8 % 8 :]  # so that no bucket straddles two cache lines
    memory[_MAX_INDEX_BITS] = bits
    return memory


def reset_memory(memory: np.ndarray, node_limit: int) -> None:
    memory[:_MAX_INDEX_BITS] = 0, node_limit, _DATA_BITS
    memory[_TABLE_OFFSET : _TABLE_OFFSET + (2 << _DATA_BITS)] = 0


def is_budget_exhausted(memory: np.ndarray) -> bool:
    return memory[NODES] > memory[NODE_LIMIT]


@Kernel
def solve_position(
    game: Connect4, memory: np.ndarray, mover: int, stones: int, low: int, high: int
) -> tuple[int, int]:
    """Return the score of an unfinished position, clamped to [`low`, `high`], and a move that achieves it.

    `high` must not be negative.
    """
    empty_count, playable = game.max_length - count_bits(stones), game.find_playable_cells(stones)
    if playable & game.find_threats(mover):
        return min((empty_count + 1) // 2, high), game.find_column(playable & game.find_threats(mover))
    opponent_threats = game.find_threats(mover ^ stones)
    safe = game.find_safe_cells(playable, opponent_threats)
    if safe == 0:
        return max(-(empty_count // 2), low), game.find_column(
            select_branchless(playable & opponent_threats != 0, playable & opponent_threats, playable)
        )
    low, high, best_column = (
        max(low, -(max(empty_count - 2, 0) // 2)),
        min(high, (empty_count - 1) // 2),
        game.find_column(safe),
    )
    while low < high and not is_budget_exhausted(memory):
        target, best_score = _choose_target(low, high), -_UNBOUNDED
        frame = _rank_moves(game, memory, mover, stones, safe, opponent_threats, empty_count)
        for _ in range(count_bits(safe)):
            column = _pop_best_move(game, memory, frame)
            next_stones = stones | safe & game.get_column_mask(column)
            threats = to_scalar64(memory[frame + _LANES + column])
            best_score = max(
                best_score,
                -_search_null_window(game, memory, mover ^ stones, next_stones, threats, 1 - target),
            )
            if best_score >= target:
                best_column = column
                break
        low, high = (min(best_score, high), high) if best_score >= target else (low, max(best_score, low))
    return low, best_column


def _choose_target(low: int, high: int) -> int:
    """Return the threshold of the next null-window search. One far from 0 implies a short game, and is cheap."""
    if high >= -low:
        return max(low + 1, min(high, max(high - 2, 1)) if high > 0 else high)
    return min(high, max(low + 1, min(low + 3, 0)))


def _search_null_window(
    game: Connect4, memory: np.ndarray, mover: int, stones: int, opponent_threats: int, target: int
) -> int:
    """Return a lower bound on the score if it reaches `target`, or else an upper bound.

    The player to move must have no immediate win.
    """
    memory[NODES] += 1
    empty_count, playable = game.max_length - count_bits(stones), game.find_playable_cells(stones)
    safe = game.find_safe_cells(playable, opponent_threats)
    if empty_count <= 2 and (safe != 0 or empty_count < 2):
        return 0
    if safe == 0:
        return -(empty_count >> 1)
    lower, upper = 1 - (empty_count >> 1), (empty_count - 1) >> 1
    if lower >= target:
        return lower
    if empty_count & 1 == 0 and target >= 0:
        upper = min(upper, _bound_by_follow_up(game, mover, stones, opponent_threats))
    if upper < target:
        return upper
    if safe & (safe - 1) == 0:
        return -_search_null_window(
            game, memory, mover ^ stones, stones | safe, game.find_threats(mover | safe), 1 - target
        )

    position_hash = _hash_position(game, mover, stones)
    _prefetch_bucket(memory, position_hash)
    frame = _rank_moves(game, memory, mover, stones, safe, opponent_threats, empty_count)
    if memory[frame + 2 * _LANES - 1]:
        return (empty_count - 1) >> 1
    upper = min(upper, max((empty_count - 3) >> 1, 0))
    if upper < target:
        return upper
    data = _probe_table(memory, position_hash)
    lower, upper = max(lower, _unpack_lower_bound(data)), min(upper, _unpack_upper_bound(data))
    if lower >= target:
        return lower
    if upper < target:
        return upper
    if empty_count >= _MIN_CELLS_TO_PROBE_CHILDREN:
        child_bound = _probe_children(game, memory, mover, stones, safe)
        if child_bound >= target:
            return child_bound

    initial_nodes, best_score = to_scalar64(memory[NODES]), -_UNBOUNDED
    for _ in range(count_bits(safe)):
        column = _pop_best_move(game, memory, frame)
        next_stones = stones | safe & game.get_column_mask(column)
        threats = to_scalar64(memory[assume_non_negative(frame + _LANES + column)])
        best_score = max(
            best_score, -_search_null_window(game, memory, mover ^ stones, next_stones, threats, 1 - target)
        )
        if is_budget_exhausted(memory):
            return 0
        if best_score >= target:
            break
    lower, upper = (best_score, upper) if best_score >= target else (lower, best_score)
    _store_bounds(memory, position_hash, lower, upper, to_scalar64(memory[NODES]) - initial_nodes)
    return best_score


def _bound_by_follow_up(game: Connect4, mover: int, stones: int, opponent_threats: int) -> int:
    """Return an upper bound on the mover's score, with an even number of empty cells, against follow-up play.

    The opponent replies in the same column if that had an even number of empty cells, or else in another odd
    column. These are the claimeven and baseinverse rules of Allis (1988), A knowledge-based approach of
    Connect-Four.
    """
    claimable = mover | game.find_playable_cells(stones) | game.odd_parity_mask & ~stones
    blockers = opponent_threats & ~claimable & ~stones | game.sentinel_mask
    reachable = blockers ^ wrapping_add(blockers, -game.bottom_mask)
    if game.has_four(claimable & reachable):
        return _UNBOUNDED
    return -1 if game.has_four(game.board_mask ^ claimable) else 0


def _rank_moves(
    game: Connect4,
    memory: np.ndarray,
    mover: int,
    stones: int,
    safe: int,
    opponent_threats: int,
    empty_count: int,
) -> int:
    """Write each column's rank and threats, and whether any move leaves no safe reply, to this ply's frame."""
    frame, has_decisive_move = assume_non_negative(_FRAMES_OFFSET + empty_count * 2 * _LANES), 0
    for column in range(game.padded_width):
        stone = safe & shift_left((1 << game.height) - 1, min(column * (game.height + 1), 63))
        threats = game.find_threats(mover | stone) & ~stones
        has_decisive_move |= (stone != 0) & (
            game.find_safe_cells(game.find_playable_cells(stones | stone), threats) == 0
        )
        useful = threats & ~(opponent_threats << 1)
        parity_threats = useful & select_branchless(
            empty_count & 1 == 0, game.odd_parity_mask, ~game.odd_parity_mask
        )
        threat_score = 2 * count_bits(useful) + count_bits(parity_threats) + 8
        threat_score -= select_branchless(stone << 1 & threats != 0, 3, 0)
        rank = threat_score * 32 + 16 - abs(2 * column - game.width + 1)
        memory[frame + column] = select_branchless(stone != 0, rank * _LANES + column, 0)
        memory[frame + _LANES + column] = threats
    memory[frame + 2 * _LANES - 1] = has_decisive_move
    return frame


def _pop_best_move(game: Connect4, memory: np.ndarray, frame: int) -> int:
    best_rank = 0
    for column in range(game.width):
        best_rank = max(best_rank, to_scalar64(memory[assume_non_negative(frame + column)]))
    memory[assume_non_negative(frame + best_rank % _LANES)] = 0
    return best_rank % _LANES


def _probe_children(game: Connect4, memory: np.ndarray, mover: int, stones: int, safe: int) -> int:
    """Return the lower bound that the children's table entries imply (enhanced transposition cutoff)."""
    child_bound = -_UNBOUNDED
    while safe:
        stone = safe & -safe
        child_bound = max(
            child_bound,
            -_unpack_upper_bound(_probe_table(memory, _hash_position(game, mover ^ stones, stones | stone))),
        )
        safe ^= stone
    return child_bound


def _hash_position(game: Connect4, mover: int, stones: int) -> int:
    """Return a collision-free hash, except that mirror images with few stones share theirs."""
    position_hash = wrapping_add(mover, stones)
    if count_bits(stones) <= _MAX_MIRRORED_STONES:
        stride, mirrored = game.height + 1, 0
        for column in range(game.width):
            mirrored = shift_left(mirrored, stride) | shift_right(position_hash, column * stride) & (
                (1 << stride) - 1
            )
        position_hash = min(position_hash, mirrored)
    return wrapping_multiply(position_hash ^ shift_right(position_hash, 23), _HASH_MULTIPLIER)


def _get_bucket_offset(memory: np.ndarray, position_hash: int) -> int:
    return assume_non_negative(_TABLE_OFFSET + 2 * shift_right(position_hash, 64 - memory[_INDEX_BITS]))


def _prefetch_bucket(memory: np.ndarray, position_hash: int) -> None:
    prefetch(memory, 8 * _get_bucket_offset(memory, position_hash))


def _probe_table(memory: np.ndarray, position_hash: int) -> int:
    """Return the data of the position's entry, or 0, which encodes no bounds."""
    bucket, tag = _get_bucket_offset(memory, position_hash), shift_left(position_hash, memory[_INDEX_BITS])
    first, second = to_scalar64(memory[bucket]) ^ tag, to_scalar64(memory[bucket + 1]) ^ tag
    return select_branchless(
        first & ~_DATA_MASK == 0, first, select_branchless(second & ~_DATA_MASK == 0, second, 0)
    )


def _unpack_lower_bound(data: int) -> int:
    return (data & 63) - _UNBOUNDED


def _unpack_upper_bound(data: int) -> int:
    return _UNBOUNDED - (data >> 6 & 63)


def _store_bounds(memory: np.ndarray, position_hash: int, lower: int, upper: int, nodes: int) -> None:
    if memory[NODES] > 4 << memory[_INDEX_BITS] and memory[_INDEX_BITS] < memory[_MAX_INDEX_BITS]:
        _double_table(memory)
    cost = min(find_highest_bit(nodes + 1) >> 1, 15)
    entry = (
        shift_left(position_hash, memory[_INDEX_BITS])
        | cost << 12
        | (_UNBOUNDED - upper) << 6
        | lower + _UNBOUNDED
    )
    bucket = _get_bucket_offset(memory, position_hash)
    costliest = to_scalar64(memory[bucket])
    is_same_position = (costliest ^ entry) & ~_DATA_MASK == 0
    replaces_costliest = is_same_position | (cost >= costliest >> 12 & 15)
    memory[bucket + 1] = select_branchless(
        is_same_position,
        to_scalar64(memory[bucket + 1]),
        select_branchless(replaces_costliest, costliest, entry),
    )
    memory[bucket] = select_branchless(replaces_costliest, entry, costliest)


def _double_table(memory: np.ndarray) -> None:
    """Rehash in place, from the end: the leading bit of each entry becomes the last bit of its bucket index."""
    for bucket in range((1 << memory[_INDEX_BITS]) - 1, -1, -1):
        old, new = (
            assume_non_negative(_TABLE_OFFSET + 2 * bucket),
            assume_non_negative(_TABLE_OFFSET + 4 * bucket),
        )
        entries = to_scalar64(memory[old]), to_scalar64(memory[old + 1])
        for index in range(4):
            memory[new + index] = 0
        for slot in range(2):
            entry = entries[slot]
            memory[assume_non_negative(new + 2 * (entry < 0) + slot)] = (
                shift_left(entry & ~_DATA_MASK, 1) | entry & _DATA_MASK
            )
    memory[_INDEX_BITS] += 1
