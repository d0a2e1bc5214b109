"""DataFrame construction, with a deferred import of pandas."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from framework.core.work_unit import concatenate_arrays

if TYPE_CHECKING:
    from pandas import DataFrame


def make_dataframe(data: object) -> DataFrame:
    """Build a DataFrame. The import is deferred so that a config error does not wait for pandas."""
    import pandas

    return pandas.DataFrame(data)


def build_runs_table(metrics_by_label: Mapping[str, Mapping[str, np.ndarray]], run_count: int) -> DataFrame:
    """Build a table with one row per agent and run. A metric that an agent lacks is NaN."""
    missing_columns = {
        name: np.full(run_count, math.nan) for metrics in metrics_by_label.values() for name in metrics
    }
    parts = [
        {
            "agent": np.full(run_count, label, object),
            "run": np.arange(run_count),
            **missing_columns,
            **metrics,
        }
        for label, metrics in metrics_by_label.items()
    ]
    return make_dataframe(concatenate_arrays(parts))
