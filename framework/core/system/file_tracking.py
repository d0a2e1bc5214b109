"""Records the files that users' code depends on: its loaded modules, and the data files that it opens.

Python's audit events show every file opened through Python. Files that native code opens are not seen.
"""

import os
import sys
from functools import cache, lru_cache
from types import FrameType
from typing import Any

from framework.core.code_digest import LIBRARY_DIRECTORIES, PACKAGE_DIRECTORY, is_user_module

_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
_PACKAGE_PREFIX = f"{PACKAGE_DIRECTORY}{os.sep}"
_read_paths: set[str] = set()
_written_paths: set[str] = set()


@cache
def start_file_tracking() -> None:
    """Install the audit hook, once. It slows Python slightly, so only users' code triggers this."""
    sys.addaudithook(_record_open)


def get_dependency_paths() -> set[str]:
    """Return the files that this process's user code came from or has read, except those that it writes."""
    return (_read_paths - _written_paths) | _find_module_paths(tuple(sys.modules), os.getcwd())


@lru_cache(maxsize=1)
def _find_module_paths(names: tuple[str, ...], working_directory: str) -> set[str]:
    """The main script is excluded: it also holds launch settings and plotting code."""
    modules: list[Any] = [sys.modules.get(name) for name in names]
    return {module.__file__ for module in modules if is_user_module(module) and module.__name__ != "__main__"}


def _record_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" and event != "sqlite3.connect":
        return
    if isinstance(arguments[0], str | bytes | os.PathLike) and _is_opened_by_component(
        sys._getframe().f_back
    ):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not path.startswith((*_SYSTEM_DIRECTORIES, *LIBRARY_DIRECTORIES)):
            (_written_paths if is_written else _read_paths).add(path)


def _is_opened_by_component(frame: FrameType | None) -> bool:
    """Return whether the innermost non-library caller is user code, in a component or called by this package."""
    has_user_frame = False
    while frame:
        filename = frame.f_code.co_filename
        if filename.startswith(_PACKAGE_PREFIX):
            return has_user_frame
        if filename.startswith("<frozen importlib") and not has_user_frame:
            return False
        if not filename.startswith(("<frozen", *LIBRARY_DIRECTORIES)):
            has_user_frame = True
            if hasattr(type(frame.f_locals.get("self")), "config_name"):
                return True
        frame = frame.f_back
    return False
