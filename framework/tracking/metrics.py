"""Converts metrics, curves and config values to MLflow's keys, points and parameters."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from framework.core.dotted_keys import flatten_config
from framework.results.result import Metrics
from framework.statistics.intervals import flatten_estimate
from framework.tracking.store import MetricPoint

_MAX_PARAMETER_LENGTH = 6000


def iterate_metric_points(metrics: Metrics) -> Iterator[MetricPoint]:
    for name, metric in metrics.items():
        cells = flatten_estimate(name, metric) | (
            {f"{name}_n": metric["n"]} if isinstance(metric, dict) and "n" in metric else {}
        )
        yield from (
            (key, float(value), 0)
            for key, value in flatten_config(cells).items()
            if isinstance(value, int | float)
        )


def read_curve_points(directory: Path) -> dict[str, list[MetricPoint]]:
    import pyarrow.parquet

    curves: dict[str, list[MetricPoint]] = {}
    if (directory / "curves.parquet").exists():
        table = pyarrow.parquet.ParquetFile(directory / "curves.parquet").read(
            ["agent", "metric", "mean", "step"]
        )
        for label, metric, mean, step in zip(*table.to_pydict().values(), strict=True):
            curves.setdefault(label, []).append(
                (f"curves/{metric}", math.nan if mean is None else mean, int(step))
            )
    return curves


def sanitize_points(points: list[MetricPoint]) -> list[MetricPoint]:
    return [(sanitize_key(key), value, step) for key, value, step in points if math.isfinite(value)]


def sanitize_key(name: str) -> str:
    """Replace the characters that MLflow rejects, since one invalid key fails its whole batch."""
    return re.sub(r"[^\w./ -]", "_", name)[:250]


def format_parameter(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if len(text) <= _MAX_PARAMETER_LENGTH:
        return text
    return f"{text[: _MAX_PARAMETER_LENGTH - 25]}... (see config.yaml)"
