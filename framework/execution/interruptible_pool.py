"""The pool of `cluster=inline`, in which Ctrl-C also ends an endless loop in a user's compiled code."""

import sys
from functools import partial

from framework.core.code_digest import is_builtin
from framework.core.component import Component
from framework.core.system.cancellation import run_cancellable
from framework.core.work_unit import WorkUnit
from framework.execution.pool import InlinePool, PendingUnit, UnitOutcome


class InterruptibleInlinePool(InlinePool):
    """Runs a unit with compiled user code in a thread, since Python handles signals only between native calls.

    Every other unit, and every unit under a debugger, runs in the calling thread.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_compiled_by_digest: dict[str, bool] = {}

    def collect_outcomes(self, timeout: float) -> list[tuple[PendingUnit, UnitOutcome]]:
        if self.queue and self._has_compiled_user_code(self.queue[0].unit) and not _is_debugger_active():
            return run_cancellable(partial(super().collect_outcomes, timeout))
        return super().collect_outcomes(timeout)

    def _has_compiled_user_code(self, unit: WorkUnit) -> bool:
        for arg in unit.args:
            if isinstance(arg, Component):
                if arg.digest not in self.is_compiled_by_digest:
                    self.is_compiled_by_digest[arg.digest] = any(
                        part.is_compiled and not all(map(is_builtin, part.iterate_code()))
                        for part in arg.iterate_parts()
                    )
                if self.is_compiled_by_digest[arg.digest]:
                    return True
        return False


def _is_debugger_active() -> bool:
    return bool(sys.gettrace() or sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID))
