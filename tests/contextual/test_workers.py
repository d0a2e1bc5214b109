"""Contextual results do not depend on the number of workers."""

import shutil

from support.contextual import EXAMPLES
from support.launching import read_summary, run_command


def test_two_workers_match_single_process(run):
    for name in ("customers.csv", "my_contextual.py"):
        shutil.copy(EXAMPLES / name, ".")
    overrides = ["env.path=customers.csv", "env.label=bought", "runs=3", "horizon=60"]
    overrides += ["agents=[linucb,inverse_gap]", "+agents.mine._target_=my_contextual.Gradient"]
    ray = "cluster.workers=2", "tracking=none", "figures=false", "output=ray"
    run_command("launch", "+exp=contextual_data", *overrides, *ray)
    assert read_summary("ray")["agents"] == run("contextual_data", *overrides).agents
