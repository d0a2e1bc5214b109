"""Times calls from Python in one new process: DIRECTORY FUNCTIONS EXPERIMENT [OVERRIDE ...]

FUNCTIONS is a list such as run,run,sweep. A sweep has ten seeds.
"""

import json
import sys
import time
from pathlib import Path

import framework

if __name__ == "__main__":
    (directory, functions, *arguments), times = sys.argv[1:], []
    for index, function in enumerate(functions.split(",")):
        seeds, started = ["seed=range(10)"] * (function == "sweep"), time.perf_counter()
        getattr(framework, function)(*arguments, *seeds, output=f"{directory}/{index}", quiet=True)
        times.append(time.perf_counter() - started)
    Path(directory, "seconds.json").write_text(json.dumps(times))
