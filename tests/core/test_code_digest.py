"""A digest changes exactly when the referenced code or data changes."""

import sys
import types

import pytest

from framework.core.component import Component

DEPENDENCY_SOURCES = {
    "array": "TABLE = np.array([{n}])\ndef f(): return TABLE[0]",
    "dict": "TABLE = {{'a': [{n}]}}\ndef f(): return TABLE['a']",
    "default": "def f(x={n}): return x",
    "closure": "f = (lambda n: lambda: n)({n})",
    "cached": "@functools.cache\ndef f(): return {n}",
    "partial": "f = functools.partial(max, {n})",
    "static method": "class A:\n  @staticmethod\n  def g(): return {n}\nf = lambda: A.g()",
    "class method": "class A:\n  @classmethod\n  def g(cls): return {n}\nf = lambda: A.g()",
    "operator": "class A:\n  def __getitem__(self, key): return {n}\nf = lambda: A()[0]",
    "constructor": "class A:\n  def __new__(cls): return {n}\nf = lambda: A()",
    "instance": "a = types.SimpleNamespace(x={n})\nf = lambda: a.x",
    "dataclass": "@dataclasses.dataclass\nclass A:\n  x: int = {n}\nf = lambda: A().x",
    "factory": "@dataclasses.dataclass\nclass A:\n  x: int = dataclasses.field(default_factory=lambda: {n})\n"
    "f = lambda: A().x",
    "tuple default": "class A(typing.NamedTuple):\n  x: int = {n}\nf = lambda: A().x",
    "tuple method": "class A(typing.NamedTuple):\n  x: int\n  def g(self): return {n}\na = A(0)\n"
    "f = lambda: a.g()",
    "enum": "class A(enum.IntEnum):\n  X = {n}\nf = lambda: A.X",
}


@pytest.mark.parametrize("dependency", DEPENDENCY_SOURCES)
def test_digest_covers_referenced_values_but_not_comments(dependency, monkeypatch):
    def compute_digest(number, comment=""):
        module = types.ModuleType("user_module")
        monkeypatch.setitem(sys.modules, "user_module", module)
        module.Component = Component
        source = f"import dataclasses, enum, functools, types, typing, numpy as np\n{DEPENDENCY_SOURCES[dependency]}"
        source = comment + source.format(n=number)
        exec(f"{source}\nclass UserComponent(Component):\n  g = lambda _: f()", vars(module))
        return module.UserComponent().digest

    assert compute_digest(1) == compute_digest(1, "# moved down a line\n") != compute_digest(2)
