"""Writes docs/reference.md from the classes and the experiment files: python scripts/reference.py"""

import re
from pathlib import Path

from framework.config.listing import build_listing

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEADER = """# Reference

Every name that a config can use, with its defaults. `scripts/reference.py` writes this page from the code, and
`regretlab list` prints a shorter form. `???` marks a parameter that you must set.
"""


def escape_markdown(text: str) -> str:
    """Escape Markdown outside code spans, so that the asterisks and underscores of a formula are kept."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<\[]|(?<!\w)_)", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def render_page() -> str:
    lines = [HEADER]
    for title, items in build_listing(full_descriptions=True).items():
        heading, _, usage = title.partition(" (")
        lines.append(f"## {heading}\n\nUse: `{usage.removesuffix(')')}`\n")
        lines += [
            f"- **`{name}`**: {escape_markdown(description)}"
            + (f"  \n  `{parameters}`" if parameters else "")
            for name, description, parameters in items
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
