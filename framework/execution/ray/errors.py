"""Turns Ray's errors into short messages that name the cause."""

import os
import re

from framework.core.errors import RegretlabError

_MAX_LENGTH = 400
_GENERAL_ADVICE = r" (Some common causes|There are some potential|This could happen|Last connection error)"


def summarize_error(error: Exception) -> str:
    """Return the last line of Ray's message, without its general advice."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip().splitlines() or [repr(error)]
    # Ray appends this line to the cause of an actor's failure to start.
    line = next((line for line in reversed(lines) if not line.startswith("The actor never ran")), lines[-1])
    return re.split(_GENERAL_ADVICE, line.strip())[0][:_MAX_LENGTH].rstrip(".")


def is_timeout(error: Exception) -> bool:
    return isinstance(error, TimeoutError) or bool(re.search("(?i)timed ?out|deadline.exceeded", str(error)))


def explain_start_failure(error: Exception) -> RegretlabError:
    """Explain why a private Ray did not start."""
    if is_timeout(error):
        return RegretlabError(
            f"Ray timed out while starting; the load average is {os.getloadavg()[0]:.1f} on {os.cpu_count()} "
            "CPUs. Launch again when the machine is less busy, or use cluster=inline, which needs no Ray."
        )
    return RegretlabError(f"Ray could not start: {summarize_error(error)}. cluster=inline needs no Ray.")


def explain_worker_failure(error: Exception) -> str:
    """Return why an actor died or did not start."""
    text = str(error)
    if "running low on memory" in text:
        usage = re.search(r"was ([\d.]+)GB(?: used)? / ([\d.]+)GB", text)
        amounts = f" ({usage[1]} GB of {usage[2]} GB in use)" if usage else ""
        return (
            f"the node's memory use exceeded Ray's threshold{amounts}, so Ray killed the worker. "
            "Free some memory, or lower cluster.workers."
        )
    advice = (
        " Each node needs regretlab's dependencies."
        if re.search("(Import|ModuleNotFound)Error", text)
        else ""
    )
    return f"{summarize_error(error)}.{advice}"
