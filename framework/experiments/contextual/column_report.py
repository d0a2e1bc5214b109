"""Reports how the columns of a user's table were used."""

from collections.abc import Sequence

from framework.contextual.environments.schema_inference import ColumnRole
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Result
from framework.tables.reader import format_names

_MAX_REPORTED_COLUMNS = 60


def report_column_roles(result: Result, roles: Sequence[ColumnRole], arms: Sequence[str]) -> None:
    """Add to `result` how each column of a user's table was used."""
    if not roles:
        return
    result.report.notes.append(f"The {len(arms):,} arms are {format_names(arms)}.")
    result.tables["columns"] = make_dataframe([{"column": role.column, "use": role.use} for role in roles])
    if len(roles) <= _MAX_REPORTED_COLUMNS:
        result.report.tables["columns"] = "How each column was used"
    else:
        result.report.notes.append(
            f"How each of the {len(roles):,} columns was used is in tables/columns.csv."
        )
    result.report.notes += [f"Column {role.column!r}: {role.use}." for role in roles if role.is_flagged]
