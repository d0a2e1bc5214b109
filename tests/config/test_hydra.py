"""Hydra's own features either work as they do in Hydra, or are refused by name."""

import json
from pathlib import Path

import pytest
from support.launching import NO_TRACKING_OR_FIGURES, read_summary, run_command

import framework
from framework.config.composer import Composer
from framework.config.job import make_job
from framework.core.errors import ConfigError

SMALL_LAUNCH = "agents=[uniform]", "runs=2", "horizon=5", "cluster=inline", *NO_TRACKING_OR_FIGURES
EXPERIMENT = "# @package _global_\ndefaults: [bandit_bernoulli, _self_{defaults}]\n{body}\n"


def write_experiment(name="mine", body="", defaults=""):
    Path("conf/exp").mkdir(parents=True, exist_ok=True)
    Path(f"conf/exp/{name}.yaml").write_text(EXPERIMENT.format(body=body, defaults=defaults))


def list_jobs(directory):
    return [job["folder"] for job in json.loads(Path(directory, "sweep.json").read_text())["jobs"]]


@pytest.mark.parametrize(
    ("body", "defaults", "key"),
    [
        ("hydra: {run: {dir: elsewhere}}", "", "hydra.run.dir"),
        ("hydra: {sweep: {dir: elsewhere}}", "", "hydra.sweep.dir"),
        ("hydra: {job: {chdir: true}}", "", "hydra.job.chdir"),
        ("hydra: {job: {env_set: {A: b}}}", "", "hydra.job.env_set.A"),
        ("hydra: {callbacks: {mine: {_target_: a.B}}}", "", "hydra.callbacks.mine._target_"),
        ("", ", override /hydra/job_logging: disabled", "hydra/job_logging"),
    ],
)
def test_runtime_setting_in_file_is_refused_by_name(body, defaults, key):
    write_experiment(body=body, defaults=defaults)
    with pytest.raises(ConfigError, match="is not supported") as raised:
        make_job(Composer(["conf"]), ["+exp=mine"])
    assert raised.value.key == key


def test_deleting_tracking_turns_it_off():
    assert make_job(Composer(), ["+exp=bandit_bernoulli", "~tracking"]).settings.tracking.mode == "none"


def test_shared_setting_that_varies_by_job_is_refused():
    with pytest.raises(ConfigError, match="output: is both out/1 and out/2"):
        framework.sweep("bandit_bernoulli", *SMALL_LAUNCH, "seed=1,2", "output=out/${seed}")
    assert not Path("out").exists()


def test_jobs_of_a_sweep_agree_on_now():
    comparison = framework.sweep(
        "bandit_bernoulli", *SMALL_LAUNCH, "seed=1,2", "output=out/${now:%f}", quiet=True
    )
    assert comparison.folder.name.isdigit() and list_jobs(comparison.folder) == ["seed-1", "seed-2"]


def test_target_interpolates_as_its_name():
    job = make_job(
        Composer(), ["+exp=bandit_bernoulli", "output=out/${env._target_}", "name=${env._target_}"]
    )
    assert (job.settings.output, job.settings.name) == ("out/bernoulli", "bernoulli")
    tied = make_job(Composer(), ["+exp=bandit_bernoulli", "+agents.twin=${agents.ucb1}"])
    assert type(tied.experiment.agents["twin"]) is type(tied.experiment.agents["ucb1"])


def test_literal_interpolation_text_survives_rerun(run):
    Path("mine.py").write_text(
        "import framework\nclass Mine(framework.Policy):\n    template: str = '${name} costs'\n"
        "    def choose(self, history, rng): return 0\n"
    )
    mine = "+agents.mine._target_=mine.Mine", r"+agents.mine.template='\${seed}'"
    run("bandit_bernoulli", *SMALL_LAUNCH, *mine, "output=out")
    assert make_job(Composer(["out"]), []).experiment.agents["mine"].template == "${seed}"


def test_literal_interpolation_text_in_python_object_is_not_resolved(run):
    class Mine(framework.Policy):
        template: str = "${name} costs"

        def choose(self, history, rng):
            return 0

    agents = {"default": Mine, "given": Mine(template="${seed}")}
    job = make_job(Composer(), ["+exp=bandit_bernoulli", "agents=[]"], {"agents": agents})
    assert [agent.template for agent in job.experiment.agents.values()] == ["${name} costs", "${seed}"]


