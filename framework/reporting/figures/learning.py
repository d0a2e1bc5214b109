"""The figure of a self-play training run."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from framework.reporting.figures.curves import draw_curve, draw_curves
from framework.reporting.figures.style import GREY, create_figure, get_line_styles

if TYPE_CHECKING:
    from framework.results.result import Result


def plot_training(result: Result) -> Figure:
    note = "One training run. Bands: pointwise 95% confidence intervals over held-out positions, and over openings."
    if result.runs["elo_low"].isna().ne(result.runs["elo_high"].isna()).any():
        note += " An Elo band that reaches the edge is open: one side won every game."
    figure, [panels] = create_figure(3.0, columns=3, note=note)
    blunders, elo, losses = panels
    opponent = next(label for label in result.agents if label != "guided")
    line_style = get_line_styles(result.agents)[opponent]
    draw_curves(blunders, result, "blunder_rate")
    if "blunder_rate" in result.agents[opponent]:
        blunders.axhline(result.agents[opponent]["blunder_rate"]["mean"], **line_style)
    blunders.set(ylabel="Blunders, where one is possible")
    blunders.yaxis.set_major_formatter(PercentFormatter(1))
    _draw_elo(elo, result)
    elo.axhline(0, label=opponent, **line_style)
    elo.set(ylabel=f"Elo above {opponent}")
    for name, style in (("policy", "--"), ("value", ":")):
        losses.plot(
            result.runs["iteration"], result.runs[f"{name}_loss"], style, color=GREY, label=f"{name} loss"
        )
    losses.set(ylabel="Cross-entropy")
    figure.legend(handles=[*elo.lines, *losses.lines], loc="outside upper center", ncols=4)
    for axes in panels:
        axes.set_xlabel("Iteration")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _draw_elo(axes: Axes, result: Result) -> None:
    """Draw the Elo curve, with each open bound at the edge of the axes."""
    assert result.curves is not None
    curve = result.curves[result.curves["metric"] == "elo"].astype({"low": float, "high": float})
    values = curve[["mean", "low", "high"]]
    minimum, maximum = min(0.0, values.min(axis=None)), max(0.0, values.max(axis=None))
    margin = 0.1 * (maximum - minimum) or 1.0
    limits = {"low": minimum - margin, "high": maximum + margin}
    has_interval = curve["low"].notna() | curve["high"].notna()
    curve.loc[has_interval] = curve[has_interval].fillna(limits)
    draw_curve(axes, curve, label="guided", **get_line_styles(result.agents)["guided"])
    axes.margins(x=0)
    axes.set_ylim(*limits.values())
