"""The positions that agents are scored on: read from a file, enumerated, or sampled from a seed."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from framework.core.component_errors import wrap_component_errors
from framework.core.errors import ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.core.work_unit import Arrays
from framework.games.game import CHANCE, NO_ACTION, Game, State, list_actions
from framework.tables.reader import read_table

MAX_POSITIONS = 1_000_000
_MAX_BYTES = 200_000_000
_MAX_ENUMERATED_STATES = 200_000
_MAX_ATTEMPTS = 10_000
_POSITION_COLUMN_NAMES = {"position", "positions", "moves", "sequence"}
_MAX_HEADER_ROWS = 20


class PositionRecord(NamedTuple):
    position: str
    score: float | None
    line: int
    length: int


def read_positions(path: str, game: Game) -> list[PositionRecord]:
    """Read one position per line, with an optional score. Skip empty lines, `#` comments and a header."""
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise ConfigError("positions", f"{path} is larger than the limit of {_MAX_BYTES:,} bytes.")
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise ConfigError("positions", f"cannot read {file.absolute()}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError("positions", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    rows = [
        (line_number, cells) for line_number, line in enumerate(lines, 1) if (cells := _split_cells(line))
    ]
    header_indices = [
        index for index, (_, cells) in enumerate(rows[:_MAX_HEADER_ROWS]) if _find_position_column(cells)
    ]
    if header_indices and re.search(r"[,;|\t]", lines[rows[header_indices[-1]][0] - 1]):
        rows = _read_table_rows(path, _find_position_column(rows[header_indices[-1]][1]))
    elif header_indices:
        rows = rows[header_indices[-1] + 1 :]
    if not 0 < len(rows) <= MAX_POSITIONS:
        raise ConfigError(
            "positions", f"{path} has {len(rows):,} positions; it must have 1 to {MAX_POSITIONS:,}."
        )
    records = []
    for line_number, cells in rows:
        try:
            records.append(_parse_record(game, cells, line_number))
        except ConfigError as error:
            raise ConfigError("positions", f"{path}, line {line_number}: {error.message}") from None
    return records


def _split_cells(line: str) -> list[str]:
    """Keep an empty first cell, so that a score is never parsed as a position. #N/A is not a comment."""
    text = re.sub(r"#(?!N/A|[A-Z/0]+[!?]).*", "", line).replace("\N{MINUS SIGN}", "-")
    cells = re.findall(r"""[^\s,;|"']+""", text)
    return ["", *cells] if len(cells) == 1 and re.match(r"\s*[,;|]", text) else cells


def _find_position_column(cells: list[str]) -> str:
    """Return the name of the position column if `cells` is a header, or else an empty string."""
    matches = [cell for cell in cells if cell.casefold() in _POSITION_COLUMN_NAMES]
    return matches[0] if matches and not any(character.isdigit() for character in "".join(cells)) else ""


def _read_table_rows(path: str, column_name: str) -> list[tuple[int, list[str]]]:
    table = read_table(path, "positions", [column_name])
    rows = [
        (line, [text])
        for line, text in zip(table.lines.tolist(), table.text(column_name).tolist(), strict=True)
    ]
    if table.has_column("score") and len(scored_rows := np.flatnonzero(~table.find_missing_cells("score"))):
        for row, score in zip(
            scored_rows, table.select_subtable("score", scored_rows).numbers("score"), strict=True
        ):
            rows[row][1].append(f"{score:f}")
    return rows


