"""`cluster=remote` against real nodes on loopback."""

import json
import os
import secrets
import shutil
import socket
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import psutil
import pytest
import yaml
from support.launching import (
    FAST_POLLING_SETUP,
    NO_TRACKING_OR_FIGURES,
    REPOSITORY_ROOT,
    TINY_MATCH,
    CommandProcess,
    get_faulty_match,
    read_summary,
    run_command,
)

from framework import RegretlabError
from framework.execution.ray.local_cluster import import_isolated_ray

TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@pytest.fixture(scope="module")
def cluster():
    """A head with no CPU. Its working directory is not the launch's, so users' files must be uploaded."""
    directory, working_directory = tempfile.mkdtemp(prefix="ray-", dir="/tmp"), Path.cwd()
    Path(directory, "ray").mkdir()  # Ray writes the head's address there, without creating the directory
    with mock.patch.dict(os.environ, TOKEN | {"RAY_TMPDIR": directory}), import_isolated_ray(loopback=True):
        from ray.cluster_utils import Cluster

        os.chdir(directory)
        checks = {
            "health_check_period_ms": 500,
            "health_check_initial_delay_ms": 500,
            "health_check_failure_threshold": 4,
        }
        nodes = Cluster(True, head_node_args={"num_cpus": 0, "temp_dir": directory, "_system_config": checks})
        os.chdir(working_directory)
        yield nodes
        nodes.shutdown()
    for process in psutil.Process().children(recursive=True):
        if any(directory in word for word in process.cmdline()):
            process.kill()
    shutil.rmtree(directory, ignore_errors=True)


def add_node(cluster):
    working_directory = Path.cwd()
    os.chdir("/")
    try:
        return cluster.add_node(num_cpus=1)
    finally:
        os.chdir(working_directory)


def get_remote_overrides(cluster):
    return ["cluster=remote", f"cluster.address={cluster.address}"]


def test_late_nodes_are_used_and_killed_node_does_not_change_results(cluster):
    run_command("launch", *get_faulty_match("cluster=inline", "tracking=none", "output=baseline"))
    Path("moves").unlink()
    Path("stall").touch()
    with CommandProcess(
        "launch", *get_faulty_match("tracking=none", "output=out", *get_remote_overrides(cluster)), env=TOKEN
    ) as launch:
        launch.wait_until(lambda: "waits for a free CPU" in launch.output)
        first = add_node(cluster)
        launch.wait_for_stalled_worker()
        second = add_node(cluster)
        launch.wait_until(lambda: len(list(Path().glob("stalled-*"))) == 2)
        cluster.remove_node(first, allow_graceful=False)
        Path("stall").unlink()
        launch.wait()
    cluster.remove_node(second)
    assert read_summary("out")["agents"] == read_summary("baseline")["agents"]
    nodes = read_summary("out")["execution"]["nodes"]
    assert len(nodes) == 2 and sum(node["units"] for node in nodes.values()) == 21


@pytest.mark.parametrize("is_connected", [False, True], ids=["command", "notebook"])
def test_node_that_joins_after_upload_expiry_gets_the_code(cluster, is_connected):
    lease_seconds = 4
    setup = f"""
from framework.execution.ray import code_upload, local_cluster
code_upload.LEASE_SECONDS = {lease_seconds}
if {is_connected}:
    with local_cluster.import_isolated_ray(loopback=True) as ray:
        ray.init(address="{cluster.address}")
"""
    # A module that no other test has uploaded, since the cluster keeps those.
    Path("late.py").write_text(f"VALUE = {is_connected} / 2\n")
    Path("mine.py").write_text("""
import framework

class Mine(framework.Rollout):
    def evaluate(self, game, state, tree, rng):
        import late
        return late.VALUE
""")
    overrides = ["+exp=mcts_analyse", "agents.mcts.rollout=mine.Mine", "agents.mcts.simulations=7"]
    env = TOKEN | {"RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": "1"}
    with CommandProcess(
        "launch",
        *overrides,
        *NO_TRACKING_OR_FIGURES,
        *get_remote_overrides(cluster),
        "output=out",
        env=env,
        setup=setup,
    ) as launch:
        launch.wait_until(lambda: "waits for a free CPU" in launch.output)  # 5 s after the upload
        node = add_node(cluster)
        try:
            launch.wait()
        finally:
            cluster.remove_node(node)
    assert read_summary("out")["agents"]["mcts"]["value"] == is_connected / 2


