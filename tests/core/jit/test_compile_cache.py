"""Cached kernels are never stale and are reused if unchanged; compile errors name the line of user code."""

import os
import subprocess
import sys
import time
import types
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from framework.core.component import Component, Constant, compiled
from framework.core.errors import ComponentError
from framework.core.jit import compile_cache
from framework.core.jit.kernel import Kernel

PLUGIN = """
from framework.core.component import Component, compiled
import dependency
from dependency import get_imported_value

OFFSET = 1

def compute_term(x):
    return x + 10

@compiled
class UserComponent(Component):
    def compute_value(self, x):
        return compute_term(x) + OFFSET + dependency.get_attribute_value() + get_imported_value() + dependency.SCALE
"""
DEPENDENCY = (
    "SCALE = 10000\ndef get_attribute_value():\n    return 100\ndef get_imported_value():\n    return 1000\n"
)
SCRIPT = """
from framework.core.jit.kernel import Kernel
from plugin import UserComponent

@Kernel
def call_component(component, x):
    return component.compute_value(x)

print(call_component(UserComponent(), 0), sum(call_component.bind(UserComponent(), 0).stats.cache_hits.values()))
"""
CELL = """
from typing import NamedTuple
from framework.core.component import Component, compiled

class Pair(NamedTuple):
    left: int
    right: int

    @property
    def total(self):
        return self.left + self.right

STEP = {step}

@compiled
class UserComponent(Component):
    def get_initial_state(self):
        return Pair(0, 0)

    def compute_value(self, pair):
        return Pair(pair.right, pair.left + STEP)
"""


@Kernel
def call_component(component, x):
    return component.compute_value(x)


@Kernel
def call_repeatedly(component, state, count):
    for _ in range(count):
        state = component.compute_value(state)
    return state[0] + state[1]


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRETLAB_CACHE", str(tmp_path / "cache"))


def start_script():
    return subprocess.Popen([sys.executable, "-B", "script.py"], stdout=subprocess.PIPE, text=True)


def read_output(process):
    """Return the printed integers: each kernel's result, and 1 if it was loaded from the disk cache."""
    return tuple(map(int, process.communicate()[0].split()))


def test_edits_invalidate_cache_and_unchanged_code_compiles_once():
    for name, source in {"plugin": PLUGIN, "dependency": DEPENDENCY, "script": SCRIPT}.items():
        Path(f"{name}.py").write_text(source)
    concurrent_processes = [start_script(), start_script()]
    assert sorted(map(read_output, concurrent_processes)) == [(11111, 0), (11111, 1)]
    edits = [
        ("plugin.py", "OFFSET = 1", "OFFSET = 2", 11112),
        ("plugin.py", "x + 10", "x + 20", 11122),
        ("dependency.py", "return 100\n", "return 200\n", 11222),
        ("dependency.py", "return 1000\n", "return 2000\n", 12222),
        ("dependency.py", "SCALE = 10000", "SCALE = 20000", 22222),
    ]
    for file, old, new, expected in edits:
        Path(file).write_text(Path(file).read_text().replace(old, new))
        assert read_output(start_script()) == (expected, 0), new


def test_classes_with_same_name_do_not_share_code():
    def create_component(offset):
        @compiled
        class Same(Component):
            def compute_value(self, x):
                return x + offset

        return Same()

    assert [call_component(create_component(offset), 0) for offset in (1, 2, 1)] == [1, 2, 1]


