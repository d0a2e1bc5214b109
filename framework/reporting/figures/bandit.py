"""Figures of bandit experiments."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from framework.reporting.figures.curves import add_legend, plot_curves
from framework.reporting.figures.style import (
    GREY,
    HATCHES,
    PALETTE,
    create_figure,
    describe_omitted,
    get_line_styles,
    label_rows,
)

if TYPE_CHECKING:
    from framework.results.result import Result

_MAX_ARMS = 20
_MAX_AGENTS = 6


def plot_regret(result: Result) -> Figure:
    constant = result.facts.get("lai_robbins_constant")
    note = "Lai-Robbins: a bound on growth in the limit; good agents can lie under it." if constant else ""
    figure = plot_curves(result, "regret", ylabel=f"Regret to {result.facts['regret_against']}", note=note)
    axes = figure.axes[0]
    low, high = min(0.0, axes.get_ylim()[0]), axes.get_ylim()[1]
    axes.set_xlim(left=0)
    if constant:
        rounds = np.geomspace(1, result.config["horizon"], 200)
        axes.plot(
            rounds,
            constant * np.log(rounds),
            color=GREY,
            linestyle=":",
            label=f"Lai-Robbins, {constant:.3g} ln t",
        )
        high = min(axes.get_ylim()[1], 2 * high)
        add_legend(axes)
    axes.set_ylim(low, high)
    return figure


def plot_best_arm_rate(result: Result) -> Figure:
    label = f"Choices of {result.facts['regret_against']}"
    note = "Each point covers the rounds since the point before."
    figure = plot_curves(result, "best_arm_rate", ylabel=label, note=note, ylim=(-0.02, 1.02))
    figure.axes[0].set_xlim(left=0)
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_spread(result: Result) -> Figure:
    """Plot the distribution of the metric over single runs, which does not narrow with more runs."""
    table = result.tables["spread"]
    line_styles = get_line_styles(result.agents)
    metric = result.config["metric"]
    note = _describe_runs(
        result, "Spread", "Thick: middle half. Thin: 5% to 95%. Tick: median. Dot: mean. Cross: worst run."
    )
    figure, [[axes]] = create_figure(1.2 + 0.3 * len(table), note=note)
    positions, colours = np.arange(len(table)), [line_styles[label]["color"] for label in table["agent"]]
    axes.hlines(positions, table["q05"], table["q95"], colors=colours, linewidth=1.2)
    axes.hlines(positions, table["q25"], table["q75"], colors=colours, linewidth=7)
    axes.scatter(table["median"], positions, marker="|", s=130, c=colours, zorder=3)
    means = [result.agents[label][metric]["mean"] for label in table["agent"]]
    axes.scatter(means, positions, s=18, c="white", edgecolors="black", linewidths=0.8, zorder=4)
    axes.scatter(table["worst"], positions, marker="x", s=22, c=colours)
    label_rows(axes, list(table["agent"]))
    axes.set_xlabel(f"{metric.replace('_', ' ').capitalize()} of one run")
    return figure


def _describe_runs(result: Result, statistic: str, legend_text: str) -> str:
    runs = result.config["runs"]
    return f"{statistic} of {runs:,} runs. {legend_text}" if runs > 1 else "One run."


def plot_pulls(result: Result) -> Figure:
    table, line_styles = result.tables["pulls"], get_line_styles(result.agents)
    column_name, arm_count = ("rank" if "rank" in table else "arm"), len(table) // len(line_styles)
    note = _describe_runs(result, "Mean", "Bars: 95% intervals of the mean.") + describe_omitted(
        range(arm_count), _MAX_ARMS, "arms"
    )
    figure, [[axes]] = create_figure(2.8 if len(line_styles) <= 10 else 3.6, note=note)
    for index, label in enumerate(line_styles):
        rows = table[table["agent"] == label][:_MAX_ARMS]
        positions = np.arange(len(rows)) + 0.8 * ((index + 0.5) / len(line_styles) - 0.5)
        bar_style = {
            "color": line_styles[label]["color"],
            "hatch": HATCHES[line_styles[label]["linestyle"]],
            "edgecolor": "white",
        }
        axes.bar(positions, rows["pulls"], 0.8 / len(line_styles), label=label, linewidth=0, **bar_style)
        axes.vlines(positions, rows["pulls_low"], rows["pulls_high"], color="black", linewidth=0.8)
    names = [str(name) for name in rows[column_name]]
    if means := result.facts.get("means") if arm_count <= 10 else None:
        names = [f"{name}\n({mean:.3g})" for name, mean in zip(names, means, strict=True)]
    axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 110 else 0)
    xlabel = (
        "Arm, by the rank of its mean in each run"
        if column_name == "rank"
        else "Arm (mean)"
        if means
        else "Arm"
    )
    axes.set(xlabel=xlabel, ylabel="Pulls")
    add_legend(axes)
    return figure


def plot_regret_by_gap(result: Result) -> Figure:
    horizon, scale = result.config["horizon"], result.facts["minimax_scale"]
    note = "With k arms and T rounds, no agent avoids regret of order √(kT), at a gap of order √(k/T)."
    figure = plot_curves(
        result,
        "regret_by_gap",
        "Gap between the arms",
        f"Regret after {horizon:,} rounds",
        note,
        ylim=(0, None),
    )
    axes = figure.axes[0]
    if scale / horizon <= 0.5:
        axes.axvline(scale / horizon, color=GREY, linestyle=":", linewidth=1, label="gap = √(k/T)")
    right_axis = axes.secondary_yaxis(
        "right", functions=(lambda value: value / scale, lambda value: value * scale)
    )
    right_axis.set_ylabel("In units of the minimax scale √(kT)")
    axes.legend(loc="upper left", bbox_to_anchor=(1.16, 1), borderaxespad=0)
    return figure


def plot_posteriors(result: Result) -> Figure:
    from scipy.special import xlog1py, xlogy

    table, labels = result.tables["posteriors"], list(result.agents)[:_MAX_AGENTS]
    steps, means = table["step"].unique().tolist(), result.facts.get("means", [])[: len(PALETTE)]
    note = f"Beta posterior of each arm's mean in run {result.config['shown_run']}, scaled to its peak."
    note += " Dotted: true means." * bool(means) + describe_omitted(
        table["arm"].unique(), len(PALETTE), "arms"
    )
    note += describe_omitted(result.agents, _MAX_AGENTS, "agents")
    figure, grid = create_figure(
        0.9 + 1.35 * len(labels), len(labels), len(steps), note, sharex=True, sharey=True
    )
    points = np.linspace(0.001, 0.999, 999)
    agent_colours = [style["color"] for style in get_line_styles(result.agents).values()]
    colours = sorted(PALETTE, key=agent_colours.__contains__)  # the agents' colours come last
    for row in table[table["agent"].isin(labels) & (table["arm"] < len(PALETTE))].itertuples():
        axes, colour = grid[labels.index(row.agent), steps.index(row.step)], colours[row.arm]
        density = xlogy(row.a - 1, points) + xlog1py(row.b - 1, -points)
        height = np.exp(density - density.max())
        if is_flat := row.a == row.b == 1:  # so that untried arms do not hide each other
            height -= 0.03 * row.arm
        axes.plot(points, height, color=colour, linewidth=1.2, label=f"arm {row.arm}")
        axes.fill_between(points, height, color=colour, alpha=0.0 if is_flat else 0.12, linewidth=0)
        if means:
            axes.axvline(means[row.arm], color=colour, linestyle=":", linewidth=0.9)
    for axes, step in zip(grid[0], steps, strict=True):
        axes.set(title=f"After {step:,} round{'s' * (step > 1)}", yticks=[], xlim=(0, 1), ylim=(0, 1.08))
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    for axes in grid[-1]:
        axes.set_xlabel("Arm's mean")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure
