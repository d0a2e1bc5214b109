"""Kills the processes of a private Ray cluster and removes its temporary directory.

Run as a script, it does so once its standard input closes. That covers a driver killed with SIGKILL,
which Ray's agents would outlive.
"""

import shutil
import sys
import time
from contextlib import suppress

DIRECTORY_VARIABLE = "REGRETLAB_RAY_FOLDER"


def get_marker_variables(directory: str) -> dict[str, str]:
    """Return the variables that identify the cluster's processes. Without SPT_NOENV, renaming erases them."""
    return {DIRECTORY_VARIABLE: directory, "SPT_NOENV": "1"}


def clean_up_cluster(directory: str) -> None:
    import psutil

    processes = psutil.process_iter(["environ"])
    cluster_processes = [
        process
        for process in processes
        if (process.info["environ"] or {}).get(DIRECTORY_VARIABLE) == directory
    ]
    for process in cluster_processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 5
    for process in cluster_processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up_cluster(sys.argv[1])
