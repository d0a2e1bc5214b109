"""The errors that are reported as a message, without a traceback."""

import errno
import sqlite3
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from framework.core.system.redaction import redact_secrets


class RegretlabError(Exception):
    """The base class of the errors that a user can correct: an invalid config, input file or component.

    The message names the cause, with credentials redacted.
    """

    def __str__(self) -> str:
        return redact_secrets(super().__str__())


class ConfigError(RegretlabError, ValueError):
    """A config key is unknown or its value is invalid. `key` is the dotted path relative to the raiser."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(key, message)
        self.key = key
        self.message = message

    def __str__(self) -> str:
        return redact_secrets(f"{self.key}: {self.message}" if self.key else self.message)

    def with_key_prefix(self, parent: str) -> ConfigError:
        """Return a copy of this error whose key is prefixed with `parent`."""
        return ConfigError(".".join(filter(None, (parent, self.key))), self.message)


class ComponentError(RegretlabError):
    """A component raised an exception, violated its contract or failed to compile."""


@contextmanager
def prefix_config_key(key: str) -> Iterator[None]:
    """Prefix `key` to the key of any `ConfigError` raised in the body."""
    try:
        yield
    except ConfigError as error:
        raise error.with_key_prefix(key) from error.__cause__


def format_error(error: BaseException) -> str:
    """Return the message for a failed job. Only an internal error includes a traceback."""
    if isinstance(error, RegretlabError):
        return str(error)
    if isinstance(error, OSError | sqlite3.OperationalError):
        error_number = getattr(error, "errno", None)
        is_disk_error = error_number in (
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EFBIG,
        ) or "disk" in str(error)
        cause = "The disk is full or failing" if is_disk_error else "A file could not be read or written"
        advice = "What was stored is intact; the same command with the same output resumes."
        return redact_secrets(f"{cause}: {error}. {advice}")
    return redact_secrets("".join(traceback.format_exception(error)))


def format_suggestions(invalid_name: object, allowed_names: Iterable[str]) -> str:
    """Return the closest match to `invalid_name` and all `allowed_names`, to end an error message."""
    names = sorted(allowed_names)
    nearest = get_close_matches(str(invalid_name).lower(), names, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}Allowed: {', '.join(names) or 'nothing'}."
