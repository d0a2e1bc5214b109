"""Connect4 on two bitboards."""

from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Constant, constant
from framework.core.errors import ConfigError
from framework.core.numerics.bits import (
    count_bits,
    find_lowest_bit,
    select_branchless,
    select_nth_bit,
    to_signed64,
    wrapping_add,
)
from framework.core.numerics.random import Random
from framework.games.encoding import squash_lead, write_bits
from framework.games.game import NO_ACTION, Game


class Connect4State(NamedTuple):
    """Bit `column * (height + 1) + row` is a cell. The sentinel bit above each column stays 0."""

    mover: int
    """The stones of the player to move."""
    stones: int


class Connect4(Game, name="connect4"):
    """Drop a stone into a column; four in a line win. A position is the columns played, from 1.

    At most 9 columns, and width * (height + 1) is at most 64: so up to 9 by 6, 8 by 7 or 7 by 8.
    """

    width: Constant[Annotated[int, Interval(ge=2, le=9)]] = 7
    height: Constant[Annotated[int, Interval(ge=2, le=15)]] = 6

    def validate(self) -> None:
        if self.width * (self.height + 1) > 64:
            raise ConfigError(
                "height",
                f"{self.height} is too large for width {self.width}: "
                f"width * (height + 1) is at most 64, which allows {64 // self.width - 1}.",
            )

    @constant
    def actions(self) -> int:
        return self.width

    @constant
    def max_length(self) -> int:
        return self.width * self.height

    @constant
    def move_ids(self) -> int:
        return 64

    @property
    def solvable_moves(self) -> tuple[int, int]:  # type: ignore[override]
        return max(0, self.max_length - 30), max(self.max_length - 18, self.max_length // 2)

    @constant
    def observation_shape(self) -> tuple[int, ...]:
        return 5, self.width, self.height

    @constant
    def bottom_mask(self) -> int:
        return sum(1 << column * (self.height + 1) for column in range(self.width))

    @constant
    def board_mask(self) -> int:
        return self.bottom_mask * ((1 << self.height) - 1)

    @constant
    def sentinel_mask(self) -> int:
        return to_signed64(self.bottom_mask << self.height)

    @constant
    def odd_parity_mask(self) -> int:
        """The cells with an odd number of cells above them."""
        return self.bottom_mask * sum(1 << row for row in range(self.height - 2, -1, -2))

    @constant
    def padded_width(self) -> int:
        """The width rounded up, so that a loop over the columns fills whole SIMD registers."""
        return -(-self.width // 4) * 4

    @constant
    def center_masks(self) -> tuple[int, ...]:
        """The central column or two, and those widened by one and by two columns on each side."""
        offsets = [abs(2 * column - self.width + 1) // 2 for column in range(self.width)]
        return tuple(
            sum(map(self.get_column_mask, np.flatnonzero(np.less(offsets, ring)).tolist()))
            for ring in (1, 2, 3)
        )

    def find_column(self, cells: int) -> int:
        """Return the leftmost column that contains one of `cells`."""
        return find_lowest_bit(cells) // (self.height + 1)

    def get_column_mask(self, action: int) -> int:
        return ((1 << self.height) - 1) << action * (self.height + 1)

    def find_playable_cells(self, stones: int) -> int:
        """Return the lowest empty cell of each column that has one."""
        return wrapping_add(stones, self.bottom_mask) & self.board_mask

    def has_four(self, player_stones: int) -> bool:
        stride = self.height + 1
        return (
            _find_fours(player_stones, 1)
            | _find_fours(player_stones, stride)
            | _find_fours(player_stones, stride - 1)
            | _find_fours(player_stones, stride + 1)
        ) != 0

    def find_threats(self, player_stones: int) -> int:
        """Return the cells, empty or not, where one more stone would give `player_stones` four in a line."""
        stride = self.height + 1
        vertical = (player_stones << 1) & (player_stones << 2) & (player_stones << 3)
        return (
            vertical
            | _find_line_gaps(player_stones, stride)
            | _find_line_gaps(player_stones, stride - 1)
            | _find_line_gaps(player_stones, stride + 1)
        ) & self.board_mask

    def start(self) -> Connect4State:
        return Connect4State(0, 0)

    def player(self, state: Connect4State) -> int:
        return count_bits(state.stones) & 1

    def is_legal(self, state: Connect4State, action: int) -> bool:
        return self.find_playable_cells(state.stones) & self.get_column_mask(action) != 0

    def play(self, state: Connect4State, action: int) -> Connect4State:
        return Connect4State(
            state.mover ^ state.stones,
            state.stones | self.find_playable_cells(state.stones) & self.get_column_mask(action),
        )

    def finished(self, state: Connect4State) -> bool:
        return self.has_four(state.mover ^ state.stones) or state.stones == self.board_mask

    def score(self, state: Connect4State) -> float:
        return float(self.player(state)) if self.has_four(state.mover ^ state.stones) else 0.5

    def random_playout(self, state: Connect4State, moves: np.ndarray, rng: Random) -> float:
        # Rejection sampling of full columns needs no action list and no branch.
        last_mover, stones = state.mover ^ state.stones, state.stones
        while not self.has_four(last_mover) and stones != self.board_mask:
            stone = self.find_playable_cells(stones) & self.get_column_mask(rng.integers(self.width))
            last_mover = select_branchless(stone != 0, last_mover ^ stones | stone, last_mover)
            stones |= stone
        return self.score(Connect4State(last_mover ^ stones, stones))

    def winning_action(self, state: Connect4State) -> int:
        wins = self.find_playable_cells(state.stones) & self.find_threats(state.mover)
        return self.find_column(wins) if wins else NO_ACTION

    def find_sound_cells(self, state: Connect4State) -> int:
        playable = self.find_playable_cells(state.stones)
        wins = playable & self.find_threats(state.mover)
        safe = self.find_safe_cells(playable, self.find_threats(state.mover ^ state.stones))
        return select_branchless(wins != 0, wins & -wins, select_branchless(safe != 0, safe, playable))

    def sound_actions(self, state: Connect4State, moves: np.ndarray) -> int:
        cells, count = self.find_sound_cells(state), 0
        for action in range(self.width):
            moves[count] = action
            count += 1 if cells & self.get_column_mask(action) else 0
        return count

    def key(self, state: Connect4State) -> int:
        return wrapping_add(state.mover, state.stones)

    def tactical_action(self, state: Connect4State, moves: np.ndarray, rng: Random) -> int:
        return self.find_column(_sample_cell(self.find_sound_cells(state), rng))

    def tactical_playout(self, state: Connect4State, moves: np.ndarray, rng: Random) -> float:
        return self.run_safe_playout(state, False, rng)

    def rule_action(self, state: Connect4State, moves: np.ndarray, rng: Random) -> int:
        """Sample two sound moves, preferring those not below an own threat, and play the one with more threats."""
        return self.find_column(
            self.choose_rule_cell(state, self.find_sound_cells(state), self.find_threats(state.mover), rng)[0]
        )

    def choose_rule_cell(
        self, state: Connect4State, cells: int, own_threats: int, rng: Random
    ) -> tuple[int, int]:
        """Return one of `cells` and the mover's threats after it. Threats of the mover's parity count double."""
        preferred = cells & ~(own_threats >> 1)  # a stone below a threat lets the opponent block it
        cells = select_branchless(preferred != 0, preferred, cells)
        first_cell, second_cell = _sample_cell(cells, rng), _sample_cell(cells, rng)
        first_threats, second_threats = (
            self.find_threats(state.mover | first_cell),
            self.find_threats(state.mover | second_cell),
        )
        unplayable = ~(state.stones | self.find_playable_cells(state.stones))
        parity_mask = select_branchless(
            count_bits(state.stones) & 1 == 0, self.odd_parity_mask, ~self.odd_parity_mask
        )
        is_better = _score_threats(
            second_threats & unplayable & ~(second_cell << 1), parity_mask
        ) > _score_threats(first_threats & unplayable & ~(first_cell << 1), parity_mask)
        return select_branchless(is_better, second_cell, first_cell), select_branchless(
            is_better, second_threats, first_threats
        )

    def rule_playout(self, state: Connect4State, moves: np.ndarray, rng: Random) -> float:
        return self.run_safe_playout(state, True, rng)

    def run_safe_playout(self, state: Connect4State, has_rule: bool, rng: Random) -> float:
        if self.finished(state):
            return self.score(state)
        mover, stones = state
        own_threats, opponent_threats = self.find_threats(mover), self.find_threats(mover ^ stones)
        while stones != self.board_mask:
            playable = self.find_playable_cells(stones)
            if playable & own_threats:
                return 1.0 - (count_bits(stones) & 1)
            safe = self.find_safe_cells(playable, opponent_threats)
            if safe == 0:
                return float(count_bits(stones) & 1)
            if has_rule:
                stone, threats = self.choose_rule_cell(Connect4State(mover, stones), safe, own_threats, rng)
            else:
                stone = _sample_cell(safe, rng)
                threats = self.find_threats(mover | stone)
            own_threats, opponent_threats = opponent_threats, threats
            mover, stones = mover ^ stones, stones | stone
        return 0.5

    def find_safe_cells(self, playable: int, opponent_threats: int) -> int:
        """Return the playable cells after which the opponent cannot win immediately."""
        forced = playable & opponent_threats
        candidates = select_branchless(
            forced != 0, select_branchless(forced & (forced - 1) != 0, 0, forced), playable
        )
        return candidates & ~(opponent_threats >> 1)

    def move_id(self, state: Connect4State, action: int) -> int:
        """Return the bit index of the cell that the stone lands in."""
        return find_lowest_bit(self.find_playable_cells(state.stones) & self.get_column_mask(action))

    def prior(self, state: Connect4State, action: int) -> float:
        """Prefer a stone that is central, creates threats and is not directly below an own threat."""
        stone = self.find_playable_cells(state.stones) & self.get_column_mask(action)
        before, after = self.find_threats(state.mover), self.find_threats(state.mover | stone)
        new_threat_count = count_bits(after & ~before & ~state.stones)
        return (2 + self.score_centrality(stone) + 3 * new_threat_count) * select_branchless(
            stone << 1 & before != 0, 0.25, 1.0
        )

    def evaluate(self, state: Connect4State) -> float:
        """Score central stones and threats, especially threats on the rows of their owner's parity."""
        first = state.mover if self.player(state) == 0 else state.mover ^ state.stones
        lead = self.score_stones(first, state.stones, self.odd_parity_mask)
        return squash_lead(
            (lead - self.score_stones(first ^ state.stones, state.stones, ~self.odd_parity_mask)) / 16
        )

    def score_stones(self, player_stones: int, stones: int, parity_mask: int) -> int:
        threats = self.find_threats(player_stones) & ~stones
        return (
            self.score_centrality(player_stones)
            + 4 * count_bits(threats)
            + 8 * count_bits(threats & parity_mask)
        )

    def score_centrality(self, player_stones: int) -> int:
        return (
            count_bits(player_stones & self.center_masks[0])
            + count_bits(player_stones & self.center_masks[1])
            + count_bits(player_stones & self.center_masks[2])
        )

    def observe(self, state: Connect4State, features: np.ndarray) -> None:
        """Write five planes, each by column and by row from the bottom.

        They are the mover's stones, the opponent's stones, the threats of each, and the playable cells.
        """
        mover, opponent, empty = state.mover, state.mover ^ state.stones, ~state.stones
        planes = (
            mover,
            opponent,
            self.find_threats(mover) & empty,
            self.find_threats(opponent) & empty,
            self.find_playable_cells(state.stones),
        )
        for plane, cells in enumerate(planes):
            packed = 0  # without the sentinel bits
            for column in range(self.width):
                packed |= (cells & self.get_column_mask(column)) >> column
            write_bits(packed, features, plane * self.max_length)

    def board(self, state: Connect4State) -> np.ndarray:
        first = state.mover if self.player(state) == 0 else state.mover ^ state.stones
        bit_indices = np.arange(self.height)[::-1, None] + np.arange(self.width) * (self.height + 1)
        return (state.stones >> bit_indices & 1) * (2 - (first >> bit_indices & 1))

    def show(self, state: Connect4State) -> str:
        return super().show(state) + "\n" + " ".join(map(self.action_name, range(self.width)))


def _sample_cell(cells: int, rng: Random) -> int:
    return select_nth_bit(cells, rng.integers(count_bits(cells)))


def _score_threats(threats: int, parity_mask: int) -> int:
    return count_bits(threats) + count_bits(threats & parity_mask)


def _find_fours(player_stones: int, step: int) -> int:
    pairs = player_stones & (player_stones >> step)
    return pairs & (pairs >> 2 * step)


def _find_line_gaps(player_stones: int, step: int) -> int:
    below, above = player_stones << step, player_stones >> step
    return (below & player_stones << 2 * step) & (player_stones << 3 * step | above) | (
        above & player_stones >> 2 * step
    ) & (player_stones >> 3 * step | below)
