"""Parsing of grid maps from files."""

from pathlib import Path

import pytest

from framework.core.errors import ConfigError
from framework.mdp.grid import GridWorld


@pytest.mark.parametrize(
    "text",
    [
        "...G\n.#.H\nS...",
        "\ufeff\r\n  ...g \r\n  .#.h\r\n\r\n  s...\r\n",
        ". . . G\n. # . H\nS . . .\n",
        '.;.;.;G\n.;"#";.;H\nS;F;F;F\n;;;',
    ],
)
def test_map_file_formats_are_parsed(text):
    Path("map.txt").write_bytes(text.encode())
    assert GridWorld(path="map.txt").cells.tolist() == GridWorld().cells.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S..\n\n.G", "line 3: the row has 2 cells, and the first has 3"),
        ("S..\n.xG", "line 2: 'X' is not a cell symbol"),
        ("####\n#S G#", "line 2: '#S G#' has gaps"),
        ("S,,G\n.,,.", "line 1: 'S,,G' has gaps"),
        ("S  G\n#  #", "line 1: 'S  G' has gaps"),
        ("..G", "no start"),
    ],
)
def test_invalid_map_error_names_line(run, text, message):
    Path("map.txt").write_text(text)
    with pytest.raises(ConfigError, match=f"^env.path: .*{message}"):
        run("mdp_solve", "env.path=map.txt")
