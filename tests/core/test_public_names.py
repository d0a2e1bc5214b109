"""The public names are typed for editors and type checkers, and imported lazily at run time."""

import ast
import importlib
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import framework

PROJECT_ROOT = Path(__file__).parents[2]


def test_type_checking_imports_match_runtime_names():
    tree = ast.parse(Path(framework.__file__).read_text())
    [block] = [
        node for node in tree.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ]
    modules = {alias.name: statement.module for statement in block.body for alias in statement.names}
    assert sorted(modules) == sorted(framework.__all__) == sorted(framework._MODULES) == dir(framework)
    for name, module in modules.items():
        assert getattr(framework, name) is getattr(importlib.import_module(module), name)


def test_import_loads_no_submodule_or_dependency():
    code = "import sys, framework; print(*(name for name in sys.modules if name.startswith(('framework', 'numpy'))))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT_ROOT, text=True).split()
    assert loaded == ["framework"]


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'Polcy'"):
        _ = framework.Polcy


def test_wheel_contains_py_typed_marker(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=PROJECT_ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "framework/py.typed" in archive.namelist()
