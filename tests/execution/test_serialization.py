"""Users' classes on Ray workers: annotations that cannot be evaluated, and values that cannot be pickled."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from framework import MCTS, RegretlabError, Rollout
from framework.execution.ray.serialization import deserialize, serialize, serialize_component

ANNOTATED = """
import dataclasses, threading
from typing import TYPE_CHECKING, NamedTuple
from framework import Policy, compiled
from framework.core.component import Constant, Struct
from framework.core.type_hints import get_field_types

if TYPE_CHECKING:
    from absent import Arm, History, Random

UNUSED = threading.Lock()
type Index = Arm | int

class Pair(NamedTuple):
    first: Arm
    second: Index

@dataclasses.dataclass
class Box:
    value: Arm
    alias: Index = 0

    @property
    def arm(self) -> Arm:
        return self.value

class State(Struct):
    size: Constant[int]
    arm: Arm

def identity[T: Arm](value: T) -> T:
    return value

def get_second(pair: Pair, history: History) -> Index:
    return identity(pair.second)

@compiled
class Compiled(Policy):
    def choose(self, history: History, rng: Random) -> Arm:
        return get_second(Pair(0, 1), history)

class Plain(Policy):
    @staticmethod
    def wrap(arm: Arm) -> Box:
        return Box(arm)

    def choose(self, history: History, rng: Random) -> Arm:
        assert get_field_types(State)["size"] == Constant[int]
        return self.wrap(get_second(Pair(0, 1), history)).arm
"""
SCRIPT = """
import json, sys, threading
import framework
sys.path.append("hidden")  # workers cannot import from here
import lazy, postponed

class Locked(framework.Policy):
    lock = threading.Lock()
    def choose(self, history, rng):
        return 0

def raise_error():
    raise ValueError("not on a worker")

class Handle:
    def __reduce__(self):
        return raise_error, ()

class Unloadable(framework.Policy):
    handle = Handle()
    def choose(self, history, rng):
        return 0

def launch(agents):
    overrides = "env.means=[0.9,0.1] runs=2 horizon=10 cluster=remote tracking=none figures=false"
    try:
        result = framework.run("bandit_bernoulli", *overrides.split(), agents=agents, quiet=True)
    except framework.RegretlabError as error:
        return str(error)
    return {label: agent["regret"]["mean"] for label, agent in result.agents.items()}

from framework.execution.ray.local_cluster import start_local_cluster
with start_local_cluster(1):
    agents = {m.__name__ + name: getattr(m, name) for m in (lazy, postponed) for name in ("Compiled", "Plain")}
    print(json.dumps([launch(agents), launch([Locked]), launch([Unloadable])]))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The regrets or the error message of three launches that share one Ray."""
    directory = tmp_path_factory.mktemp("serialization")
    Path(directory, "hidden").mkdir()
    Path(directory, "hidden/lazy.py").write_text(ANNOTATED)
    Path(directory, "hidden/postponed.py").write_text(f"from __future__ import annotations\n{ANNOTATED}")
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=directory, capture_output=True, text=True, timeout=400
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_type_checking_annotations_work_on_workers(outcomes):
    labels = "lazyCompiled", "lazyPlain", "postponedCompiled", "postponedPlain"
    assert outcomes[0] == pytest.approx(dict.fromkeys(labels, 8.0))


def test_unpicklable_component_fails_with_its_attribute(outcomes):
    assert outcomes[1].startswith("Locked cannot be pickled for the workers, because of `lock` (TypeError")


def test_component_that_cannot_be_unpickled_fails_with_the_cause(outcomes):
    assert outcomes[2].startswith("Unloadable cannot be unpickled") and "not on a worker" in outcomes[2]


def test_pickling_error_names_nested_component_and_path():
    class Connection:
        def __init__(self):
            self.guard = threading.Lock()

    class Remote(Rollout):
        connection = Connection()

    with pytest.raises(RegretlabError, match=r"Remote cannot be pickled .* `connection -> guard`"):
        serialize_component(MCTS(rollout=Remote()))


def test_arrays_are_not_copied_into_the_pickle():
    array = np.arange(100_000)
    assert np.shares_memory(deserialize(serialize({"array": array}))["array"], array)
