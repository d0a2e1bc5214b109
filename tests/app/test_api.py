"""`framework.run` in a script and in a notebook."""

import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import pytest
import rich.console
import rich.jupyter

import framework

SMALL_LAUNCH = "mdp_learn", "agents=[q_learning]"


def test_notebook_displays_figures(run, monkeypatch):
    result, shown = run(*SMALL_LAUNCH, "figures=true", runs=2, horizon=100), []
    display = SimpleNamespace(Image=lambda filename, retina: Path(filename).name, display=shown.append)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    result.show()
    assert shown == []
    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    monkeypatch.setattr(rich.jupyter, "display", lambda segments, text: None)
    framework.load(result.folder).show()
    assert shown == ["policy_value.png", "regret.png"]


def test_keywords_appear_in_variant_and_comparison(run):
    short, long = (run(*SMALL_LAUNCH, runs=2, horizon=horizon) for horizon in (100, 200))
    assert long.provenance["variant"] == "runs=2 horizon=200"
    assert long.provenance["versions"]["gymnasium"] == gymnasium.__version__
    table = framework.compare(short, long.folder).table
    assert table["horizon"].tolist() == [100, 200]
    assert table["regret"].tolist() == [
        other.agents["q_learning"]["regret"]["mean"] for other in (short, long)
    ]
    with pytest.raises(framework.RegretlabError, match="not a list"):
        framework.compare([short, long])


def test_config_error_omits_framework_frames(run, monkeypatch):
    def get_traceback_files():
        with pytest.raises(framework.RegretlabError, match="horizon") as raised:
            run(*SMALL_LAUNCH, horizon=-1)
        return {Path(entry.path).name for entry in raised.traceback} - {"conftest.py", "test_api.py"}

    assert get_traceback_files() == {"api.py"}
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    assert "job.py" in get_traceback_files()


def test_gymnasium_instance_is_rejected_with_env_id_hint(run):
    with pytest.raises(framework.RegretlabError, match=r"env\.id="):
        run(*SMALL_LAUNCH, env=gymnasium.make("FrozenLake-v1"))