def _parse_record(game: Game, cells: list[str], line: int) -> PositionRecord:
    if not cells[0] or len(cells) > 2 or not re.fullmatch(r"([-+]?\d+(\.\d*)?)?", "".join(cells[1:])):
        raise ConfigError(
            "", f"{' '.join(cells)!r} is not a position, with no spaces in it, and an optional score."
        )
    if re.fullmatch(r"\d\.\d+e\+?\d+", cells[0].lower()):
        raise ConfigError("", f"{cells[0]} has been rounded by a spreadsheet. Format that column as text.")
    is_start = cells[0].casefold() == "start"
    actions, state = game.read_position("" if is_start else cells[0])
    if not (actions or is_start):
        raise ConfigError("", f"{cells[0]!r} has no move. For the initial position write: start")
    if game.finished(state):
        raise ConfigError("", f"the game is over in {cells[0]!r}, so there is no move to choose.")
    if game.player(state) == CHANCE:
        raise ConfigError("", f"chance moves next in {cells[0]!r}; add its move.")
    return PositionRecord(
        game.write_position(actions), float(cells[1]) if cells[1:] else None, line, len(actions)
    )


def enumerate_positions(game: Game) -> list[PositionRecord]:
    """Return each reachable state with a player to move, as a shortest action sequence."""
    records: list[PositionRecord] = []
    queue: list[tuple[list[int], State]] = [([], game.start())]
    seen = {game.key(game.start())}
    for actions, state in queue:  # a breadth-first queue, which grows during the loop
        is_chance = game.player(state) == CHANCE
        if not is_chance:
            records.append(PositionRecord(game.write_position(actions), None, len(records) + 1, len(actions)))
        for action in game.list_legal_actions(state):
            if is_chance and not game.probability(state, action) > 0:
                continue
            next_state = game.play(state, action)
            if not game.finished(next_state) and game.key(next_state) not in seen:
                seen.add(game.key(next_state))
                queue.append(([*actions, action], next_state))
        if len(queue) > _MAX_ENUMERATED_STATES:
            raise ConfigError(
                "positions",
                f"all supports up to {_MAX_ENUMERATED_STATES:,} positions, and this game has more.",
            )
    return records


def is_family(game: Game) -> bool:
    """Return whether each run has its own instance of `game`."""
    return game.instance(0) is not game


def get_game_instance(game: Game, seed: int, run: int) -> Game:
    return game.instance(derive_stream_key(seed, run, StreamKind.INSTANCE, 0))


def draw_positions(game: Game, min_moves: int, max_moves: int, seed: int, runs: range) -> Arrays:
    """Sample a position for each run. `actions` has one row per run, padded with `NO_ACTION`."""
    actions = np.full((len(runs), min(max_moves, game.max_length)), NO_ACTION, np.int64)
    for row, run in zip(actions, runs, strict=True):
        instance = get_game_instance(game, seed, run)
        with wrap_component_errors(f"drawing the position of run {run}", game):
            length = _draw_position(
                instance,
                instance.start(),
                min_moves,
                row,
                instance.allocate_action_buffer(),
                Random.from_key(seed, run, StreamKind.INSTANCE, 1),
            )
        if length < 0:
            message = (
                f"in {_MAX_ATTEMPTS:,} random games, no position of {min_moves} to {max_moves} moves "
                "had a player to move."
            )
            raise ConfigError("min_moves", message)
        row[length:] = NO_ACTION
    return {"actions": actions}


@Kernel
def _draw_position(
    game: Game, start: State, min_moves: int, actions: np.ndarray, moves: np.ndarray, rng: Random
) -> int:
    """Write a random number of `tactical_action` moves to `actions`. Return that number, or -1 on failure.

    A position is rejected unless the player to move has several actions and no immediate win.
    """
    for attempt in range(_MAX_ATTEMPTS):
        state, length, target_length = start, 0, min_moves + rng.integers(len(actions) - min_moves + 1)
        while length < target_length and not game.finished(state):
            if game.stochastic and game.player(state) == CHANCE:
                actions[length], state = game.sample_chance(state, moves, rng)
            else:
                actions[length] = game.tactical_action(state, moves, rng)
                state = game.play(state, to_scalar64(actions[length]))
            length += 1
        if game.finished(state) or game.player(state) == CHANCE:
            continue
        is_quiet = list_actions(game, state, moves) > 1 and game.winning_action(state) == NO_ACTION
        if (
            is_quiet or len(actions) == 0 or attempt > _MAX_ATTEMPTS // 2
        ):  # a tiny game may have no such position
            return length
    return -1
