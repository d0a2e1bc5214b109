"""Figures of the root-parallel study."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from framework.reporting.figures.curves import add_legend
from framework.reporting.figures.style import GREY, create_figure, get_line_styles

if TYPE_CHECKING:
    from framework.results.result import Result


def plot_strength(result: Result) -> Figure:
    table = result.tables["strength"]
    budgets, line_styles = list(table["budget"].unique()), get_line_styles(table["merge"].unique())
    note = f"{result.config['runs']:,} games per point, on the same openings. Bars: pointwise 95% intervals."
    figure, grid = create_figure(1.1 + 1.9 * len(budgets), len(budgets), 2, note, sharex=True, sharey=True)
    for (equal, budget), panel in table.groupby(["equal", "budget"], sort=False):
        axes = grid[budgets.index(budget), int(equal == "total")]
        for index, (merge, line) in enumerate(panel.sort_values("trees").groupby("merge", sort=False)):
            shift = index - (len(line_styles) - 1) / 2  # so that the error bars do not overlap
            trees = line["trees"] * 1.04**shift
            axes.plot(
                trees, line["score"], marker="o", markersize=3.5, label=merge, **line_styles[str(merge)]
            )
            axes.vlines(
                trees,
                line["score_low"],
                line["score_high"],
                color=line_styles[str(merge)]["color"],
                linewidth=1,
            )
        axes.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        axes.set_xscale("log")
        axes.set_xticks(panel["trees"].unique(), map(str, panel["trees"].unique()))
        axes.set_xticks([], minor=True)
        axes.set_title(f"{budget:,} simulations {'in total' if equal == 'total' else 'per tree'}")
        axes.set(xlabel="Trees", ylabel="Score against the opponent")
        axes.label_outer()
    handles, merges = grid[0, 0].get_legend_handles_labels()
    figure.legend(
        handles, [f"merged by {merge}" for merge in merges], loc="outside upper center", ncols=len(merges)
    )
    return figure


def plot_speed_up(result: Result) -> Figure:
    table = result.tables["speed_up"]
    figure, [[axes]] = create_figure(
        2.8, note="One search, its trees split among the workers. One timing per point."
    )
    axes.plot(table["workers"], table["workers"], color=GREY, linestyle=":", label="ideal")
    axes.plot(
        table["workers"],
        table["speed_up"],
        marker="o",
        label="measured",
        **get_line_styles(["measured"])["measured"],
    )
    axes.set(xlabel="Workers", ylabel="Speed-up over one worker", xticks=table["workers"], ylim=(0, None))
    add_legend(axes)
    return figure
