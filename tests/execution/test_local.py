"""A launch on a private Ray cluster gives the same results, leaks no process and uses only loopback."""

import ipaddress
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
from support.launching import (
    FAST_POLLING_SETUP,
    NO_TRACKING_OR_FIGURES,
    TINY_MATCH,
    CommandProcess,
    get_faulty_match,
    get_run_statuses,
    query_database,
    read_summary,
    run_command,
    wait_until,
)

import framework

ANALYSIS = ["+exp=mcts_analyse", "position=4453", "agents.mcts.trees=5", "agents.mcts.simulations=1e5"]


@pytest.fixture
def baseline():
    """The `agents` metrics and the move count of the faulty match when no fault is injected."""
    run_command("launch", *get_faulty_match("cluster=inline", "tracking=none", "output=baseline"))
    moves = len(Path("moves").read_text().splitlines())
    Path("moves").unlink()
    return read_summary("baseline")["agents"], moves


@pytest.mark.parametrize(
    "experiment", [[*TINY_MATCH, "runs=220", "oracle=true"], ANALYSIS], ids=["match", "analysis"]
)
def test_results_are_independent_of_worker_count(experiment):
    for name, cluster in (
        ("inline", "cluster=inline"),
        ("one", "cluster.workers=1"),
        ("two", "cluster.workers=2"),
    ):
        run_command("launch", *experiment, *NO_TRACKING_OR_FIGURES, cluster, f"output={name}")
    assert read_summary("inline")["agents"] == read_summary("one")["agents"] == read_summary("two")["agents"]
    assert Path("inline/runs.csv").read_bytes() == Path("two/runs.csv").read_bytes()


def test_concurrent_launches_log_to_new_store():
    with (
        CommandProcess("launch", *TINY_MATCH) as first,
        CommandProcess("launch", *TINY_MATCH, "seed=1", "figures=false") as second,
    ):
        output = first.wait() + second.wait()
        assert first.find_live_processes() == second.find_live_processes() == []
    assert [status for _, status in get_run_statuses()] == ["FINISHED"] * 6
    assert not re.search("INFO|WARNING|raylet|alembic", output)
    [directory] = [directory for directory in Path("outputs").iterdir() if (directory / "figures").exists()]
    name = "single runs=6 parallel.trees=2 parallel.simulations=30 oracle=false"
    [[run_id, artifacts]] = query_database(f"SELECT run_uuid, artifact_uri FROM runs WHERE name = '{name}'")
    metrics = dict(query_database(f"SELECT key, value FROM latest_metrics WHERE run_uuid = '{run_id}'"))
    score = read_summary(directory)["agents"]["single"]["score"]
    assert (metrics["score"], metrics["score_low"], metrics["score_n"]) == (score["mean"], score["low"], 3)
    curve = framework.load(directory).curves.query("agent == 'single' and metric == 'mean_depth_by_move'")
    history = (
        f"SELECT step, value FROM metrics WHERE run_uuid = '{run_id}' AND key = 'curves/mean_depth_by_move'"
    )
    assert sorted(query_database(history)) == list(zip(curve["step"], curve["mean"], strict=True))
    assert metrics["curves/mean_depth_by_move"] == curve["mean"].iloc[-1]
    assert query_database("SELECT DISTINCT typeof(step) FROM metrics") == [("integer",)]
    assert (
        dict(query_database(f"SELECT key, value FROM params WHERE run_uuid = '{run_id}'"))[
            "agent.simulations"
        ]
        == "30"
    )
    tags = dict(query_database(f"SELECT key, value FROM tags WHERE run_uuid = '{run_id}'"))
    assert tags["command"].startswith("regretlab launch +exp=mcts_connect4") and tags["version.numba"]
    logged = Path(artifacts.removeprefix("file://"))
    assert json.loads((logged / "summary.json").read_text()) == read_summary(directory)
    assert (logged / "figures" / "scores.pdf").exists()


def test_ray_listens_on_loopback_only_and_starts_no_dashboard():
    Path("stall").touch()
    with CommandProcess("launch", *get_faulty_match("tracking=none")) as launch:
        launch.wait_for_stalled_worker()
        processes = launch.find_live_processes()
        assert {"raylet", "gcs_server"} <= {process.name() for process in processes}
        assert not [
            process
            for process in processes
            if any(word.endswith("dashboard.py") for word in process.cmdline()[:3])
        ]
        sockets = [socket for process in processes for socket in process.net_connections("inet")]
        assert any(socket.status == psutil.CONN_LISTEN for socket in sockets)
        assert all(
            is_loopback(endpoint.ip)
            for socket in sockets
            for endpoint in (socket.laddr, socket.raddr)
            if endpoint
        ), sockets


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_system_calls_use_only_loopback_addresses():
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    run_command("launch", *TINY_MATCH, "figures=false", prefix=trace)
    text = Path("trace").read_text()
    addresses = set(re.findall(r'inet_addr\("([^"]+)"', text)) | set(
        re.findall(r'inet_pton\(AF_INET6, "([^"]+)"', text)
    )
    assert addresses and all(map(is_loopback, addresses)), addresses
    assert "htons(53)" not in text


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.parametrize(
    "signal_number",
    [signal.SIGINT, signal.SIGTERM, signal.SIGKILL],
    ids=lambda signal_number: signal_number.name,
)
def test_terminated_driver_leaks_no_process_and_resumes(baseline, signal_number):
    command = ["launch", *get_faulty_match("output=out", "cluster.workers=1")]
    Path("stall").touch()
    with CommandProcess(*command) as launch:
        launch.wait_for_stalled_worker()
        launch.wait_until(lambda: [status for _, status in get_run_statuses()] == ["RUNNING"] * 2)
        (os.killpg if signal_number == signal.SIGINT else os.kill)(launch.process.pid, signal_number)
        output = launch.wait(-signal_number if signal_number == signal.SIGKILL else 128 + signal_number)
        wait_until(
            lambda: not launch.find_live_processes(),
            timeout=20 if signal_number == signal.SIGKILL else 0,
            get_detail=lambda: [p.cmdline() for p in launch.find_live_processes()],
        )
    assert "Traceback" not in output and not Path("out/summary.json").exists()
    assert [status for _, status in get_run_statuses()] == ["KILLED"] * 2
    Path("stall").unlink()
    run_command(*command, "cluster=inline")
    agents, moves = baseline
    assert read_summary("out")["agents"] == agents
    assert len(Path("moves").read_text().splitlines()) - moves <= 21  # the moves of one game
    assert [status for _, status in get_run_statuses()] == ["FINISHED"] * 2


