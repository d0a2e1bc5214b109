"""The baseline for sweeps: Hydra's basic launcher on a script that only logs a finished result to MLflow.

It computes nothing and writes no result. It logs the run recorded in `logged.json` of `+source=DIRECTORY`.
"""

import json
import os
import time
from functools import cache
from pathlib import Path
from typing import Any

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import hydra
import mlflow
from mlflow.entities import Metric


@cache
def read_recorded_run(directory: str) -> dict[str, Any]:
    mlflow.set_tracking_uri("sqlite:///bare.db")
    return json.loads(Path(directory, "logged.json").read_text())


@hydra.main(version_base="1.3")
def main(config: Any) -> None:
    logged, now = read_recorded_run(config.source), int(time.time() * 1000)
    with mlflow.start_run(tags=logged["tags"]) as run:
        mlflow.log_params(logged["params"])
        points = [Metric(key, value, now, step) for key, value, step in logged["points"]]
        mlflow.MlflowClient().log_batch(run.info.run_id, metrics=points)
        mlflow.log_artifacts(logged["files"])


if __name__ == "__main__":
    main()
