"""Curves of a metric against time or a parameter, one per agent."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from framework.reporting.figures.style import create_figure, get_line_styles

if TYPE_CHECKING:
    from pandas import DataFrame

    from framework.results.result import Result

_MAX_LEGEND_ROWS = 16
_LABEL_WIDTH = 36


def plot_curves(
    result: Result, metric: str, xlabel: str = "Round", ylabel: str = "", note: str = "", **settings: Any
) -> Figure:
    """Plot the curves of `metric`. `settings` go to `Axes.set`, and `note` follows the band's description."""
    figure, [[axes]] = create_figure(note=f"{describe_band(result, metric)}\n{note}".strip())
    draw_curves(axes, result, metric)
    ylabel = textwrap.fill(ylabel or metric.replace("_", " ").capitalize(), _LABEL_WIDTH)
    axes.set(xlabel=xlabel, ylabel=ylabel, **settings)
    add_legend(axes)
    return figure


def draw_curves(axes: Axes, result: Result, metric: str) -> None:
    line_styles = get_line_styles(result.agents)
    for label, curve in _select_curves(result, metric).groupby("agent", sort=False):
        draw_curve(axes, curve, label=label, **line_styles[label])
    axes.margins(x=0)


def draw_curve(axes: Axes, curve: DataFrame, **style: Any) -> None:
    """Draw the mean by step with its confidence band, or a single point with an error bar."""
    low, high = curve.reindex(columns=["low", "high"]).to_numpy(float).T
    if len(curve) == 1:
        style = {"marker": "o"} | style
        axes.vlines(curve["step"], low, high, color=style["color"])
    elif not np.isnan(low).all():
        axes.fill_between(curve["step"], low, high, color=style["color"], alpha=0.2, linewidth=0)
    axes.plot(curve["step"], curve["mean"], **style)


def draw_level(axes: Axes, mean: float, low: float, high: float, **style: Any) -> None:
    """Draw an estimate as a horizontal line with a confidence band."""
    axes.axhline(mean, **style)
    axes.axhspan(low, high, color=style["color"], alpha=0.2, linewidth=0)


def add_legend(axes: Axes) -> None:
    """Put the legend to the right of the axes. Call this again after adding a labelled line."""
    column_count = -(-len(axes.get_legend_handles_labels()[1]) // _MAX_LEGEND_ROWS)
    axes.legend(loc="upper left", bbox_to_anchor=(1.04, 1), borderaxespad=0, ncols=max(1, column_count))


def describe_band(result: Result, metric: str) -> str:
    rows = _select_curves(result, metric)
    run_count = int(rows["n"].max()) if "n" in rows else result.config["runs"]
    if run_count == 1:
        return "One run, so no band."
    screening = result.tables.get("screening")
    screening_note = (
        ", with screened runs for rare failures"
        if screening is not None and screening["stratified"].any()
        else ""
    )
    return (
        f"Mean of {run_count:,} runs{screening_note}. "
        "Bands: pointwise 95% confidence intervals of the mean, not the spread of runs."
    )


def _select_curves(result: Result, metric: str) -> DataFrame:
    assert result.curves is not None
    return result.curves[result.curves["metric"] == metric]
