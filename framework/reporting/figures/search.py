"""Figures of the search of one position."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from framework.reporting.figures.curves import add_legend
from framework.reporting.figures.style import GREY, create_figure, describe_omitted, get_line_styles

if TYPE_CHECKING:
    from pandas import DataFrame

    from framework.results.result import Result

_MAX_AGENTS = 4
_MAX_TREES = 64
_BRANCH_LIMITS = (7, 2, 1)
"""The number of most visited moves that are drawn at each depth."""
_PIECE_COLOURS = np.array(["#FFFFFF", "#222222", "#BBBBBB"])


def _select_agents(table: DataFrame) -> tuple[list[str], str]:
    """Return up to `_MAX_AGENTS` labels, and a sentence for the note if there are more."""
    labels = list(table["agent"].unique())
    return labels[:_MAX_AGENTS], describe_omitted(labels, _MAX_AGENTS, "agents")


def plot_root_visits(result: Result) -> Figure:
    """Plot each move's fraction of the root visits, above its column if the game is played by columns."""
    pooled, trees, line_styles = (
        result.tables["root_moves"],
        result.tables["tree_moves"],
        get_line_styles(result.agents),
    )
    labels, omitted_note = _select_agents(pooled)
    board = result.facts.get("board")
    has_board = result.facts["played_by_columns"]
    distinct_moves = pooled.drop_duplicates("move").sort_values("move")
    note = "Bars: all trees pooled, with the move's value for the player to move. Dots: single trees"
    note += f", the first {_MAX_TREES}." if trees["tree"].max() >= _MAX_TREES else "."
    figure, grid = create_figure(
        3.9 if has_board else 2.8, 1 + has_board, len(labels), note + omitted_note, sharex=True, sharey="row"
    )
    for column, label in enumerate(labels):
        axes, moves = grid[0, column], pooled[pooled["agent"] == label]
        tree_moves = trees[(trees["agent"] == label) & (trees["tree"] < _MAX_TREES)]
        if not has_board:  # space the moves evenly, whatever their action numbers
            moves, tree_moves = (
                rows.assign(move=np.searchsorted(distinct_moves["move"], rows["move"]))
                for rows in (moves, tree_moves)
            )
        tree_count = result.config["agents"][label]["trees"]
        fractions = tree_moves["visits"] / tree_moves.groupby("tree")["visits"].transform("sum")
        axes.bar(
            moves["move"],
            moves["visits"] / moves["visits"].sum(),
            color=line_styles[label]["color"],
            alpha=0.8,
        )
        if tree_count > 1:
            offsets = (tree_moves["tree"] / tree_moves["tree"].max() - 0.5) * 0.5
            axes.scatter(tree_moves["move"] + offsets, fractions, s=6, color="black", linewidths=0, zorder=3)
        max_fractions = fractions.groupby(tree_moves["move"]).max()
        for move in moves.itertuples() if len(moves) <= 12 else ():
            text = move.proof or f"{move.value:.2f}"
            axes.annotate(
                text,
                (move.move, max_fractions.get(move.move, 0)),
                (0, 2),
                textcoords="offset points",
                ha="center",
                size=6.5,
                rotation=90 * (len(moves) * len(labels) > 24),
            )
        axes.set_title(f"{label}: {tree_count} tree{'s' * (tree_count > 1)}")
        axes.margins(y=0.2)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        if has_board:
            _draw_board(grid[1, column], np.array(board))
        else:
            shown = slice(None, None, 1 + len(distinct_moves) * len(labels) // 60)
            names = distinct_moves.get("move_name", distinct_moves["move"]).astype(str)
            axes.set_xticks(
                range(len(distinct_moves))[shown],
                names[shown],
                rotation=90 * (names.str.len().sum() * len(labels) > 60),
            )
            axes.set_xlabel("Move")
    grid[0, 0].set_ylabel("Fraction of root visits")
    if has_board:
        grid[1, 0].set_ylabel(f"{('Black', 'Grey')[result.facts['player_to_move']]} to move")
    return figure


def _draw_board(axes: Axes, board: np.ndarray) -> None:
    rows, columns = np.indices(board.shape)
    size = (95 / len(board)) ** 2 * 0.45
    axes.scatter(
        columns.ravel() + 1,
        -rows.ravel(),
        s=size,
        c=_PIECE_COLOURS[board.ravel()],
        edgecolors=GREY,
        linewidths=0.5,
    )
    axes.set(yticks=[], ylim=(0.4 - len(board), 0.6), xlim=(0.4, board.shape[1] + 0.6))
    axes.set(xticks=range(1, board.shape[1] + 1), xlabel="Column")
    axes.spines["left"].set_visible(False)


def plot_tree_top(result: Result) -> Figure:
    """Plot the most visited paths of the pooled trees, with line widths proportional to their visits."""
    top, line_styles = result.tables["tree_top"], get_line_styles(result.agents)
    labels, omitted_note = _select_agents(top)
    note = "Most visited moves, all trees pooled. Width: fraction of visits. Label: move, and its value for the mover."
    figure, [panels] = create_figure(4.2, columns=len(labels), note=note + omitted_note)
    for axes, label in zip(panels, labels, strict=True):
        children: dict[str, list[Any]] = {}
        for node in top[top["agent"] == label].itertuples():  # most visited first
            children.setdefault(node.line.rpartition(" ")[0], []).append(node)
        _draw_branches(axes, children, line_styles[label]["color"])
        axes.set(
            title=label,
            xlim=(-0.05, len(_BRANCH_LIMITS) + 0.45),
            xticks=range(len(_BRANCH_LIMITS) + 1),
            xlabel="Depth",
            yticks=[],
        )
        axes.spines["left"].set_visible(False)
        axes.invert_yaxis()
    return figure


def _draw_branches(axes: Axes, children: dict[str, list[Any]], colour: str) -> None:
    total, leaf_count = sum(node.visits for node in children[""]), 0
    segments, widths = [], []

    def lay_out_subtree(line: str, depth: int) -> float:
        nonlocal leaf_count
        shown = children.get(line, [])[: _BRANCH_LIMITS[depth]] if depth < len(_BRANCH_LIMITS) else []
        if not shown:
            leaf_count += 1
            return leaf_count
        heights = [lay_out_subtree(node.line, depth + 1) for node in shown]
        middle = float(np.mean(heights))
        for node, height in zip(shown, heights, strict=True):
            segments.append([(depth, middle), (depth + 1, height)])
            widths.append(0.3 + 7 * node.visits / total)
            text = f"{node.line.rpartition(' ')[2]}: {node.proof or f'{node.value:.2f}'}"
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            axes.text(depth + 1, height, text, size=6.5, ha="center", va="center", bbox=box, in_layout=False)
        return middle

    lay_out_subtree("", 0)
    axes.add_collection(LineCollection(segments, linewidths=widths, colors=colour, capstyle="round"))
    axes.set_ylim(0.4, leaf_count + 0.6)


def plot_depth_histogram(result: Result) -> Figure:
    figure, [[axes]] = create_figure(
        2.8, note="The depth at which each simulation left the tree, all trees pooled."
    )
    for label, line_style in get_line_styles(result.agents).items():
        counts = np.array(result.agents[label]["depth_histogram"])
        axes.stairs(
            counts / counts.sum(), np.arange(len(counts) + 1) - 0.5, label=label, linewidth=1.5, **line_style
        )
    axes.set(xlabel="Depth (moves)", ylabel="Fraction of simulations")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes)
    return figure
