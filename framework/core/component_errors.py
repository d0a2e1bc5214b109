"""Converts a component's exception into a short error that names the component and the line of user code."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from framework.core.code_digest import LIBRARY_DIRECTORIES, PACKAGE_DIRECTORY, is_builtin
from framework.core.component import Component, get_display_name
from framework.core.errors import ComponentError, ConfigError, RegretlabError, format_error


def wrap_component_error(error: Exception, location: str, *components: Component) -> ComponentError:
    """Return an error that names `components`, the `location` (such as "in run 3") and the line of user code."""
    if isinstance(error, OSError) and not format_user_line(error):  # such as a full disk
        return ComponentError(format_error(error))
    parts = [
        part
        for component in components
        for part in component.iterate_parts()
        if part is component or not is_builtin(type(part))
    ]
    cause = str(error) if isinstance(error, RegretlabError) else f"{type(error).__name__}: {error}"
    return ComponentError(
        f"{' with '.join(map(get_display_name, parts))} failed {location}: {cause}{format_user_line(error)}"
    )


@contextmanager
def wrap_component_errors(location: str, *components: Component) -> Iterator[None]:
    """Wrap any exception from the body with `wrap_component_error`. A `ConfigError` propagates unchanged."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        raise wrap_component_error(error, location, *components) from error


def wrap_system_exit(error: SystemExit) -> ComponentError:
    return ComponentError(f"A component called sys.exit({error.code!r}).{format_user_line(error)}")


def format_user_line(error: BaseException) -> str:
    """Format the innermost user frame of the traceback as a new line, or return "" if there is none."""
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if not frame.filename.startswith(
            (str(PACKAGE_DIRECTORY), "<frozen", "<string>", *LIBRARY_DIRECTORIES)
        ):
            return f"\n  {Path(frame.filename).name}, line {frame.lineno}: {frame.line}"
    return ""
