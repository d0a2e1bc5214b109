"""Figures of contextual bandits and off-policy evaluation."""

import textwrap
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from framework.reporting.figures.curves import plot_curves
from framework.reporting.figures.style import (
    GREY,
    create_figure,
    describe_omitted,
    draw_intervals,
    get_line_styles,
)

if TYPE_CHECKING:
    from framework.results.result import Result

_MAX_AGENTS = 8


def plot_rolling_reward(result: Result) -> Figure:
    note = "Before round 100, the mean is over all rounds so far."
    figure = plot_curves(result, "rolling_reward", ylabel="Mean reward of the last 100 rounds", note=note)
    figure.axes[0].set_xlim(left=0)
    return figure


def plot_estimates(result: Result) -> Figure:
    """Plot one panel per agent, with the confidence interval of each estimator."""
    line_styles, table = get_line_styles(result.agents), result.tables.get("estimates")
    labels = list(line_styles)[:_MAX_AGENTS]
    has_true_value = "true_value" in result.agents[labels[0]]
    note = (
        f"A log of {result.facts['rows']:,} rows. Dotted: the logger's reward."
        + " Solid: the true value." * has_true_value
    )
    note += describe_omitted(line_styles, _MAX_AGENTS, "agents")
    note += "\nBars: 95% intervals."
    figure, grid = create_figure(0.9 + 1.1 * len(labels), len(labels), note=note, sharex=True)
    for label, [axes] in zip(labels, grid, strict=True):
        metrics = result.agents[label]
        axes.set_title(label, loc="left")
        axes.axvline(result.facts["logged_reward"]["mean"], color=GREY, linestyle=":", linewidth=1)
        if has_true_value:
            axes.axvline(metrics["true_value"], color="black", linewidth=1)
        if table is not None and "doubly_robust" in metrics:
            rows = table[table["agent"] == label]
            values = rows[["value", "value_low", "value_high"]]
            draw_intervals(axes, list(rows["estimator"]), values, [line_styles[label]["color"]] * len(rows))
        else:
            text, background = textwrap.fill(f"No estimate: {metrics['rank']}", 60), {"color": "white"}
            axes.text(0.5, 0.5, text, ha="center", va="center", transform=axes.transAxes, bbox=background)
            axes.set_yticks([])
    grid[-1, 0].set_xlabel("Mean reward")
    return figure
