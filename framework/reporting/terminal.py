"""Prints results, comparisons and listings to a terminal or a notebook."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from framework.reporting.tables import format_cells, format_heading

if TYPE_CHECKING:
    from pandas import DataFrame

    from framework.results.comparison import Comparison
    from framework.results.result import Result


_MAX_ROWS = 60
_UNLIMITED_WIDTH = 10_000


def get_console(stderr: bool = False) -> Console:
    """Return a console that does not interpret markup, since labels are user input."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_table(table: DataFrame, caption: str = "", keys: Collection[str] = ()) -> None:
    """Print `table`. One that exceeds the terminal width is split by columns, so no number is truncated."""
    console, (headings, rows, is_numeric) = get_console(), format_cells(table, keys)
    widths = [
        max(map(len, [*heading.split(), *column])) + 2
        for heading, *column in zip(headings, *rows, strict=True)
    ]
    column_groups: list[list[int]] = [[0]]
    for column_index in range(1, len(headings)):
        if (
            console.is_terminal
            and len(column_groups[-1]) > 1
            and sum(widths[index] for index in [*column_groups[-1], column_index]) > console.width
        ):
            column_groups.append([0])
        column_groups[-1].append(column_index)
    console.print(f"\n{caption}" if caption else "", style="bold")
    console.width = _UNLIMITED_WIDTH
    for column_group in column_groups:
        rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column_index in column_group:
            rich_table.add_column(
                headings[column_index],
                justify="right" if is_numeric[column_index] else "left",
                width=widths[column_index] - 2,
            )
        for row in rows:
            rich_table.add_row(*(row[column_index] for column_index in column_group))
        console.print(rich_table, soft_wrap=False)


def show_result(result: Result) -> None:
    console, report = get_console(), result.report
    if report.preface:
        console.print(f"\n{report.preface}")
    show_table(result.table, report.title)
    for name, caption in report.tables.items():
        _show_truncated_table(result.tables[name], caption, f"tables/{name}.csv")
    console.print("\n".join(["", *report.notes]))
    _show_figures(result.folder)


def show_comparison(comparison: Comparison) -> None:
    better = "lower" if comparison.direction == "min" else "higher"
    caption = f"{format_heading(comparison.metric)} with 95% confidence intervals; {better} is better"
    _show_truncated_table(comparison.metric_table, caption, "comparison.csv", comparison.keys)
    if comparison.tuned is not None:
        show_table(
            comparison.tuned.drop(columns="source"),
            "Tuned performance: each best setting, run again on fresh seeds",
            comparison.keys,
        )
    _show_figures(comparison.folder)


def _show_truncated_table(table: DataFrame, caption: str, file_name: str, keys: Collection[str] = ()) -> None:
    show_table(table[:_MAX_ROWS], caption, keys)
    if len(table) > _MAX_ROWS:
        get_console().print(f"... and {len(table) - _MAX_ROWS:,} more rows in {file_name}")


def _show_figures(directory: Path | None) -> None:
    """Display the PNG figures of `directory` if the console is a notebook."""
    if directory and get_console().is_jupyter:
        from IPython.display import Image, display

        for file in sorted(directory.glob("figures/*.png")):
            display(Image(filename=file, retina=True))


def show_listing(sections: Mapping[str, Sequence[tuple[str, str, str]]]) -> None:
    """Print a (name, description, parameters) row for each item, under the caption of its section."""
    console = get_console()
    for caption, items in sections.items():
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True, min_width=20)
        grid.add_column(overflow="fold")
        for name, description, parameters in items:
            grid.add_row(name, Text.assemble(description, (f"\n{parameters}" if parameters else "", "dim")))
        console.print(f"\n{caption}", style="bold underline")
        console.print(grid, soft_wrap=False)
