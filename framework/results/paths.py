"""Confines file access to a result directory, whose content is untrusted."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from framework.core.errors import RegretlabError


def check_file_name(name: object, description: str) -> None:
    """Reject a `name` that is not exactly one path component. `description` names its source."""
    if not isinstance(name, str) or name in ("", ".", "..") or re.search(r"[/\\\0]", name):
        raise RegretlabError(f"{description} {name!r} is not a plain file name, so it is not used as a path.")


def check_subdirectory(directory: Path, relative_path: str, description: str) -> None:
    """Reject a `relative_path` that is absolute, contains `..` or passes through a symbolic link."""
    for name in relative_path.split("/"):
        check_file_name(name, f"{description} {relative_path!r} is refused:")
        directory /= name
        _check_file_type(directory)


def check_entries(directory: Path, names: Iterable[str]) -> None:
    """Reject symbolic links and special files among the entries `names` of `directory`, at any depth."""
    for name in names:
        if _check_file_type(path := directory / name):
            check_entries(path, os.listdir(path))


def _check_file_type(path: Path) -> bool:
    """Accept a regular file, a directory or a missing path. Returns whether it is a directory."""
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return False
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        file_type = "a symbolic link" if stat.S_ISLNK(mode) else "a special file"
        raise RegretlabError(
            f"{path} is {file_type}, which could lead outside the result directory. "
            "Delete it, or replace it with a copy of its content."
        )
    return stat.S_ISDIR(mode)
