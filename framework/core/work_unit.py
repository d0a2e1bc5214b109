"""Work units: pure functions of a config and a seed, whose outputs can be stored and recomputed."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from framework.core.code_digest import digest_values, get_package_digest, is_builtin
from framework.core.component import Component

KEY_BYTES = 16
type Arrays = dict[str, np.ndarray]


class WorkUnit(NamedTuple):
    """A call `function(*args)` that returns named numeric arrays: a summary, never a record of every step.

    Arrays of durations have names that end in `seconds`. All other arrays depend only on `args`.
    """

    function: Callable[..., Arrays]
    args: tuple[object, ...]
    """Components, which are sent to each worker once, and small plain values."""
    estimated_seconds: float
    """The approximate run time, used for the progress bar and for batching short units."""
    tag: Any = None
    """An identifier that is returned to the experiment with the output. It is not part of the key."""
    in_driver: bool = False
    """Whether it runs in the driver rather than on a worker, as training does to use the driver's GPU."""

    @property
    def depends_on_user_code(self) -> bool:
        components = (arg for arg in self.args if isinstance(arg, Component))
        return not is_builtin(self.function) or any(arg.code_dependencies.has_user_code for arg in components)

    def compute_key(self) -> bytes:
        """Return a key that two units share only if their code, parameters and input data are equal."""
        function = self.function
        code = (
            f"{function.__module__}.{function.__qualname__}"
            if is_builtin(function)
            else digest_values(function).digest
        )
        args = [arg.digest if isinstance(arg, Component) else arg for arg in self.args]
        if not all(type(arg) in (str, int, float, bool, range) for arg in args):
            args = [digest_values(args).digest]
        return hashlib.sha256(repr((get_package_digest(), code, args)).encode()).digest()[:KEY_BYTES]


class ProgressUpdate(NamedTuple):
    """Intermediate results that an experiment yields between stages, to be displayed and logged immediately."""

    fraction: float
    message: str
    curve_rows: list[dict[str, Any]]
    """Rows of the result's curves table."""


type Stage = Callable[[], Iterable[WorkUnit]]
"""Generates units that can run in parallel. It is called repeatedly, so that they need not be kept in memory."""

type StageOutputs = Iterator[tuple[Any, Arrays]]
"""The tag and output of each unit of a stage, in the stage's order regardless of completion order."""


def concatenate_arrays(parts: Sequence[Mapping[str, np.ndarray]]) -> Arrays:
    """Concatenate the arrays of each name across `parts`."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def group_outputs(outputs: StageOutputs) -> dict[Any, list[Arrays]]:
    """Group `outputs` by tag; an absent tag maps to []. Array names are sorted, as the store loses their order."""
    parts = defaultdict(list)
    for tag, arrays in outputs:
        parts[tag].append(dict(sorted(arrays.items())))
    return parts


def concatenate_by_tag(outputs: StageOutputs) -> dict[Any, Arrays]:
    return {tag: concatenate_arrays(parts) for tag, parts in group_outputs(outputs).items()}


def split_into_blocks(run_count: int, block_size: int) -> Iterator[range]:
    """Split `range(run_count)` at multiples of `block_size`, so adding runs leaves full blocks unchanged."""
    return (range(start, min(start + block_size, run_count)) for start in range(0, run_count, block_size))


def get_block_size(seconds_per_run: float, target_seconds: float = 0.3, max_size: int = 2**16) -> int:
    """Return how many runs take about `target_seconds` seconds, clipped to the range 1 to `max_size`."""
    return max(1, min(int(target_seconds / seconds_per_run), max_size))
