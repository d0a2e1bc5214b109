"""A credential in a parameter reaches the component, and no file, terminal line or MLflow field."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.launching import read_summary, run_command

import framework
from framework.config.interpolation import make_storable, resolve_interpolations

POLICY = """
import hashlib
from framework import Policy

class Mine(Policy):
    api_key: str = ""
    login: str = ""
    database: str = ""
    note: str = ""
    fails: bool = False

    def choose(self, history, rng):
        if self.fails:
            raise ConnectionError(f"refused {self.api_key} {self.login} {self.database}")
        received = " ".join([self.api_key, self.login, self.database])
        return int(hashlib.md5(received.encode()).hexdigest() != "DIGEST")
"""
SECRETS = "first-1", "second-2", "third-3"
LAUNCH = (
    "+exp=bandit_bernoulli env.means=[0.9,0.1] runs=2 horizon=10 agents=[] +agents.mine._target_=mine.Mine"
)
INLINE = "cluster=inline", "figures=false"
PARAMETERS = (
    "+agents.mine.api_key=first-1",
    "+agents.mine.login=${oc.env:LOGIN}",
    "+agents.mine.database='postgresql://me:third-3@db/x'",
)


@pytest.fixture(autouse=True)
def policy_file(empty_directory):
    import hashlib

    digest = hashlib.md5(b"first-1 second-2 postgresql://me:third-3@db/x").hexdigest()
    Path("mine.py").write_text(POLICY.replace("DIGEST", digest))


def find_leaks(*outputs):
    files = [path for path in Path().rglob("*") if path.is_file()]
    content = b"".join(
        [*(path.read_bytes() for path in files), " ".join([*map(str, files), *outputs]).encode()]
    )
    return [secret for secret in SECRETS if secret.encode() in content]


def test_credentials_are_not_stored_and_rerun_reads_variables():
    variables = {"LOGIN": "second-2"}
    command = "launch", *LAUNCH.split(), *INLINE, *PARAMETERS
    outputs = [
        run_command(*command, "output=out", env=variables),
        run_command(*command, "--cfg", "job", "--resolve", env=variables),
        run_command(*command, "--info", "config", env=variables),
        run_command(*command, "+agents.mine.fails=true", env=variables, status=1),
        run_command("launch", "--config-path", "out", "tracking=none", env=variables, status=1),
    ]
    assert "refused *** *** postgresql://***@db/x" in outputs[3]
    assert "REGRETLAB_AGENTS_MINE_API_KEY" in outputs[4]
    variables |= {"REGRETLAB_AGENTS_MINE_API_KEY": "first-1", "REGRETLAB_AGENTS_MINE_DATABASE": "me:third-3"}
    outputs.append(
        run_command("launch", "--config-path", "out", "tracking=none", "output=again", env=variables)
    )
    assert [read_summary(name)["agents"]["mine"]["regret"]["mean"] for name in ("out", "again")] == [0, 0]
    assert Path("out/config.yaml").read_text().count("${oc.env:") == 3
    assert framework.load("again").config["agents"] == framework.load("out").config["agents"]
    assert find_leaks(*outputs) == []


def test_credentials_from_python_and_in_sweeps_are_not_stored(run, monkeypatch):
    monkeypatch.setenv("LOGIN", "second-2")
    overrides = *LAUNCH.split()[1:], *INLINE, "tracking=none"
    agent = {"_target_": "mine.Mine", "api_key": "first-1", "database": "postgresql://me:third-3@db/x"}
    result = run("bandit_bernoulli", *overrides[:3], PARAMETERS[1], agents={"mine": agent})
    assert result.agents["mine"]["regret"]["mean"] == 0
    framework.sweep("bandit_bernoulli", *overrides, *PARAMETERS, "seed=1,2", quiet=True)
    with pytest.raises(framework.RegretlabError, match=r"agents\.mine\.api_key: has a credential"):
        framework.sweep("bandit_bernoulli", *overrides, "+agents.mine.api_key=first-1,third-3")
    with pytest.raises(framework.RegretlabError, match="refused") as raised:
        run("bandit_bernoulli", *overrides, *PARAMETERS, "+agents.mine.fails=true")
    assert find_leaks(str(raised.value)) == []


def test_ordinary_values_from_variables_stay_in_the_config(run, monkeypatch, tmp_path):
    monkeypatch.setenv("TASK_ID", "1234")
    monkeypatch.setenv("DATA", str(tmp_path))
    overrides = "seed=${oc.env:TASK_ID}", "+agents.mine.note=${oc.env:DATA}/x.csv"
    config = run("bandit_bernoulli", *LAUNCH.split()[1:], *overrides).config
    assert config["seed"] == 1234 and config["agents"]["mine"]["note"] == f"{tmp_path}/x.csv"


@given(
    st.lists(st.sampled_from(["\\", "$", "{", "}", "${", "a", " ", "'", "${seed}"]), max_size=8).map("".join)
)
def test_stored_text_resolves_to_itself(text):
    config = {"seed": 1, "agents": {"mine": {"note": text}}}
    assert resolve_interpolations(make_storable(config, {}), {}) == config
