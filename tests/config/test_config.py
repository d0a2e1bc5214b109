"""Overrides, their validation, and the commands that print configs."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.launching import run_command

from framework.app.launcher import check_job
from framework.config.composer import Composer
from framework.config.job import make_job
from framework.core.errors import ConfigError


def build_config(*overrides, directories=()):
    job = make_job(Composer(directories), overrides)
    check_job(job, None)
    return job.to_stored_config()


def build_agents(*overrides):
    return build_config("+exp=mcts_connect4", *overrides)["agents"]


def test_control_agents_interpolate_parallel_agent():
    configs = build_agents(
        "agents.parallel.trees=3", "agents.parallel.simulations=1e2", "agents.parallel.selection.c=0.25"
    )
    assert [(agent["trees"], agent["simulations"]) for agent in configs.values()] == [
        (3, 100),
        (1, 100),
        (1, 300),
    ]
    assert {agent["selection"]["c"] for agent in configs.values()} == {0.25}
    timed_configs = build_agents("agents.parallel.seconds=0.5")
    assert [(agent["seconds"], agent["simulations"]) for agent in timed_configs.values()] == [
        (0.5, None),
        (0.5, None),
        (4, None),
    ]
    overridden = build_agents("agents.single.selection.c=2")
    assert overridden["single"]["selection"]["c"] == 2 != overridden["equal_total"]["selection"]["c"]


def test_agent_list_replaces_default_agents():
    assert list(build_agents("agents=[uct,single]")) == ["uct", "single"]
    configs = build_agents("agents=[uct]", "+agents@agents.low=uct", "agents.low.simulations=5")
    assert {label: agent["simulations"] for label, agent in configs.items()} == {"uct": 10_000, "low": 5}
    assert list(build_agents("~agents.single")) == ["parallel", "equal_total"]


def test_nested_component_overrides_are_order_independent():
    for overrides in (
        order := ["agents.single.choice.margin=2", "agents.single.choice=lower_bound"],
        order[::-1],
    ):
        assert build_agents(*overrides)["single"]["choice"] == {"_target_": "lower_bound", "margin": 2.0}


def test_replaced_environment_uses_its_own_defaults():
    Path("conf/exp").mkdir(parents=True)
    Path("conf/env").mkdir()
    Path("conf/env/small.yaml").write_text("_target_: connect4\nheight: 4")
    Path("conf/exp/mcts_analyse.yaml").write_text(
        "# @package _global_\ndefaults: [override /env: connect4, override /agents: [uct]]\n"
        "study: analysis\nenv: {width: 5}"
    )
    assert (
        build_config("+exp=mcts_analyse", directories=["conf"])["env"]["width"] == 5
    )  # the user's file takes precedence
    assert build_config("+exp=mcts_analyse", "env=small", directories=["conf"])["env"] == {
        "_target_": "connect4",
        "width": 7,
        "height": 4,
    }


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("postion=44", "postion: is not a key.*Did you mean position"),
        ("+horizon=10", "horizon: is not a key"),
        ("+agents.mcts.simulation=5", "agents.mcts.simulation: .*Did you mean simulations"),
        ("+env.widht=5", "env.widht: .*Did you mean width"),
        ("+cluster.worker=2", "cluster.worker: .*Did you mean workers"),
        ("agents.uct.trees=2", "no agent is labelled 'uct'"),
        ("agents=[mtcs]", "Did you mean mcts"),
        ("agents=[]", "from 1 to 200 agents"),
        ("agents=[ucb1]", "agents.ucb1: 'ucb1' does not fit here"),
        ("env=conect4", "Did you mean connect4"),
        ("env=custom", "env._target_: is missing"),
        ("position=1111111", "move 7 of '1111111', 1, is not legal"),
        ("position=48", "move 2"),
        ("position=1212121", "the game is over"),
        (
            "agents.mcts.simulations=0",
            "agents.mcts.simulations: 0 is not allowed.*greater than or equal to 1",
        ),
        ("agents.mcts.simulations=2.5", "agents.mcts.simulations: 2.5"),
        ("agents.mcts.simulations=true", "agents.mcts.simulations: True"),
        ("agents.mcts.simulations=null", "needs a budget"),
        ("agents.mcts.seconds=0", "agents.mcts.seconds: 0"),
        ("agents.mcts.seconds=1 agents.mcts.simulations=5", "not both"),
        ("agents.mcts.selection.c=nan", "agents.mcts.selection.c: nan"),
        ("agents.mcts.merge=votes", "'visits', 'vote' or 'value'"),
        ("agents.mcts.simulations=2e9 cluster.workers=5000", "agents.mcts.simulations: needs about .* GB"),
        ("env.width=9 env.height=7", "env.height: .*at most 64"),
        ("+agents.mine._target_=nowhere.Mine", "no module 'nowhere'"),
        ("+agents.mine._target_=json.JSONDecoder", "must be a subclass"),
        ("seed=1,2", "Add -m"),
        ("seed=-1", "seed: -1"),
        ("seed=${nothing}", "nothing"),
        ("cluster.address=127.0.0.1:1", "needs cluster=remote"),
        ("hydra.run.dir=x", "output="),
        ("seed", "cannot be read"),
    ],
)
def test_invalid_override_is_reported_with_its_key(override, message):
    with pytest.raises(ConfigError, match=message):
        build_config("+exp=mcts_analyse", *override.split())


def test_odd_game_count_is_rejected():
    with pytest.raises(ConfigError, match="both sides"):
        build_agents("runs=5")


def test_hydra_flags_print_effective_config():
    printed = yaml.safe_load(
        run_command("launch", "+exp=mcts_connect4", "agents.parallel.trees=2", "--cfg", "job")
    )
    assert printed["agents"] == build_agents("agents.parallel.trees=2")
    assert "mcts_connect4" in run_command("launch", "--help")
    assert "exp/mcts_analyse" in run_command("launch", "+exp=mcts_analyse", "--info", "defaults")
    assert not Path("outputs").exists()


def test_list_shows_names_parameters_and_defaults():
    output = " ".join(run_command("list").split())
    assert all(
        text in output
        for text in ("mcts_scaling", "width=7 height=6", "selection=ucb1(c=1.41421)", "win_or_block")
    )


@pytest.mark.parametrize(
    "arguments", [["list"], ["launch", "--help"], ["launch", "+exp=mcts_connect4", "+typo=1"], ["launch"]]
)
def test_help_and_config_errors_import_no_heavy_module(arguments):
    heavy_modules = ("ray", "mlflow", "numba", "scipy", "pandas", "matplotlib")
    loaded = f"set({heavy_modules}) & set(sys.modules)"
    code = f"import sys, atexit, framework.app.cli as c; atexit.register(lambda: print({loaded})); c.main()"
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert process.stdout.endswith("set()\n") and len(process.stderr.splitlines()) <= 1, (
        process.stdout[-200:] + process.stderr
    )
    assert not list(Path().iterdir())


def test_override_does_not_mutate_arguments():
    from framework.bandits.environments.stationary import Bernoulli

    env, agent = Bernoulli(means=[0.5, 0.4]), {"_target_": "ucb1", "c": 1.0}
    overrides = ["+exp=bandit_bernoulli", "env.means.0=0.9", "agents.mine.c=3"]
    experiment = make_job(Composer(), overrides, {"env": env, "agents": {"mine": agent}}).experiment
    assert list(experiment.env.means) == [0.9, 0.4] and experiment.agents["mine"].c == 3
    assert list(env.means) == [0.5, 0.4] and agent == {"_target_": "ucb1", "c": 1.0}


def test_agents_from_python_keep_their_order(run):
    from framework.core.index_policies.ucb1 import UCB1

    agents = {"mine": UCB1(c=1), "second": "thompson", "uniform": "uniform", "last": UCB1}
    assert list(run("bandit_bernoulli", agents=agents, runs=2, horizon=3).agents) == list(agents)


@pytest.mark.parametrize(
    ("override", "suggested", "excluded"),
    [("env=conect4", "kalah", "bernoulli"), ("agents=[utc]", "parallel", "q_learning")],
)
def test_unknown_name_suggests_only_compatible_options(override, suggested, excluded):
    with pytest.raises(ConfigError, match=suggested) as raised:
        build_config(override, "+exp=mcts_connect4")
    assert excluded not in str(raised.value)
