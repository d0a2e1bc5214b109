"""A metric against the varied config keys: lines if each agent has one key, and otherwise heat maps."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from framework.reporting.figures.curves import draw_level
from framework.reporting.figures.style import (
    LineStyle,
    create_figure,
    describe_omitted,
    draw_intervals,
    get_line_styles,
    wrap_text,
)
from framework.reporting.tables import format_heading, format_number, format_setting

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from framework.results.comparison import Comparison

type KeyLevels = list[Any]
"""The distinct values of a config key: all numbers, or arbitrary values."""

_MAX_PANELS = 12
_MAX_ROWS = 60
_MAX_TICKS = 12
_MAX_NAMED_CONFOUNDERS = 6
_CHARACTERS_PER_TICK = 6
_ESTIMATE_COLUMNS = ["mean", "low", "high"]
_NO_KEY = ""


def plot_sensitivity(comparison: Comparison) -> Figure:
    metric, metric_table = comparison.metric, comparison.metric_table
    table = metric_table[[*comparison.keys, "agent"]].assign(source=comparison.table["source"])
    table[_ESTIMATE_COLUMNS] = metric_table.reindex(
        columns=[metric, f"{metric}_low", f"{metric}_high"]
    ).astype(float)
    label = f"{format_heading(metric)} ({'lower' if comparison.direction == 'min' else 'higher'} is better)"
    keys = _find_independent_keys(table, comparison.keys)
    if not keys or table.duplicated([*keys, "agent"]).any():
        return _plot_rows(table, label)
    note = _describe_confounders(table, keys, comparison.keys)
    if table[keys].count(axis=1).max() == 1:
        return _plot_lines(table, keys, label, note)
    return _plot_heat_maps(table, keys, comparison.direction, label, note)


def _describe_confounders(table: DataFrame, plotted_keys: list[str], keys: list[str]) -> str:
    """Return a caption line for the keys that vary with `plotted_keys` but have no axis."""
    confounders = [
        key for key in keys if key not in plotted_keys and table.groupby("agent")[key].nunique().max() > 1
    ]
    names = ", ".join(
        confounders[:_MAX_NAMED_CONFOUNDERS]
    ) + f" and {len(confounders) - _MAX_NAMED_CONFOUNDERS} more" * (len(confounders) > _MAX_NAMED_CONFOUNDERS)
    return f"These change along with the keys shown, and may be the cause: {names}.\n" * bool(confounders)


def _describe_error_bars(table: DataFrame, subject: str = "Bars") -> str:
    note = f"{subject}: 95% confidence intervals of the mean, not adjusted for multiple comparisons."
    return note if table["low"].notna().any() else ""


def _find_independent_keys(table: DataFrame, keys: list[str]) -> list[str]:
    """Return the keys whose values are not determined by the agent and the preceding keys."""
    independent_keys: list[str] = []
    for key in keys:
        if len(table.drop_duplicates(["agent", *independent_keys, key])) > len(
            table.drop_duplicates(["agent", *independent_keys])
        ):
            independent_keys.append(key)
    return independent_keys


def _get_levels(column: Series) -> KeyLevels:
    levels = column.dropna().unique().tolist()
    return sorted(levels) if _is_numeric(levels) else levels


def _is_numeric(levels: KeyLevels) -> bool:
    return all(type(level) in (int, float) for level in levels)


def _set_tick_labels(
    axis: Axis, positions: Iterable[float], levels: KeyLevels, max_ticks: int = _MAX_TICKS
) -> None:
    stride = math.ceil(len(levels) / max_ticks)
    names = [wrap_text(format_setting(level)) for level in levels[::stride]]
    is_crowded = (
        isinstance(axis, XAxis) and len(names) * max(map(len, names)) > _CHARACTERS_PER_TICK * max_ticks
    )
    text_options: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
    axis.set_ticks(list(positions)[::stride], names, **text_options)
    axis.set_ticks([], minor=True)


def _plot_rows(table: DataFrame, label: str) -> Figure:
    visible_rows, line_styles = table[:_MAX_ROWS], get_line_styles(table["agent"].unique())
    note = _describe_error_bars(table) + describe_omitted(table, _MAX_ROWS, "rows")
    figure, [[axes]] = create_figure(1.3 + 0.22 * len(visible_rows), note=note)
    names = [
        f"{agent}, {source[-40:]}"
        for agent, source in zip(visible_rows["agent"], visible_rows["source"], strict=True)
    ]
    draw_intervals(
        axes,
        names,
        visible_rows[_ESTIMATE_COLUMNS],
        [line_styles[agent]["color"] for agent in visible_rows["agent"]],
    )
    axes.set_xlabel(label)
    return figure


def _plot_lines(table: DataFrame, keys: list[str], label: str, note: str) -> Figure:
    """Plot one panel per key. An agent that no key affects is a horizontal line in every panel."""
    line_styles, constant_rows = (
        get_line_styles(table["agent"].unique()),
        table[table[keys].isna().all(axis=1)],
    )
    note += _describe_error_bars(
        table, "Bars and bands" if len(constant_rows) else "Bars"
    ) + describe_omitted(keys, _MAX_PANELS, "keys")
    keys = keys[:_MAX_PANELS]
    figure, grid = _create_panels(len(keys), 2 if len(keys) == 4 else 3, note, sharey=True)
    for axes, key in zip(grid.flat, keys, strict=False):
        _draw_lines(axes, table[table[key].notna()], key, line_styles, _MAX_TICKS // min(2, grid.shape[1]))
        for agent, mean, low, high in constant_rows[["agent", *_ESTIMATE_COLUMNS]].to_numpy():
            draw_level(axes, mean, low, high, **line_styles[agent])
    for axes in grid[:, 0]:
        axes.set_ylabel(label)
    handles = [Line2D([], [], label=agent, **style) for agent, style in line_styles.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(line_styles), 4))
    return figure


def _draw_lines(
    axes: Axes, table: DataFrame, key: str, line_styles: dict[str, LineStyle], max_ticks: int
) -> None:
    levels, agents = _get_levels(table[key]), table.groupby("agent", sort=False)
    (scale, ticks), is_numeric = _choose_scale(levels, max_ticks), _is_numeric(levels)
    point_style: LineStyle = {"marker": "o", "markersize": 4} | ({} if is_numeric else {"linestyle": "none"})
    positions = dict(zip(levels, levels if scale else range(len(levels)), strict=True))
    for agent_index, (agent, rows) in enumerate(agents):
        points = rows.assign(position=rows[key].map(positions)).sort_values("position")
        [line] = axes.plot(points["position"], points["mean"], **line_styles[agent] | point_style)
        bars = axes.vlines(
            points["position"], points["low"], points["high"], color=line_styles[agent]["color"]
        )
        offset = min(3, 20 / len(agents)) * (agent_index - (len(agents) - 1) / 2)
        for artist in (line, bars):  # the offset keeps error bars from overlapping
            artist.set_transform(
                offset_copy(axes.transData, axes.get_figure(root=True), offset, units="points")
            )
    axes.set_xscale(scale or "linear")
    _set_tick_labels(axes.xaxis, [positions[level] for level in ticks], ticks, max_ticks)
    axes.set_xlabel(key.removeprefix("agents.") + " (not to scale)" * (is_numeric and not scale))


def _choose_scale(levels: KeyLevels, max_ticks: int) -> tuple[str | None, KeyLevels]:
    """Return the axis scale and the levels that get a tick.

    The scale is None (evenly spaced) for non-numeric levels, or if most ticks would overlap.
    """
    if not _is_numeric(levels):
        return None, levels
    is_log = levels[0] > 0 and np.median(levels) - levels[0] < 0.45 * (levels[-1] - levels[0])
    positions, ticks = np.log(levels) if is_log else np.array(levels), [0]
    for index, position in enumerate(positions):
        if position - positions[ticks[-1]] > 0.6 * np.ptp(positions) / max_ticks:
            ticks.append(index)
    if 2 * len(ticks) <= min(len(levels), max_ticks):
        return None, levels
    return "log" if is_log else "linear", [levels[index] for index in ticks]


def _plot_heat_maps(table: DataFrame, keys: list[str], direction: str, label: str, note: str) -> Figure:
    """Plot each agent's first two keys as the axes, with one panel per combination of its other keys."""
    panels = []
    for agent, rows in table.assign(**{_NO_KEY: ""}).groupby("agent", sort=False):
        agent_keys = [key for key in keys if rows[key].notna().any()]
        x_key, y_key = [*agent_keys, _NO_KEY, _NO_KEY][:2]
        xs, ys = _get_levels(rows[x_key]), _get_levels(rows[y_key])
        for (_, *other_values), part in rows.groupby(["agent", *agent_keys[2:]], sort=False):
            means = {(y, x): mean for y, x, mean in part[[y_key, x_key, "mean"]].to_numpy()}
            values = np.array([[means.get((y, x), np.nan) for x in xs] for y in ys])
            title = "\n".join([agent, *map("{}={}".format, agent_keys[2:], other_values, strict=True)])
            panels.append((values, xs, ys, {"xlabel": x_key, "ylabel": y_key, "title": title}))
    note += "Means; their confidence intervals are in the table." + describe_omitted(
        panels, _MAX_PANELS, "panels"
    )
    figure, grid = _create_panels(len(panels[:_MAX_PANELS]), 2, note)
    colour_limits = {"vmin": table["mean"].min(), "vmax": table["mean"].max()}
    colormap = "viridis_r" if direction == "min" else "viridis"  # brighter is better
    for axes, (values, xs, ys, axes_labels) in zip(grid.flat, panels, strict=False):
        image = axes.imshow(values, origin="lower", aspect="auto", cmap=colormap, **colour_limits)
        is_annotated = len(xs) <= 16 // grid.shape[1] and len(ys) <= 12
        for (row, column), value in np.ndenumerate(values) if is_annotated else ():
            colour = "black" if sum(image.cmap(image.norm(value))[:2]) > 0.85 else "white"
            axes.text(column, row, format_number(value), ha="center", va="center", size=7, color=colour)
        _set_tick_labels(axes.xaxis, range(len(xs)), xs)
        _set_tick_labels(axes.yaxis, range(len(ys)), ys)
        axes.set(**axes_labels)
        axes.tick_params(bottom=xs != [""], left=ys != [""])
    figure.colorbar(image, ax=grid, label=label, aspect=15 * len(grid))
    return figure


def _create_panels(
    panel_count: int, max_columns: int, note: str, **options: Any
) -> tuple[Figure, np.ndarray]:
    rows = math.ceil(panel_count / max_columns)
    figure, grid = create_figure(0.9 + 2.3 * rows, rows, min(panel_count, max_columns), note, **options)
    for axes in grid.flat[panel_count:]:
        axes.set_axis_off()
    return figure, grid
