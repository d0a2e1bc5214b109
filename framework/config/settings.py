"""The keys that set where a launch runs and where its results are stored. They never affect the results."""

from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from framework.core.component import Component
from framework.core.errors import ConfigError


class Cluster(Component):
    mode: Literal["local", "inline", "remote"] = "local"
    workers: Annotated[int, Interval(ge=1, le=100_000)] | None = None
    """The number of actors, with one CPU each. By default, one for every available CPU."""
    address: str | None = None
    """HOST:PORT of the head node. By default `RAY_ADDRESS`, or else the cluster on this machine."""

    def validate(self) -> None:
        if self.address and self.mode != "remote":
            raise ConfigError("address", f"{self.address!r} needs cluster=remote, not cluster={self.mode}.")
        if self.mode == "inline" and self.workers not in (None, 1):
            raise ConfigError("workers", f"{self.workers} is not allowed: cluster=inline is one process.")


class Tracking(Component):
    mode: Literal["mlflow", "none"] = "mlflow"
    uri: str | None = None
    """By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working directory."""
    experiment: str | None = None
    """The MLflow experiment. By default, the launch's `name`."""


class Settings(Component):
    name: str = "experiment"
    cluster: Cluster = Cluster()
    tracking: Tracking = Tracking()
    output: str | None = None
    figures: bool | None = None
    """By default on for a single launch, and off for the jobs of a sweep."""
    tune: bool = False

    @property
    def output_path(self) -> Path | None:
        return Path(self.output).expanduser() if self.output else None

    @property
    def has_figures(self) -> bool:
        """Whether a single launch, or the comparison of a sweep, has figures."""
        return self.figures is not False
