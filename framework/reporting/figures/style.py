"""The style of all figures: sizes for a paper, and a stable, colour-blind-safe colour for each agent."""

import io
import itertools
import textwrap
from collections.abc import Iterable, Sized
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from numpy.typing import ArrayLike

type LineStyle = dict[str, Any]
"""Keyword arguments of `Axes.plot`."""

# Okabe and Ito's palette, its pale yellow replaced, then three of Paul Tol's muted colours.
# Each colour lists the agents that it is assigned to. Agents that are often compared have different colours.
_AGENTS_BY_COLOUR = {
    "#0072B2": "ucb1 logistic_ucb gp_ucb mcts parallel q_learning td_prediction look_ahead path_dithering",
    "#D55E00": "thompson thompson_normal thompson_lognormal path_thompson gp_thompson uct single sarsa",
    "#009E73": "kl_ucb exp3 moss gittins discounted_ucb linucb logistic_thompson tabular guided equal_total "
    "alphabeta posterior_sampling sparse_sampling bandit_per_state",
    "#CC79A7": "epsilon_greedy explore_then_commit tsallis_inf sliding_window_ucb ucb_tuned linear_thompson "
    "neural_linear flat_monte_carlo monte_carlo monte_carlo_prediction",
    "#E69F00": "greedy greedy_beta path_greedy linear_epsilon inverse_gap minimax optimistic_model delta_hedge",
    "#56B4E9": "ucb linear_greedy puct expected_sarsa",
    "#000000": "uniform random random_policy bayes_optimal optimal solver",
    "#999933": "sequential_halving",
    "#332288": "bayes_ucb proof_number",
    "#882255": "",
}
PALETTE = tuple(_AGENTS_BY_COLOUR)
_PALETTE_INDICES = {
    label: index for index, labels in enumerate(_AGENTS_BY_COLOUR.values()) for label in labels.split()
}
DASHES = ("-", "--", "-.", ":")
GREY = "#666666"
HATCHES = dict(zip(DASHES, ("", "////", "....", "xxxx"), strict=True))
FIGURE_WIDTH = 6.5
_FALLBACK_INDICES = (9, 5, 8, 7, 4, 3, 2, 1, 0, 6)
"""Palette indices for agents without an assigned colour, from the least used colour to the most used."""
_LABEL_WIDTH, _NOTE_WIDTH = 26, 122
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # labels are user input
    "axes.formatter.use_mathtext": False,
}


def use_paper_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_RC_PARAMS)


def get_line_styles(labels: Iterable[str]) -> dict[str, LineStyle]:
    """Return a distinct line style for each label.

    An agent gets its assigned colour unless an earlier label has it, and otherwise an unused colour. Once the
    palette is exhausted, colours repeat with dashed lines.
    """
    labels = list(labels)
    labels_by_index = {
        _PALETTE_INDICES[label]: label for label in reversed(labels) if label in _PALETTE_INDICES
    }
    indices_by_label = {label: index for index, label in labels_by_index.items()}
    unused_indices = (
        index
        for index in itertools.chain(_FALLBACK_INDICES, itertools.count(len(PALETTE)))
        if index not in labels_by_index
    )
    indices_by_label |= {
        label: next(unused_indices)
        for label in sorted(labels, key=_PALETTE_INDICES.__contains__)
        if label not in indices_by_label
    }
    ordered_indices = {label: indices_by_label[label] for label in labels}
    return {
        label: {
            "color": PALETTE[index % len(PALETTE)],
            "linestyle": DASHES[index // len(PALETTE) % len(DASHES)],
        }
        for label, index in ordered_indices.items()
    }


def create_figure(
    height: float = 3.4, rows: int = 1, columns: int = 1, note: str = "", **options: Any
) -> tuple[Figure, np.ndarray]:
    """Return a figure and its (rows, columns) array of axes. `note` is a caption below the axes."""
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained")
    if note:
        figure.supxlabel(wrap_text(note.strip(), _NOTE_WIDTH), fontsize=7.5, color=GREY)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def draw_intervals(axes: Axes, labels: list[str], estimates: ArrayLike, colours: list[str]) -> None:
    """Draw a point with an error bar for each (mean, low, high) row of `estimates`, from top to bottom."""
    values = np.array(estimates, float)
    positions = np.arange(len(labels))
    axes.hlines(positions, values[:, 1], values[:, 2], colors=colours, linewidth=2)
    axes.scatter(values[:, 0], positions, c=colours, s=28, zorder=3)
    label_rows(axes, labels)


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Label the y axis from top to bottom, and enlarge the figure if the labels wrap."""
    names = list(map(wrap_text, labels))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    if line_break_count := max(name.count("\n") for name in names):
        figure = axes.figure
        assert isinstance(figure, Figure)
        figure.set_figheight(max(figure.get_figheight(), 1.5 + len(names) * (0.22 + 0.15 * line_break_count)))


def wrap_text(text: str, width: int = _LABEL_WIDTH) -> str:
    """Wrap `text` to `width` characters. A long name breaks after an underscore."""
    wrapper = textwrap.TextWrapper(width, expand_tabs=False, replace_whitespace=False)
    lines = (
        line if len(line) <= width else wrapper.fill(line.replace("_", "_\t")) for line in text.split("\n")
    )
    return "\n".join(lines).replace("\t", "")


def describe_omitted(items: Sized, max_count: int, noun: str) -> str:
    """Return a caption sentence if only the first `max_count` of `items` are drawn, and otherwise ""."""
    return f" The first {max_count} of {len(items):,} {noun}." * (len(items) > max_count)


def warm_up() -> None:
    """Load the fonts and the PNG and PDF back ends before their first use."""
    for extension in ("png", "pdf"):
        figure = Figure(figsize=(1, 1))
        figure.text(0, 0, "0")
        figure.savefig(io.BytesIO(), format=extension)


def _use_plain_log_ticks(figure: Figure) -> None:
    """Replace the mathtext ticks of logarithmic axes, which `text.parse_math=False` would show as source."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:,g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())


def save_figure(figure: Figure, stem: Path) -> None:
    _use_plain_log_ticks(figure)
    for legend in filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)]):
        for text in legend.get_texts():
            text.set_text(wrap_text(text.get_text()))
    figure.savefig(f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 2})
    figure.set_layout_engine("none")  # the PDF reuses the layout of the PNG
    figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
