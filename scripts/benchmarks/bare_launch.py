"""The baseline for start-up: start Ray and two actors, log one MLflow run, and nothing else."""

import os

from framework.execution.ray.local_cluster import import_isolated_ray

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.urandom(32).hex())

with import_isolated_ray(loopback=True) as ray:
    import mlflow

    @ray.remote(num_cpus=1)
    class Actor:
        def get_one(self) -> int:
            return 1

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    actors = [Actor.remote() for _ in range(2)]  # type: ignore[attr-defined]
    total = sum(ray.get([actor.get_one.remote() for actor in actors]))
    mlflow.set_tracking_uri("sqlite:///bare.db")
    with mlflow.start_run():
        mlflow.log_metric("total", total)
    ray.shutdown()