def test_info_shows_typed_values():
    output = run_command("launch", "+exp=bandit_bernoulli", "horizon=4321", "--info", "config")
    assert "horizon: 4321" in output and "exp/bandit_bernoulli" in output


def test_mode_multirun_starts_a_sweep():
    run_command(
        "launch", "+exp=bandit_bernoulli", *SMALL_LAUNCH, "hydra.mode=MULTIRUN", "seed=1,2", "output=typed"
    )
    write_experiment(body="hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4'}}}")
    run_command("launch", "--config-dir", "conf", "+exp=mine", *SMALL_LAUNCH, "horizon=5,6", "output=file")
    assert list_jobs("typed") == ["seed-1", "seed-2"] and len(list_jobs("file")) == 4


def test_searchpath_adds_options(run):
    write_experiment(body="seed: 17")
    Path("conf/env").mkdir()
    Path("conf/env/easy.yaml").write_text("_target_: bernoulli\nmeans: [1.0, 0.0]")
    overrides = *SMALL_LAUNCH, "env=easy", f"hydra.searchpath=[file://{Path.cwd()}/conf]"
    run_command("launch", "+exp=mine", *overrides, "output=out")
    for result in (framework.load("out"), run("mine", *overrides)):
        assert (result.config["seed"], result.config["env"]["means"]) == (17, [1.0, 0.0])


def test_glob_finds_options_in_config_dir():
    Path("conf/env").mkdir(parents=True)
    for name, means in (("mine_a", [1, 0]), ("mine_b", [0.5, 0.5])):
        Path(f"conf/env/{name}.yaml").write_text(f"_target_: bernoulli\nmeans: {means}")
    run_command(
        "launch",
        "-m",
        "-cd",
        "conf",
        "+exp=bandit_bernoulli",
        *SMALL_LAUNCH,
        "env=glob(mine_*)",
        "output=out",
    )
    assert list_jobs("out") == ["env-mine_a", "env-mine_b"]
    assert read_summary("out/env-mine_b")["agents"]["uniform"]["regret"]["mean"] == 0


def test_rerun_keeps_ties_unless_overridden_or_edited(run):
    overrides = "runs=2", "oracle=false", "agents.parallel.simulations=5", "agents.single.simulations=7"
    result = run("mcts_connect4", *overrides, "output=out")

    def load_agents(*overrides):
        return make_job(Composer(["out"]), overrides).experiment.agents

    assert make_job(Composer(["out"]), []).to_stored_config() == result.config
    agents = load_agents("agents.parallel.trees=3", "agents.parallel.selection.c=0.125")
    assert [agents[label].simulations for label in ("parallel", "single", "equal_total")] == [5, 7, 15]
    assert agents["single"].selection.c == agents["equal_total"].selection.c == 0.125
    stored = Path("out/config.yaml")
    stored.write_text(stored.read_text().replace("simulations: 40\n", "simulations: 99\n"))
    assert load_agents("agents.parallel.trees=3")["equal_total"].simulations == 99


def test_rerun_takes_no_server_or_output_from_the_result(run):
    run("bandit_bernoulli", *SMALL_LAUNCH, "output=out")
    stored = Path("out/config.yaml")
    text = stored.read_text().replace("uri: null", "uri: http://127.0.0.1:9").replace("inline", "remote")
    stored.write_text(text.replace("address: null", "address: 127.0.0.1:9") + "output: ../paper\n")
    settings = make_job(Composer(["out"]), []).settings
    assert (settings.tracking.uri, settings.cluster.address, settings.output) == (None, None, None)
    assert (
        make_job(Composer(["out"]), ["tracking.uri=sqlite:///a.db"]).settings.tracking.uri == "sqlite:///a.db"
    )


def test_only_the_adapter_imports_hydra_internals():
    sources = Path(framework.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "hydra._internal" in path.read_text("utf-8")] == [
        "hydra_adapter.py"
    ]
