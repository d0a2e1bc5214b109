"""Figures of solved MDPs, learners, planners and hedges."""

import dataclasses
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from framework.core.dotted_keys import flatten_config
from framework.mdp.environment import TERMINAL_SYMBOL
from framework.reporting.figures.curves import add_legend, describe_band, draw_curves
from framework.reporting.figures.style import GREY, PALETTE, create_figure, draw_intervals, get_line_styles

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from framework.results.result import Result

_MAX_SYMBOLS_PER_SIDE = 45
_MAX_BARS = 40
_TERMINAL_COLOUR = "#BBBBBB"


def _describe_objective(result: Result) -> str:
    return f"Objective: {result.facts['objective']}, at discount {result.facts['discount']:g}."


def plot_error_by_sweep(result: Result) -> Figure:
    note = f"{_describe_objective(result)} A sweep backs up every action once; linear solves are not counted."
    figure, [[axes]] = create_figure(note=note)
    curves, style, discount = result.curves, get_line_styles(result.agents), result.facts["discount"]
    assert curves is not None
    floor = max(result.facts["optimal_value_bound"], 1e-30)
    for label, curve in curves.groupby("agent", sort=False):
        errors = np.maximum(curve["mean"], floor)
        axes.plot(curve["step"], errors, label=label, marker=".", markersize=3, **style[str(label)])
    if 0 < discount < 1:
        sweeps = np.linspace(0, curves["step"].max(), 100)
        rate = np.maximum(result.facts["largest_value"] * discount**sweeps, floor)
        axes.plot(sweeps, rate, ":", color=GREY, label="value iteration's bound,\nmax |V*| discount^sweeps")
    axes.axhline(floor, color=GREY, linewidth=0.6, label="the oracle's error bound")
    axes.set(title=result.report.title, xlabel="Sweeps", ylabel="Maximum error of a value", yscale="log")
    add_legend(axes)
    return figure


def plot_value_and_policy(result: Result) -> Figure:
    cells = result.tables["map"]
    shape = cells["row"].max() + 1, cells["column"].max() + 1
    (rows, columns), has_symbols = shape, max(shape) <= _MAX_SYMBOLS_PER_SIDE
    step_note = " At the first step." if result.facts["time_limit"] else ""
    is_terminal = cells["mark"] == TERMINAL_SYMBOL
    terminal_cells, nonterminal_cells = cells[is_terminal], cells[~is_terminal]
    terminal_note = " Grey cells end the episode." * bool(len(terminal_cells))
    height = 1.3 + min(2.6 * rows / columns, 4.5)
    figure, [[left, right]] = create_figure(
        height, columns=2, note=f"{_describe_objective(result)}{step_note}{terminal_note}"
    )

    def draw_cells(axes: Axes, subset: DataFrame, values: ArrayLike, **options: Any) -> AxesImage:
        grid = np.full(shape, np.nan)
        grid[subset["row"], subset["column"]] = values
        return axes.imshow(grid, interpolation="nearest", **options)

    for axes, title in ((left, "Optimal value"), (right, "An optimal action")):
        draw_cells(axes, terminal_cells, 0.0, cmap=ListedColormap([_TERMINAL_COLOUR]))
        axes.set(title=title, xticks=[], yticks=[], frame_on=False)
    figure.colorbar(draw_cells(left, nonterminal_cells, nonterminal_cells["value"]), ax=left, shrink=0.8)
    symbols, colours = _assign_symbol_colours(set(nonterminal_cells["mark"]))
    options = {"cmap": colours, "vmin": -0.5, "vmax": len(symbols) - 0.5, "alpha": 0.45 if has_symbols else 1}
    image = draw_cells(right, nonterminal_cells, nonterminal_cells["mark"].map(symbols.index), **options)
    if has_symbols:
        size = min(14, 150 / columns, 260 / rows) / max(1, 0.6 * max(map(len, symbols)))
        for row, column, symbol in zip(
            nonterminal_cells["row"], nonterminal_cells["column"], nonterminal_cells["mark"], strict=True
        ):
            right.text(column, row, symbol, ha="center", va="center", fontsize=size, in_layout=False)
    else:
        figure.colorbar(image, ax=right, shrink=0.8).set_ticks(range(len(symbols)), labels=symbols)
    figure.suptitle(f"{result.report.title}\n{result.facts['map_caption']}".strip(), fontsize=9.5)
    return figure


def _assign_symbol_colours(symbols: set[str]) -> tuple[list[str], Colormap]:
    """Order numeric symbols along a sequential colormap, and give other symbols distinct colours."""
    try:
        return sorted(symbols, key=float), colormaps["cividis"].resampled(len(symbols))
    except ValueError:
        distinct_colours = itertools.cycle(colour for colour in PALETTE if colour != "#000000")
        return sorted(symbols), ListedColormap([next(distinct_colours) for _ in symbols])


def plot_values_by_state(result: Result) -> Figure:
    table = result.tables["solution"]
    if len(table) > _MAX_BARS:
        figure, [[axes]] = create_figure(note=_describe_objective(result))
        axes.hist(table["value"], bins=40, color=PALETTE[0])
        axes.set(title=result.report.title, xlabel="Optimal value", ylabel="States")
        return figure
    figure, [[axes]] = create_figure(1.2 + 0.22 * len(table), note=_describe_objective(result))
    axes.barh(table["state"] + ": " + table["action"], table["value"], color=PALETTE[0])
    axes.invert_yaxis()
    axes.set(title=result.report.title, xlabel="Optimal value", ylabel="State: action")
    return figure


