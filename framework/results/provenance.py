"""The information needed to reproduce a result: the command, the code and the package versions."""

import platform
import subprocess
from importlib import metadata

from framework.core.code_digest import get_package_digest
from framework.core.system.redaction import redact_secrets
from framework.results.result import JsonObject

_PACKAGES = ("regretlab", "numpy", "numba", "scipy", "pandas", "ray", "hydra-core", "mlflow")
_OPTIONAL_PACKAGES = ("scikit-learn", "gymnasium", "open_spiel", "jax")


def collect_provenance(command: str) -> JsonObject:
    commit = _run_git("rev-parse", "HEAD")
    versions = {"python": platform.python_version(), **{name: _get_version(name) for name in _PACKAGES}}
    versions |= {name: version for name in _OPTIONAL_PACKAGES if (version := _get_version(name))}
    return {
        "command": redact_secrets(command),
        "git_commit": commit,
        "git_dirty": None
        if commit is None
        else bool(_run_git("status", "--porcelain", "--untracked-files=no")),
        "source_digest": get_package_digest(),
        "versions": versions,
    }


def _get_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _run_git(*arguments: str) -> str | None:
    """Return the output of git in the working directory, or None if it fails."""
    try:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    except OSError, subprocess.SubprocessError:
        return None
