"""Native code that never returns under `cluster=inline`, and the detection of stopped processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.launching import CommandProcess, get_run_statuses, query_database, wait_until

from framework import Policy, compiled
from framework.core.system.cancellation import run_cancellable
from framework.execution.ray.freeze_detection import FROZEN_POLLS, ProcessMonitor

POLICIES = """
import ctypes
from framework import Policy, compiled

@compiled
class Endless(Policy):
    def choose(self, history, rng):
        print("looping")
        while rng.integers(2) < 2:
            history.memory[0] += rng.integers(2)
        return 0

class Deadlocked(Policy):
    def choose(self, history, rng):
        library, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(128)  # PyDLL keeps the GIL
        library.pthread_mutex_init(mutex, None)
        library.pthread_mutex_lock(mutex)
        print("looping")
        library.pthread_mutex_lock(mutex)
"""
BANDIT = [
    "+exp=bandit_bernoulli",
    "agents=[uniform]",
    "runs=2",
    "horizon=10",
    "cluster=inline",
    "figures=false",
]


def start_policy(name, *overrides, **options):
    Path("policies.py").write_text(POLICIES)
    policy = f"+agents.mine._target_=policies.{name}"
    return CommandProcess(
        "launch", *BANDIT, policy, "output=out", *overrides, env={"PYTHONUNBUFFERED": "1"}, **options
    )


def wait_for_loop(launch):
    launch.wait_until(lambda: "looping" in launch.output)
    time.sleep(0.3)


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda signal_number: signal_number.name
)
def test_signal_ends_compiled_endless_loop(signal_number):
    with start_policy("Endless") as launch:
        wait_for_loop(launch)
        os.kill(launch.process.pid, signal_number)
        assert "Traceback" not in launch.wait(128 + signal_number)
        assert launch.find_live_processes() == []
    assert [status for _, status in get_run_statuses()] == ["KILLED"] * 2
    assert query_database("SELECT count(*) FROM units", "out/work/units.sqlite")[0][0] > 0


def test_ctrl_c_in_compiled_endless_loop_reaches_python_caller():
    script = f"""
import framework, policies
try:
    framework.run("bandit_bernoulli", *{BANDIT[2:]}, "tracking=none", agents=[policies.Endless])
except KeyboardInterrupt:
    raise SystemExit(7)
"""
    with start_policy("Endless", setup=script) as launch:
        wait_for_loop(launch)
        os.kill(launch.process.pid, signal.SIGINT)
        launch.wait(7)


def test_signal_ends_native_code_that_holds_the_gil():
    setup = "from framework.core.system import signal_watchdog; signal_watchdog.TIMEOUT_SECONDS = 1"
    with start_policy("Deadlocked", setup=setup) as launch:
        wait_for_loop(launch)
        os.kill(launch.process.pid, signal.SIGTERM)
        assert "did not return within 1 s of SIGTERM" in launch.wait(-signal.SIGKILL)
        wait_until(lambda: not launch.find_live_processes())
    assert [status for _, status in get_run_statuses()] == ["KILLED"] * 2
    assert query_database("SELECT count(*) FROM units", "out/work/units.sqlite")[0][0] > 0


def test_watchdog_does_not_kill_process_that_handles_signal():
    script = """
import signal, time
from framework.core.system import signal_watchdog
signal_watchdog.TIMEOUT_SECONDS = 1
signal.signal(signal.SIGINT, lambda *_: None)  # as a debugger does
with signal_watchdog.kill_if_unresponsive():
    signal.raise_signal(signal.SIGINT)
    time.sleep(2.5)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@compiled
class Prepared(Policy):
    def prepare(self, arms, horizon):
        return np.zeros(1)

    def choose(self, history, rng):
        return 0


def test_debugger_follows_inline_unit_with_compiled_code(run):
    called, previous = set(), sys.gettrace()
    sys.settrace(lambda frame, *_: called.add(frame.f_code.co_name))
    try:
        run("bandit_bernoulli", "runs=2", "horizon=10", agents=[Prepared])
    finally:
        sys.settrace(previous)
    assert {"run_unit", "prepare"} <= called


def test_interrupt_stops_python_code_in_the_thread():
    ended = threading.Event()

    def loop_forever():
        try:
            os.kill(os.getpid(), signal.SIGINT)
            while True:
                time.sleep(0.01)
        finally:
            ended.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_cancellable(loop_forever)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert ended.wait(30)


def test_only_process_that_stays_stopped_is_frozen():
    process, monitor = psutil.Popen([sys.executable, "-S", "-c", "while True: pass"]), ProcessMonitor()

    def poll_monitor(count):
        return [pid for _ in range(count) for pid in monitor.find_frozen([process.pid])]

    def suspend():
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)

    try:
        assert poll_monitor(2 * FROZEN_POLLS) == []
        suspend()
        assert poll_monitor(FROZEN_POLLS - 1) == []
        seconds = process.cpu_times().user
        process.resume()  # between two polls, as a CPU limiter does
        wait_until(lambda: process.cpu_times().user > seconds)
        suspend()
        assert poll_monitor(FROZEN_POLLS - 1) == []
        assert poll_monitor(1) == [process.pid]
    finally:
        process.kill()
        process.wait()
    assert poll_monitor(1) == []