def test_interrupt_is_deferred_until_import_completes():
    Path("slow.py").write_text(
        "import os, signal\nos.kill(os.getpid(), signal.SIGINT)\nopen('imported', 'w')\n"
        "from framework import MCTS as Slow\n"
    )
    output = run_command(
        "launch", "+exp=mcts_connect4", "+agents.slow._target_=slow.Slow", *NO_TRACKING_OR_FIGURES, status=130
    )
    assert Path("imported").exists() and "Traceback" not in output


def test_killed_worker_does_not_change_results(baseline):
    Path("stall").touch()
    with CommandProcess("launch", *get_faulty_match("output=out", "tracking=none")) as launch:
        os.kill(launch.wait_for_stalled_worker(), signal.SIGKILL)
        Path("stall").unlink()
        launch.wait()
    assert read_summary("out")["agents"] == baseline[0]


def test_frozen_worker_is_replaced_but_slow_or_suspended_worker_is_not(baseline):
    Path("stall").touch()
    Path("hold_gil").touch()
    overrides = get_faulty_match("output=out", "tracking=none", "cluster.workers=1")
    with CommandProcess("launch", *overrides, setup=FAST_POLLING_SETUP) as launch:
        worker = psutil.Process(launch.wait_for_stalled_worker())
        launch.wait_until(lambda: not Path("hold_gil").exists())
        processes = sorted(launch.find_live_processes(), key=lambda process: process.pid)  # the driver first
        for process in processes:
            process.suspend()
        time.sleep(3)
        for process in processes:
            process.resume()
        launch.suspend_and_resume()
        assert worker.is_running() and len(list(Path().glob("stalled-*"))) == 1
        worker.suspend()
        Path("stall").unlink()
        launch.wait()
        assert launch.find_live_processes() == []
    assert read_summary("out")["agents"] == baseline[0]


def test_memory_kill_is_explained():
    threshold = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "50"}
    Path("stall").touch()
    output = run_command(
        "launch", *get_faulty_match("cluster.workers=1", "tracking=none"), env=threshold, status=1
    )
    assert re.search(r"memory use exceeded Ray's threshold \([\d.]+ GB of [\d.]+ GB", output), output
    assert "dependencies" not in output and "Traceback" not in output


def test_start_timeout_is_explained():
    output = run_command(
        "launch", *TINY_MATCH, *NO_TRACKING_OR_FIGURES, env={"RAY_gcs_server_port_wait_time_s": "0"}, status=1
    )
    assert "Error: Ray timed out while starting" in output and "Traceback" not in output


def test_unit_that_always_kills_worker_fails_job():
    Path("crash").touch()
    output = run_command("launch", *get_faulty_match("cluster.workers=1"), status=1)
    assert "killed its worker 3 times" in output and "Traceback" not in output
    assert [status for _, status in get_run_statuses()] == ["FAILED"] * 2


def test_launch_into_locked_directory_is_rejected():
    command = ["launch", *get_faulty_match("output=out", "cluster=inline", "tracking=none")]
    Path("stall").touch()
    with CommandProcess(*command) as first:
        first.wait_for_stalled_worker()
        assert "Another launch is writing to out" in run_command(*command, status=1)
        Path("stall").unlink()
        first.wait()


def test_full_disk_preserves_stored_result(baseline):
    import resource

    command = ["launch", *get_faulty_match("output=out", "cluster=inline", "tracking=none")]
    run_command(*command, "runs=4")
    before = Path("out/summary.json").read_bytes()
    output = run_command(
        *command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    )
    assert "The disk is full" in output and "Traceback" not in output
    assert Path("out/summary.json").read_bytes() == before
    run_command(*command)
    assert read_summary("out")["agents"] == baseline[0]
    assert read_summary("out")["execution"]["reused_units"] > 5


def test_redefined_notebook_class_reaches_workers():
    import subprocess
    import sys

    Path("cell.py").write_text("""
import framework
for action in (1, 5):
    @framework.compiled
    class Fixed(framework.Rollout):
        def evaluate(self, game, state, tree, rng):
            return 0.0 if state.stones & game.get_column_mask(action) == 0 else 1.0
    agent = framework.MCTS(rollout=Fixed(), simulations=7)
    result = framework.run("mcts_analyse", "tracking=none", "figures=false", agents={"a": agent}, quiet=True)
    print(result.agents["a"]["move"], result.execution["agents"]["a"]["compiled"])
""")
    process = subprocess.run([sys.executable, "cell.py"], capture_output=True, text=True, timeout=240)
    assert process.stdout.split() == ["2", "True", "6", "True"], process.stderr
