"""Measures speed against baselines in the same run: python scripts/benchmark.py [GROUP ...]

Needs `pip install -e '.[benchmark]'` and an otherwise idle machine. Prints Markdown for docs/performance.md.
"""

import argparse
import importlib
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context

from benchmarks import BenchmarkRow

RATIO_GROUPS = ("search", "games", "strength", "guided", "bandits", "contextual", "mdp", "launches", "sweeps")
GROUPS = (*RATIO_GROUPS, "components", "experiments", "largest")


def run_group(group: str) -> bool:
    """Print one group's table, and return whether every required ratio is met."""
    module, all_met = importlib.import_module(f"benchmarks.{group}"), True
    column_names = getattr(module, "COLUMN_NAMES", ("Work", "regretlab", "Peer", "Ratio", "Required"))
    print(
        f"\n### {group}\n\n| {' | '.join(column_names)} |\n|:--|{'--:|' * (len(column_names) - 1)}",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for row in module.run_benchmarks():
            if isinstance(row, BenchmarkRow):
                all_met &= meets_requirement(row)
                row = format_row(row)
            print(f"| {' | '.join(row)} |", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nPeak memory of the measuring process, with the peers that run in it: {peak / 1e6:,.0f} MB")
    return all_met


def format_row(row: BenchmarkRow) -> tuple[str, ...]:
    required = "" if row.required is None else f"{'at most ' * row.is_upper_limit}{row.required:g}x"
    return (
        row.workload,
        row.measured,
        row.baseline,
        f"{row.ratio:.3g}x",
        required + ("" if meets_requirement(row) else " (short)"),
    )


def meets_requirement(row: BenchmarkRow) -> bool:
    return row.required is None or (
        row.ratio <= row.required if row.is_upper_limit else row.ratio >= row.required
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP",
        help=f"any of {', '.join(GROUPS)}; ratios selects all that have a baseline",
    )
    requested = parser.parse_args().groups or GROUPS
    groups = [group for name in requested for group in (RATIO_GROUPS if name == "ratios" else [name])]
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor:
        sys.exit(not all(list(executor.map(run_group, groups))))
