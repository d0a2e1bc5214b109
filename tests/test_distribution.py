"""The installed wheel, the public names, the search experiments at a tiny size, and a stored result."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.launching import REPOSITORY_ROOT, TINY_MATCH, read_summary, run_command

import framework

SMALL_OVERRIDES = {
    "mcts_connect4": TINY_MATCH[1:],
    "mcts_analyse": ["position=4453", "agents=[mcts,uct]", "agents.mcts.simulations=50"],
    "mcts_scaling": ["runs=2", "trees=[1,2]", "simulations=[4]", "timed_simulations=10"],
}


def test_wheel_launches_in_empty_directory():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()],
        cwd=REPOSITORY_ROOT,
        check=True,
    )
    [wheel] = Path().glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    assert "regretlab = framework.app.cli:main" in next(Path("site").glob("*/entry_points.txt")).read_text()
    Path("empty").mkdir()
    environment = {"PYTHONPATH": str(Path("site").resolve())}
    assert str(Path("site/framework/conf").resolve()) in run_command(
        "launch", "--info", "searchpath", env=environment
    )
    run_command(
        "launch", *TINY_MATCH, "tracking=none", "figures=false", "output=out", env=environment, cwd="empty"
    )
    assert list(read_summary("empty/out")["agents"]) == ["parallel", "single", "equal_total"]


@pytest.mark.parametrize("name", SMALL_OVERRIDES)
def test_search_experiment_writes_result_files(run, name):
    result = run(name, *SMALL_OVERRIDES[name], "figures=true", "output=out")
    assert json.loads(Path("out/summary.json").read_text())["format"] == 1
    assert set(result.runs["agent"]) == set(result.agents) == set(framework.load("out").agents)
    png_count, pdf_count = (
        len(list(Path("out/figures").glob(f"*.{extension}"))) for extension in ("png", "pdf")
    )
    assert png_count == pdf_count >= (1 if name == "mcts_scaling" else 2)  # one worker has no speed-up figure


def test_every_public_name_loads():
    assert all(getattr(framework, name) is not None for name in framework.__all__)
    assert callable(framework.check) and callable(framework.sweep)


def test_format_1_result_loads_completely():
    directory = Path(shutil.copytree(REPOSITORY_ROOT / "tests" / "format_1", "stored"))
    result, stored = framework.load(directory), read_summary(directory)
    assert (result.agents, result.facts) == (stored["agents"], stored["facts"])
    assert (
        result.config["horizon"] == 5
        and len(result.curves) == 20
        and set(result.tables) == {"spread", "pulls", "differences"}
    )
    means = result.runs.groupby("agent")["regret"].mean().to_dict()
    assert means == pytest.approx(
        {label: metrics["regret"]["mean"] for label, metrics in result.agents.items()}
    )
    run_command("report", "stored")
    assert (directory / "figures" / "regret.pdf").exists()