def test_notebook_cell_can_be_rerun_with_or_without_changes(monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for step, count in ((1, 3), (1, 3), (2, 3), (1, 3)):
        exec(CELL.format(step=step), vars(notebook))
        component = notebook.UserComponent()
        assert call_repeatedly(component, component.get_initial_state(), count) == step * count
        assert call_component(component, component.get_initial_state()) == (0, step)
    notebook.STEP = 5
    assert call_repeatedly(notebook.UserComponent(), component.get_initial_state(), 3) == 15


def test_redefined_class_compiles_in_new_kernel(monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    exec(CELL.format(step=7), vars(notebook))
    assert call_component(notebook.UserComponent(), notebook.Pair(0, 0)) == (0, 7)
    exec(CELL.format(step=7), vars(notebook))
    assert call_repeatedly(notebook.UserComponent(), notebook.Pair(0, 0), 3) == 21


def test_stale_instance_cannot_cache_new_code_under_old_digest():
    first, second = {"__name__": __name__}, {"__name__": __name__}
    for namespace in (first, second):
        exec(CELL.format(step=11), namespace)
    old = first["UserComponent"]()
    assert call_component(old, old.get_initial_state()) == (0, 11)
    first["STEP"] = 12
    with pytest.raises(ComponentError, match="Create a new instance"):
        call_repeatedly(old, old.get_initial_state(), 1)
    assert call_repeatedly(second["UserComponent"](), old.get_initial_state(), 1) == 11


def test_named_tuples_with_same_name_keep_their_field_order():
    def create_and_run(fields):
        pair = NamedTuple("Pair", [(field, int) for field in fields])

        @compiled
        class Left(Component):
            def compute_value(self, pair):
                return pair.left

        return call_component(Left(), pair(1, 2))

    assert (create_and_run(["left", "right"]), create_and_run(["right", "left"])) == (1, 2)


def test_parameters_are_data_unless_constant():
    @compiled
    class Line(Component):
        slope: Constant[int] = 1
        offset: float = 0.0

        def compute_value(self, x):
            return self.slope * x + self.offset

    assert [call_component(line, 10) for line in (Line(), Line(offset=0.5), Line(slope=2))] == [10, 10.5, 20]
    assert (
        call_component.bind(Line(), 0)
        is call_component.bind(Line(offset=0.5), 0)
        is not call_component.bind(Line(slope=2), 0)
    )


class Interpreted(Component):
    def compute_value(self, x):
        return len(Path(str(x)).name)


@compiled
class Uncompilable(Component):
    def compute_value(self, x):
        return len(Path(str(x)).name)


def test_undecorated_class_is_interpreted_and_compile_error_names_line():
    assert (
        call_component(Interpreted(), 123) == 3
        and call_component.bind(Interpreted(), 0) is call_component.__wrapped__
    )
    line = Uncompilable.compute_value.__code__.co_firstlineno + 1
    with pytest.raises(
        ComponentError, match=rf"Uncompilable .*test_compile_cache.py, line {line}:"
    ) as raised:
        call_component(Uncompilable(), 0)
    assert "remove @compiled" in str(raised.value) and len(str(raised.value).splitlines()) == 2


def test_user_code_may_allocate_and_is_bounds_checked():
    @compiled
    class Lookup(Component):
        def compute_value(self, x):
            return np.arange(3)[x]

    assert call_component(Lookup(), 2) == 2
    with pytest.raises(IndexError):
        call_component(Lookup(), 3)


def test_boolean_converts_to_float():
    @compiled
    class IsPositive(Component):
        def compute_value(self, x):
            return float(x > 0)

    assert (call_component(IsPositive(), 1), call_component(IsPositive(), 0)) == (1.0, 0.0)


def test_eviction_deletes_oldest_entries_and_keeps_recently_used(monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_ENTRIES", 1)
    for name, age in {"old": 10**5, "recent": 10, "new": 0}.items():
        (compile_cache.get_cache_directory() / name).mkdir(parents=True)
        os.utime(compile_cache.get_cache_directory() / name, (time.time() - age,) * 2)
    compile_cache.evict_entries()
    assert {path.name for path in compile_cache.get_cache_directory().iterdir()} == {"recent", "new"}
    with compile_cache.mark_compiling():
        assert compile_cache.is_compiling()
    assert not compile_cache.is_compiling()


def test_recursion_across_signatures_works_in_second_process():
    Path("plugin.py").write_text(
        "from framework.core.component import Component, compiled\n"
        "def count_down(x, steps):\n"
        "    return steps if x == 0 else count_down(x - 1, steps + 1)\n"
        "@compiled\n"
        "class UserComponent(Component):\n"
        "    def compute_value(self, x):\n"
        "        return count_down(x + 3, 0)\n"
    )
    Path("script.py").write_text(SCRIPT)
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "script.py"], text=True).split()[0] == "3"


def test_edit_recompiles_only_dependent_kernels():
    source = (
        "from framework.core.component import Component, compiled\nfrom loop import call_component\n"
        "def compute_term(): return 1\n"
        "@compiled\nclass Dependent(Component):\n    def compute_value(self): return compute_term()\n"
        "@compiled\nclass Independent(Component):\n    def compute_value(self): return 7\n"
        "for component in Dependent(), Independent():\n"
        "    print(call_component(component), len(call_component.bind(component).stats.cache_hits))\n"
    )
    Path("loop.py").write_text(
        "from framework.core.jit.kernel import Kernel\n"
        "@Kernel\ndef call_component(component): return component.compute_value()\n"
    )
    Path("script.py").write_text(source)
    assert read_output(start_script()) == (1, 0, 7, 0)
    Path("script.py").write_text("# every line moves\n" + source.replace("return 1", "return 2"))
    assert read_output(start_script()) == (2, 0, 7, 1)


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:100], lambda data: b"", lambda data: data[:-9] + bytes(9)]
)
def test_corrupt_entry_is_recompiled(corrupt):
    for name, source in {"plugin": PLUGIN, "dependency": DEPENDENCY, "script": SCRIPT}.items():
        Path(f"{name}.py").write_text(source)
    assert read_output(start_script()) == (11111, 0)
    [entry] = Path("cache").rglob("*.nbc")
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert [read_output(start_script()) for _ in range(2)] == [(11111, 0), (11111, 1)]


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_unusable_cache_costs_only_a_compilation(fault):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n" * (fault == "full")
    for name, source in {"plugin": PLUGIN, "dependency": DEPENDENCY, "script": limit + SCRIPT}.items():
        Path(f"{name}.py").write_text(source)
    if fault == "unwritable":
        Path("cache").touch()  # permission bits would not stop root
    assert [read_output(start_script()) for _ in range(2)] == [(11111, 0)] * 2


def test_edited_overload_is_recompiled():
    Path("script.py").write_text(SCRIPT)
    for value in (1, 2):
        Path("plugin.py").write_text(
            "from numba.extending import overload\nfrom framework.core.component import Component, compiled\n"
            f"def get_value(): pass\n@overload(get_value)\ndef implement(): return lambda: {value}\n"
            "@compiled\nclass UserComponent(Component):\n    def compute_value(self, x): return get_value()\n"
        )
        assert read_output(start_script()) == (value, 0)


def test_annotations_may_name_type_checking_imports():
    type Scale = float

    def double(x: Missing) -> Missing:  # noqa: F821
        return 2 * x

    @compiled
    class Scaled(Component):
        scale: Scale = 1.5
        source: Missing | None = None  # noqa: F821

        def compute_value(self, x: Missing) -> float:  # noqa: F821
            return self.scale * double(x)

    assert call_component(Scaled(scale="2"), 3) == 12
