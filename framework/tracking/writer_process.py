"""The entry point of the subprocess that writes to MLflow."""

import json
import os
import sys
from contextlib import suppress

from framework.core.system.garbage_collection import reduce_gc_frequency
from framework.results.result import JsonObject
from framework.tracking.store import format_short_error
from framework.tracking.writer import RunWriter

_MAX_CONSECUTIVE_FAILURES = 3  # after this many, the store is considered down and requests are dropped


def main() -> None:
    """Execute one request per line of stdin. At end of file, mark the open runs KILLED and exit."""
    reduce_gc_frequency()
    replies, sys.stdout = sys.stdout, sys.stderr
    writer, failure_count, link = RunWriter(), 0, None

    def send_reply(kind: str, text: str) -> None:
        with suppress(OSError):  # the driver has exited, but runs may still be open
            print(json.dumps([kind, text]), file=replies, flush=True)

    def execute_request(method: str, arguments: JsonObject) -> None:
        nonlocal failure_count
        if failure_count < _MAX_CONSECUTIVE_FAILURES:
            try:
                getattr(writer, method)(**arguments)
                failure_count = 0
            except Exception as error:
                failure_count += _MAX_CONSECUTIVE_FAILURES if method == "open_store" else 1
                send_reply("error", format_short_error(error))

    for line in sys.stdin:
        if line.endswith("\n"):
            execute_request(*json.loads(line))
        if writer.link != link:
            send_reply("link", link := writer.link or "")
    for identity in list(writer.jobs):
        execute_request(
            "fail_job", {"identity": identity, "reason": "the launch was interrupted", "status": "KILLED"}
        )
    os._exit(0)  # skips MLflow's slow teardown