def plot_learning_curve(result: Result, metric: str, label: str) -> Figure:
    assert result.curves is not None
    metric_curves = result.curves[result.curves["metric"] == metric]
    steps = result.curves["step"].drop_duplicates().sort_values()
    grid = metric_curves[["agent", "metric"]].drop_duplicates().merge(steps, "cross")
    gap_note = " A gap: some run had no finite value." * (len(metric_curves) < len(grid))
    note = f"{describe_band(result, metric)}\n{_describe_objective(result)}{gap_note}"
    if metric == "episode_return":
        note += " A point is for episodes that start after the previous point."
    last = metric_curves[metric_curves["step"] == steps.max()]
    if metric == "policy_value" and len(last):  # the range of early values can hide the final differences
        heights = 2.8, 0.4 + 0.2 * len(last)
        figure, [[axes], [detail_axes]] = create_figure(1 + sum(heights), 2, note=note, height_ratios=heights)
        _draw_agent_intervals(detail_axes, result, last["agent"], last[["mean", "low", "high"]])
        detail_axes.axvline(result.facts["optimal_value"], color=GREY, linestyle=":")
        detail_axes.set(xlabel="The same at the last step")
    else:
        figure, [[axes]] = create_figure(note=note)
    draw_curves(axes, dataclasses.replace(result, curves=grid.merge(metric_curves, "left")), metric)
    if metric == "policy_value":
        axes.axhline(result.facts["optimal_value"], color=GREY, linestyle=":", label="the optimum")
    axes.set(title=result.report.title, xlabel="Steps", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if metric in ("regret", "error"):
        _show_zero(axes)
    add_legend(axes)
    return figure


def _draw_agent_intervals(axes: Axes, result: Result, labels: Series, estimates: DataFrame) -> None:
    style = get_line_styles(result.agents)
    draw_intervals(axes, list(labels), estimates, [style[label]["color"] for label in labels])
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _show_zero(axes: Axes) -> None:
    """Start the axis just below 0, so that the frame does not hide a curve at 0."""
    axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])


def _describe_oracle_leaves(result: Result) -> str:
    """Return a note if any planner used the oracle, since a figure may be read without its report."""
    uses_oracle = "noisy_oracle" in flatten_config(result.config["agents"]).values()
    return " Leaf values come from the oracle, with noise." * uses_oracle


def plot_regret_by_calls(result: Result) -> Figure:
    note = f"{describe_band(result, 'decision_regret')}\n{_describe_objective(result)}{_describe_oracle_leaves(result)}"
    figure, [[axes]] = create_figure(note=note)
    draw_curves(axes, result, "decision_regret")
    for line in axes.lines:
        line.set(marker="o", markersize=3)
    axes.axhline(result.facts["threshold"], color=GREY, linestyle=":", label="threshold")
    axes.set(xlabel="Simulator calls for a decision", ylabel="Decision regret", xscale="log")
    axes.set_title(result.report.title)
    _show_zero(axes)
    axes.margins(x=0.03)
    add_legend(axes)
    return figure


def plot_calls_by_size(result: Result) -> Figure:
    note = "A dot: the first budget to pass, of a doubling series. A triangle: the last one tried, which did not."
    figure, [[axes]] = create_figure(
        note=f"{note}\n{_describe_objective(result)}{_describe_oracle_leaves(result)}"
    )
    budgets, threshold = result.tables["budgets"], result.facts["threshold"]
    for index, (label, style) in enumerate(get_line_styles(result.agents).items()):
        last = budgets[budgets["agent"] == label].groupby("size").last()
        calls, is_passing = last["simulator_calls"], last["decision_regret"] < threshold
        axes.plot(calls.where(is_passing), marker="o", markersize=4, label=label, **style)
        axes.plot(
            calls[~is_passing], "^", color=style["color"], fillstyle="none", markersize=5 + 3 * (index % 4)
        )
    axes.set(
        xlabel="Size of the environment",
        ylabel=f"Calls for a decision regret under {threshold:g}",
        yscale="log",
    )
    axes.set_xticks(budgets["size"].unique())
    add_legend(axes)
    return figure


def plot_profit_and_loss(result: Result) -> Figure:
    note = f"All agents share the price paths. The option costs {result.facts['price']:.5f}."
    first, *others = result.agents
    note += " Bars: simultaneous 95% confidence intervals, paired by path." * bool(others)
    heights = [2.2, *[0.4 + 0.2 * len(others)] * bool(others)]
    figure, [[density], *paired] = create_figure(
        1.2 + sum(heights), len(heights), note=note, height_ratios=heights
    )
    bins = np.histogram_bin_edges(result.runs["profit"], 30)
    for label, style in get_line_styles(result.agents).items():
        profit = result.runs.loc[result.runs["agent"] == label, "profit"]
        density.plot((bins[:-1] + bins[1:]) / 2, np.histogram(profit, bins)[0], label=label, **style)
    density.set(title=result.report.title, xlabel="Final profit and loss", ylabel="Paths")
    add_legend(density)
    for [axes] in paired:
        rows = result.tables["differences"].query("agent == @first")
        _draw_agent_intervals(
            axes, result, rows["versus"], rows[["difference", "difference_low", "difference_high"]]
        )
        axes.axvline(0, color=GREY, linestyle=":")
        axes.set(xlabel=f"Return lost against {first}")
        axes.xaxis.set_major_formatter("{x:.2g}")
    return figure
