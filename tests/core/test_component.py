"""Parameters are converted and validated, and determine the digest."""

import dataclasses
import pickle

import numpy as np
import pytest

from framework.core.component import Component, Count, Probability, compiled
from framework.core.errors import ComponentError, ConfigError
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB1


class Settings(Component):
    count: Count = 1
    fraction: Probability = 0.5
    rule: Rule = UCB1()
    optional_rule: Rule | None = None
    rules: dict[str, Rule] = dataclasses.field(default_factory=dict)


def test_values_are_converted_and_frozen():
    settings = Settings(count=1e5, fraction=np.float32(0.25))
    assert (type(settings.count), settings.count, settings.fraction) == (int, 100_000, 0.25)
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.count = 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("count", value) for value in (0, 1.5, True, "many", 2**63)),
        *(("fraction", value) for value in (1.01, float("nan"), None)),
        ("rule", "ucb1"),
        ("rule", UCB1),
        ("optional_rule", "ucb1"),
        ("rules", {"one": Settings()}),
    ],
)
def test_invalid_value_error_names_parameter(name, value):
    with pytest.raises(ConfigError, match=f"^{name}"):
        Settings(**{name: value})


def test_invalid_class_definitions_are_rejected():
    with pytest.raises(ComponentError, match="Declare each parameter as a field"):
        type("UserComponent", (Component,), {"__init__": lambda self: None})
    with pytest.raises(ComponentError, match="subclass of a framework class"):
        compiled(dict)


def test_compiled_decorator_is_not_inherited():
    undecorated = type("Undecorated", (UCB1,), {})
    decorated = compiled(type("Decorated", (UCB1,), {}))
    child = type("Child", (decorated,), {})
    assert [cls().is_compiled for cls in (UCB1, undecorated, decorated, child)] == [True, False, True, False]


def test_digest_depends_on_parameters_and_survives_pickling():
    digests = [Settings(**values).digest for values in ({}, {"count": 2}, {"rule": UCB1(c=1)})]
    assert len(set(digests)) == 3
    assert pickle.loads(pickle.dumps(Settings(count=2.0))).digest == digests[1]
