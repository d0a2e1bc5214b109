"""Parsing positions files, and enumerating positions."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.game_fixtures import KNOWN_SCORES, POSITIONS_TEXT
from support.small_games import ScriptedTree

from framework.core.errors import ConfigError
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE
from framework.games.positions import enumerate_positions, read_positions


@pytest.mark.parametrize(
    "text",
    [
        POSITIONS_TEXT,
        "\ufeff" + POSITIONS_TEXT.replace("\n", "\r\n").rstrip(),
        POSITIONS_TEXT.replace("\n", "\r"),
        "My positions\n\nPosition;Score\n" + POSITIONS_TEXT.replace(" ", ";").replace("\n", "\n;\n"),
        '# from a book\n"3344",+18,\n  33445\t\N{MINUS SIGN}18  # lost\n112233   18.0\n',
        "score,note,position\n"
        + "".join(f'{score},"a, b",{position}\n' for position, score in KNOWN_SCORES.items()),
    ],
    ids=["clean", "windows", "mac", "spreadsheet", "typed", "columns"],
)
def test_positions_file_formats_parse_identically(text):
    Path("positions.txt").write_bytes(text.encode())
    assert {row.position: row.score for row in read_positions("positions.txt", Connect4())} == KNOWN_SCORES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("448", "move 3 of '448', 8, is not legal"),
        ("1111111", "move 7"),
        ("1212121", "the game is over"),
        ("4 4 5 3", "no spaces"),
        ("#N/A 3", "not legal"),
        (",14", "not a position"),
        ("44 win", "an optional score"),
        ("2.25258E+36 -1", "rounded by a spreadsheet"),
    ],
)
def test_invalid_line_is_reported_by_number(run, line, message):
    Path("positions.txt").write_text(f"44\n\n{line}\n")
    with pytest.raises(ConfigError, match=f"^positions: positions.txt, line 3: .*{message}"):
        run("connect4_solve", "positions=positions.txt")


@given(st.tuples(*[st.sampled_from([0, 0.5, 2])] * 3).filter(any))
def test_enumeration_skips_zero_probability_outcomes(weights):
    choice = (0, (1, 0, 1), 0.5)
    game = ScriptedTree(tree=(CHANCE, choice, choice, choice), weights=weights)
    expected = {f"{index + 1}{suffix}" for index in np.flatnonzero(weights) for suffix in ("", "1")}
    assert {row.position for row in enumerate_positions(game)} == expected
