"""Figures of a round robin and of an ablation."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from framework.reporting.figures.curves import add_legend
from framework.reporting.figures.style import (
    GREY,
    PALETTE,
    create_figure,
    describe_omitted,
    draw_intervals,
    get_line_styles,
)

if TYPE_CHECKING:
    from framework.results.result import Result

_MAX_PAIRINGS = 28


def plot_scores(result: Result) -> Figure:
    table, pairs, line_styles = (
        result.table,
        result.tables["head_to_head"][:_MAX_PAIRINGS],
        get_line_styles(result.agents),
    )
    note = f"{result.config['runs']:,} games per pairing."
    if table["score_low"].notna().any():
        note += " Bars: 95% confidence intervals over openings, Bonferroni-adjusted for head to head."
    note += describe_omitted(result.tables["head_to_head"], _MAX_PAIRINGS, "pairings")
    figure, [[overall, head_to_head]] = create_figure(
        1.5 + 0.25 * max(len(table), len(pairs)), columns=2, note=note
    )
    bounds = ["score", "score_low", "score_high"]
    draw_intervals(
        overall,
        list(table["agent"]),
        table[bounds],
        [line_styles[label]["color"] for label in table["agent"]],
    )
    overall.set(title="Against all opponents", xlabel="Score (win 1, draw ½, loss 0)")
    names = list(pairs["agent"] + " v " + pairs["opponent"])
    draw_intervals(
        head_to_head, names, pairs[bounds], [line_styles[label]["color"] for label in pairs["agent"]]
    )
    head_to_head.set(title="Head to head", xlabel="First agent's score")
    for axes in (overall, head_to_head):
        axes.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    return figure


def plot_depth_by_move(result: Result) -> Figure:
    note = "Means over the games that reached each move. A search that proves its result stops early."
    figure, [panels] = create_figure(2.8, columns=2, note=note)
    curves, line_styles = result.curves, get_line_styles(result.agents)
    assert curves is not None
    for axes, name, label in zip(panels, ("mean", "max"), ("Mean depth", "Maximum depth"), strict=True):
        for agent, curve in curves[curves["metric"] == f"{name}_depth_by_move"].groupby("agent", sort=False):
            axes.plot(curve["step"], curve["mean"], label=agent, **line_styles[str(agent)])
        axes.set(xlabel="Move number", ylabel=f"{label} (moves)", ylim=(0, None))
    add_legend(panels[1])
    return figure


def plot_ablation(result: Result) -> Figure:
    table = result.table.sort_values("score", ascending=False)
    note = (
        f"{result.config['runs']:,} games each. Bars: 95% confidence intervals over openings. Blue: enabled."
    )
    figure, [[axes]] = create_figure(1.3 + 0.25 * len(table), note=note)
    colours = [PALETTE[0] if state == "on" else GREY for state in table["in_agent"]]
    draw_intervals(axes, list(table["agent"]), table[["score", "score_low", "score_high"]], colours)
    axes.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    axes.set(title=result.report.title, xlabel="Score with the option (win 1, draw ½, loss 0)")
    return figure
