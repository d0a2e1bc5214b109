"""Every test runs in an empty directory, with Ray and MLflow set to address nothing but loopback."""

import os

import pytest
from hypothesis import HealthCheck, settings

from framework.execution.ray.local_cluster import LOOPBACK_VARIABLES, NO_REPORTING_VARIABLES
from framework.tracking.store import PRIVACY_ENVIRONMENT

os.environ.update(NO_REPORTING_VARIABLES | LOOPBACK_VARIABLES | PRIVACY_ENVIRONMENT)
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """`framework.run` in this process, with no tracking and, by default no figures."""
    import framework

    def run_inline(name, *overrides, **values):
        return framework.run(
            name, "cluster=inline", "tracking=none", "figures=false", *overrides, quiet=True, **values
        )

    return run_inline