def test_worker_on_another_node_outlasts_suspended_driver_and_is_replaced_when_frozen(cluster):
    Path("stall").touch()
    overrides = get_faulty_match("tracking=none", "output=out", *get_remote_overrides(cluster))
    node = add_node(cluster)
    try:
        with CommandProcess("launch", *overrides, env=TOKEN, setup=FAST_POLLING_SETUP) as launch:
            worker = psutil.Process(launch.wait_for_stalled_worker())
            launch.suspend_and_resume()
            assert worker.is_running() and len(list(Path().glob("stalled-*"))) == 1
            worker.suspend()
            Path("stall").unlink()
            launch.wait()
        assert not worker.is_running()
    finally:
        cluster.remove_node(node)
    assert sum(node["units"] for node in read_summary("out")["execution"]["nodes"].values()) == 21


def test_sweep_uploads_package_and_user_imports(cluster):
    Path("late.py").write_text("def value():\n    return 0.25\n")
    Path("mine.py").write_text("""
import framework

class Mine(framework.Rollout):
    def evaluate(self, game, state, tree, rng):
        import late
        assert "runtime_resources" in framework.__file__
        return late.value()
""")
    node = add_node(cluster)
    overrides = [
        "+exp=mcts_analyse",
        "agents.mcts.rollout=mine.Mine",
        "agents.mcts.simulations=7",
        "agents.mcts.trees=1,2",
    ]
    run_command(
        "launch",
        "-m",
        *overrides,
        *NO_TRACKING_OR_FIGURES,
        *get_remote_overrides(cluster),
        "output=out",
        env=TOKEN,
    )
    cluster.remove_node(node)
    assert [read_summary(f"out/mcts.trees-{trees}")["agents"]["mcts"]["value"] for trees in (1, 2)] == [
        0.25,
        0.25,
    ]


def get_launch_error(*overrides, **options):
    start_time = time.monotonic()
    output = run_command("launch", *TINY_MATCH, *NO_TRACKING_OR_FIGURES, *overrides, status=1, **options)
    assert time.monotonic() - start_time < 40  # Ray's own wait is 81 s
    assert "Traceback" not in output and not list(Path().rglob("summary.json"))
    return output


def test_wrong_token_is_explained(cluster):
    assert "refused this process's token" in get_launch_error(
        *get_remote_overrides(cluster), env=TOKEN | {"RAY_AUTH_TOKEN": "0" * 64}
    )


def test_version_mismatch_is_explained(cluster):
    client, key = cluster.head_node.get_gcs_client(), b"CLUSTER_METADATA"
    metadata = client.internal_kv_get(key, b"cluster")
    client.internal_kv_put(
        key, json.dumps(json.loads(metadata) | {"ray_version": "2.9.0"}).encode(), True, b"cluster"
    )
    try:
        output = get_launch_error(*get_remote_overrides(cluster), env=TOKEN)
    finally:
        client.internal_kv_put(key, metadata, True, b"cluster")
    assert "same Ray and Python" in output and "2.9.0" in output


@pytest.mark.parametrize(
    ("listening", "message"), [(False, "nothing answers at"), (True, "could not be joined")]
)
def test_address_without_ray_is_explained(listening, message):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        assert message in get_launch_error(
            "cluster=remote", f"cluster.address=127.0.0.1:{server.getsockname()[1]}", env=TOKEN
        )


@pytest.mark.parametrize("is_from_environment", [False, True])
def test_ray_client_address_is_refused(is_from_environment, monkeypatch, run):
    address, overrides = "ray://127.0.0.1:10001", ["cluster=remote"]
    if is_from_environment:
        monkeypatch.setenv("RAY_ADDRESS", address)
    else:
        overrides.append(f"cluster.address={address}")
    with pytest.raises(RegretlabError, match=r"Ray Client \(ray://\) is not supported") as raised:
        run("mcts_analyse", *overrides)
    assert ("RAY_ADDRESS" in str(raised.value)) == is_from_environment


def test_kuberay_recipe_names_the_installed_ray_release():
    recipe = yaml.safe_load((REPOSITORY_ROOT / "scripts/cluster/kuberay.yaml").read_text())
    assert recipe["spec"]["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
