"""The `describe_execution` entry of a result: how each agent ran, and where the work units were computed."""

from collections import defaultdict
from typing import Any

from framework.execution.scheduler import ScheduledJob
from framework.execution.verification import MAX_REPEATED_SECONDS
from framework.experiments.experiment import Experiment

_UNREPEATABLE_NOTE = (
    "Not repeatable, as a work unit with your code gave two results (draw only from `rng`, and keep no "
    "state in a module or class)"
)
_UNCHECKED_NOTE = f"Repeatability was not checked, as a work unit takes over {MAX_REPEATED_SECONDS:g} s"


def summarize_execution(
    experiment: Experiment, scheduled_job: ScheduledJob
) -> tuple[dict[str, Any], list[str]]:
    """Return the result's `describe_execution`, and the notes that explain it."""
    agents = experiment.describe_execution()
    interpreted = ", ".join(label for label, entry in agents.items() if not entry["compiled"])
    notes = [f"Ran interpreted, not compiled: {interpreted}." if interpreted else "All agents ran compiled."]
    labels_by_note = defaultdict(list)
    for label, entry in agents.items():
        if not entry["repeatable"]:
            labels_by_note["Not repeatable, as the clock or the hardware decides"].append(label)
            continue
        entry["repeatable"] = scheduled_job.verifier.get_repeatability(label)
        if entry["repeatable"] is not True:
            labels_by_note[_UNCHECKED_NOTE if entry["repeatable"] is None else _UNREPEATABLE_NOTE].append(
                label
            )
    notes += [f"{note}: {', '.join(labels)}." for note, labels in labels_by_note.items()]
    if scheduled_job.verifier.stale_reason:
        notes.append(
            f"Stored work with your code was computed again, because {scheduled_job.verifier.stale_reason}."
        )
    if scheduled_job.reused_count:
        notes.append(
            f"{scheduled_job.reused_count:,} finished work units were taken from the output directory."
        )
    nodes = {
        node: {"units": unit_count, "seconds": scheduled_job.seconds_by_node[node]}
        for node, unit_count in scheduled_job.unit_counts_by_node.items()
    }
    return {"agents": agents, "nodes": nodes, "reused_units": scheduled_job.reused_count}, notes
