"""Figures of agents and solvers against exact values."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from framework.reporting.figures.curves import add_legend, draw_curve, draw_level
from framework.reporting.figures.style import create_figure, get_line_styles

if TYPE_CHECKING:
    from pandas import DataFrame

    from framework.results.result import Result

_METRIC_LABELS = {"blunder_rate": "Blunders, where one is possible", "decision_regret": "Decision regret"}


def plot_by_budget(result: Result, metric: str) -> Figure:
    """Plot `metric` against the number of leaves actually evaluated, and against the number of trees."""
    assert result.curves is not None
    leaves, trees = (
        result.curves[result.curves["metric"] == f"{metric}_by_{axis_name}"]
        for axis_name in ("leaves", "trees")
    )
    note = f"{int(leaves['n'].max()):,} positions. Bands and bars: pointwise 95% confidence intervals."
    if len(trees):
        note += f" Right: each tree has about 1/{int(trees['step'].max())} of the agent's budget."
    figure, [panels] = create_figure(columns=1 + bool(len(trees)), note=note, sharey=True)
    for axes, rows, xlabel in zip(
        panels, (leaves, trees), ("Leaves evaluated per move", "Trees"), strict=False
    ):
        for label, curve in rows.groupby("agent", sort=False):
            _draw_agent(axes, curve, str(label), get_line_styles(result.agents)[str(label)])
        _set_log_scale(axes.xaxis, axes.set_xscale, 2 if rows is trees else 10)
        axes.set_xlabel(xlabel)
    panels[0].set(ylabel=_METRIC_LABELS[metric], ylim=(0, None))
    if metric == "blunder_rate":
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=min(len(result.agents), 5)
    )
    return figure


def _draw_agent(axes: Axes, curve: DataFrame, label: str, line_style: dict[str, Any]) -> None:
    if curve["step"].any():
        draw_curve(axes, curve, label=label, marker="o", markersize=3, clip_on=False, **line_style)
    else:  # an agent that evaluates nothing
        draw_level(axes, *curve[["mean", "low", "high"]].to_numpy(float)[0], label=label, **line_style)


def _set_log_scale(axis: Axis, set_scale: Callable[..., None], base: int) -> None:
    set_scale("log", base=base)
    formatter = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    low, high = axis.get_view_interval()
    axis.set_major_formatter(formatter)
    axis.set_minor_formatter(formatter if base == 10 and high < 20 * low else NullFormatter())


def plot_solver_nodes(result: Result) -> Figure:
    figure, [[axes]] = create_figure(
        note="A dot for each solved position, and a cross for each that reached the limit."
    )
    for label, rows in result.runs.groupby("agent", sort=False):
        colour, solved = get_line_styles(result.agents)[str(label)]["color"], rows["solved"].astype(bool)
        axes.scatter(
            rows["length"][solved],
            rows["nodes"][solved].clip(lower=1),
            8,
            colour,
            alpha=0.4,
            linewidths=0,
            label=label,
            rasterized=True,
        )
        axes.scatter(rows["length"][~solved], rows["nodes"][~solved], 20, colour, marker="x")
    _set_log_scale(axes.yaxis, axes.set_yscale, 10)
    axes.set(xlabel="Moves played", ylabel="Nodes searched")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(axes)
    return figure
