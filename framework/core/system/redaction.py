"""Redacts credentials from everything that is displayed, logged or stored."""

import os
import re
from collections.abc import Callable

REDACTED = "***"
_SECRET_WORD = (
    r"password|passwd|pwd|passphrase|token|secret|credentials?|authorization"
    r"|(?:api|access|private|secret|auth)[_-]?key"
)
_SECRET_NAME = re.compile(rf"(?:^|[_.-])(?:{_SECRET_WORD})$", re.I)
_SECRET_VARIABLE = re.compile(r"PASSWORD|TOKEN|SECRET|ACCESS_KEY|API_KEY")
_PATTERNS = (
    r"(?<=://)(?P<secret>[^\s/:@]*:\S*|[^\s/]+)@",  # the user and password of a URI
    r"(?i)[?&;][\w-]*(?:password|passwd|pwd|token|secret|key|sig)[\w-]*=(?P<secret>[^\s&;'\"]+)",  # its query
    rf"(?i)(?<![^\W_])(?:{_SECRET_WORD})=['\"]*(?P<secret>[^\s&;,'\")]+)",  # an override, a repr or a DSN
)
_ENVIRONMENT_REFERENCE = re.compile(r"\\?\$\{oc\.env:\w+\}")
_MIN_LENGTH = 4
_MIN_UNDELIMITED_LENGTH = 8
_registered_secrets: set[str] = set()


def is_secret_name(name: str) -> bool:
    """Return whether a parameter or an environment variable is named like a credential."""
    return bool(_SECRET_NAME.search(name) or _SECRET_VARIABLE.search(name))


def register_secret(value: str) -> None:
    """Redact `value` wherever it appears, unless it has under four characters and so would match ordinary text."""
    if len(value) >= _MIN_LENGTH:
        _registered_secrets.add(value)


def clear_registered_secrets() -> None:
    _registered_secrets.clear()


def redact_secrets(text: str) -> str:
    """Replace each credential in `text` by `REDACTED`."""
    return replace_secrets(text, lambda _: REDACTED)


def replace_secrets(text: str, get_replacement: Callable[[str], str]) -> str:
    """Replace credentials in URIs and assignments, registered secrets, and those of the environment."""
    spans = [
        match.span("secret")
        for pattern in _PATTERNS
        for match in re.finditer(pattern, text)
        if not _ENVIRONMENT_REFERENCE.fullmatch(match["secret"])
    ]
    for secret in (*_registered_secrets, *_get_environment_secrets()):
        if secret in text:
            needs_boundary = len(secret) < _MIN_UNDELIMITED_LENGTH
            pattern = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])" if needs_boundary else re.escape(secret)
            spans += [match.span() for match in re.finditer(pattern, text)]
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    for start, end in reversed(merged):
        text = text[:start] + get_replacement(text[start:end]) + text[end:]
    return text


def _get_environment_secrets() -> list[str]:
    values = (os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name))
    return [value for value in values if len(value) >= _MIN_UNDELIMITED_LENGTH and not value.isdigit()]
