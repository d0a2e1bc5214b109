"""The contextual experiments from their configs, pre-training on logs, and users' components."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support.contextual import EXAMPLES, generate_batch

import framework
from framework import ContextualBandit, ContextualPolicy, Policy, RewardModel, compiled
from framework.contextual.environments.linear import LinearRewards
from framework.core.errors import ComponentError, ConfigError


@pytest.fixture
def example_files():
    for name in ("my_contextual.py", "customers.csv", "log.csv"):
        shutil.copy(EXAMPLES / name, ".")


@pytest.mark.parametrize("name", ["tabular", "linear", "nonlinear", "ads", "portfolio", "digits", "data"])
def test_each_experiment_runs(run, example_files, name):
    extra_overrides = ["env.path=customers.csv", "env.label=bought", "figures=true"] if name == "data" else []
    result = run(f"contextual_{name}", "runs=2", "horizon=25", *extra_overrides)
    loaded = framework.load(result.folder)
    assert loaded.agents == result.agents and len(loaded.runs) == 2 * len(result.agents)
    assert all(metrics["regret"]["mean"] > 0 for metrics in result.agents.values())
    assert set(loaded.curves["metric"]) == {"regret", "best_arm_rate", "rolling_reward"}
    figure_names = {path.stem for path in result.folder.glob("figures/*.png")}
    assert figure_names == (
        {"regret", "best_arm_rate", "spread", "pulls", "rolling_reward"} if extra_overrides else set()
    )


def test_additional_runs_and_agents_preserve_results_and_pairing(run):
    small_result = run("contextual_linear", "agents=[linucb]", "runs=3", "horizon=50")
    large_result = run(
        "contextual_linear", "agents=[linucb,uniform]", "+agents@agents.twin=linucb", "runs=30", "horizon=50"
    )
    assert small_result.runs["regret"].tolist() == large_result.runs["regret"][:3].tolist()
    difference = large_result.tables["differences"].set_index(["agent", "versus"]).loc["linucb", "twin"]
    assert difference["difference"] == difference["difference_high"] == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("agents=[thompson]", r"agents.thompson: thompson assumes rewards in \[0, 1\]"),
        ("agents=[logistic_ucb]", "logistic_ucb assumes"),
        ("agents=[uct]", "neither a contextual agent"),
        ("agents=[path_greedy]", "does not choose among listed arms"),
        ("agents=[gp_ucb] horizon=5001", "at most 5,000 rounds"),
        ("agents=[gp_ucb] agents.gp_ucb.pretrain=4001", "this run has 5,001"),
        ("agents.linucb.model.shared=true", "model.shared: here all arms have the same features"),
        ("agents.linucb.alpha=2 agents.linucb.delta=0.1", "set alpha or delta"),
        ("agents.linucb.norm=2", "needs a delta"),
        ("agents.linucb.pretrain=-5", "neither a number of samples"),
        ("agents.linucb.pretrain=2.5", "neither a number of samples"),
        ("agents.linucb.pretrain=nowhere.csv", "agents.linucb.pretrain: cannot read"),
        ("env.arms=10000 env.features=4096", "agents.linucb: needs about"),
        ("env.features=0", "env.features"),
        ("env=bernoulli", "does not fit here"),
        ("env=contextual_tabular env.means=[[0.1],[0.2,0.3]]", "a mean for every arm"),
    ],
)
def test_invalid_config_error_names_key(run, overrides, message):
    with pytest.raises(ConfigError, match=message):
        run("contextual_linear", *overrides.split())


def test_pretraining_from_log_equals_pretraining_from_samples(run):
    batch = generate_batch(LinearRewards(arms=3, features=2), 80, first=-80)
    log = pd.DataFrame(batch.features[:, 0]).add_prefix("x")
    log.assign(action=batch.arms, reward=batch.rewards[np.arange(80), batch.arms]).to_parquet("log.parquet")
    overrides = "env.arms=3", "env.features=2", "agents=[linucb]", "runs=1"
    regrets = [
        run("contextual_linear", *overrides, f"agents.linucb.pretrain={source}").agents["linucb"]["regret"][
            "mean"
        ]
        for source in (80, "log.parquet", 0)
    ]
    assert regrets[0] == regrets[1] != regrets[2]


def test_pretraining_log_uses_dataset_encoding(run, example_files):
    customers = pd.read_csv("customers.csv")
    customers[300:].to_csv("recent.csv", index=False)
    offers = np.resize(["No", "YES"], 300)
    log = customers[:300].assign(offer=offers, won=customers["bought"][:300] == np.char.lower(offers))
    log[log.columns[::-1]].to_csv("old.csv", index=False)
    overrides = "env.path=recent.csv", "env.label=bought", "log_action=offer", "log_reward=won", "runs=60"
    agents = "agents=[linucb]", "+agents@agents.warm=linucb", "agents.warm.pretrain=old.csv"
    result = run("contextual_data", *overrides, *agents)
    assert result.tables["differences"]["verdict"][0] == "warm is better" and result.config["horizon"] == 100
    log.assign(offer="maybe").to_csv("old.csv", index=False)
    with pytest.raises(ConfigError, match="line 2: column 'offer' holds 'maybe', which is not an arm"):
        run("contextual_data", *overrides, *agents)


def test_tabular_agent_pretrains_from_log(run):
    contexts, actions = np.divmod(np.arange(900) % 9, 3)
    pd.DataFrame({"context": contexts, "action": actions, "reward": contexts == actions}).to_csv("log.csv")
    result = run(
        "contextual_tabular", "agents=[tabular]", "agents.tabular.pretrain=log.csv", "horizon=50", "runs=5"
    )
    assert result.agents["tabular"]["regret"]["mean"] == 0


def test_examples_beat_uniform_and_pass_check(run, example_files):
    extra_overrides = (
        "env=custom",
        "env._target_=my_contextual.Pricing",
        "+agents.mine._target_=my_contextual.Gradient",
    )
    model = "agents=[linucb,uniform]", "agents.linucb.model._target_=my_contextual.Steps"
    result = run("contextual_linear", *extra_overrides, *model, "runs=20", "horizon=5000")
    regrets = {label: metrics["regret"]["mean"] for label, metrics in result.agents.items()}
    assert max(regrets["linucb"], regrets["mine"]) < regrets["uniform"]
    assert all(flags["compiled"] for flags in result.execution["agents"].values())
    import my_contextual

    for cls in (my_contextual.Pricing, my_contextual.Steps, my_contextual.Gradient):
        framework.check(cls)


class FaultyBandit(ContextualBandit):
    fault: str = ""
    arms, features, rewards = 2, 1, "unit"

    def deal(self, offer, means, memory, rng):
        fault = self.fault if offer.t == 3 else ""
        offer.context[0] = np.nan if fault == "feature" else 1.0
        means[: 1 if fault == "mean" else 2] = 0.5
        offer.available[:] = fault != "available", fault not in ("available", "one")
        offer.group[0] = 7 if fault == "group" else 0
        memory[:] = 1 / (fault != "raise")

    def reward(self, arm, mean, rng):
        return {"reward": 2.0, "biased": 0.4}.get(self.fault, mean)


@compiled
class OutOfRangePolicy(Policy):
    def choose(self, history, rng):
        return 17


class FixedArmPolicy(ContextualPolicy):
    arm: int = 1

    def choose(self, offer, memory, rng):
        return self.arm if offer.t >= 3 else 0


class DivergentModel(RewardModel):
    def predict(self, memory, arm, features):
        return np.nan if memory.sum() >= 3 else 0.0, 1.0

    def update(self, memory, arm, features, reward):
        memory[0] += 1


class UnseededPolicy(ContextualPolicy):
    def choose(self, offer, memory, rng):
        return np.random.default_rng().choice(np.flatnonzero(offer.available))


@pytest.mark.parametrize(
    ("fault", "agent", "message"),
    [
        ("feature", FixedArmPolicy(), "FaultyBandit failed in run 0, at step 3: a feature is nan"),
        ("mean", FixedArmPolicy(), "step 3: a mean is nan"),
        ("reward", FixedArmPolicy(), "step 0: a reward is 2"),
        ("group", FixedArmPolicy(), "step 3: a group is 7"),
        ("available", FixedArmPolicy(), "step 3: no arm is available"),
        ("raise", FixedArmPolicy(), r"step 3: ZeroDivisionError.*\n.*test_experiments.py, line"),
        ("one", FixedArmPolicy(), "FixedArmPolicy failed in run 0, at step 3: it chose arm 1"),
        (
            "",
            FixedArmPolicy(arm=2),
            "step 3: it chose arm 2, which is not one of the available arms among 0 to 1",
        ),
        ("", {"_target_": "context_blind", "policy": OutOfRangePolicy()}, "it chose arm 17"),
        (
            "",
            {"_target_": "linucb", "model": DivergentModel()},
            "linucb with DivergentModel failed in run 0, at step 3: .*NaN",
        ),
    ],
)
def test_contract_violation_names_component_run_and_step(run, fault, agent, message):
    with pytest.raises(ComponentError, match=message):
        run("contextual_linear", "runs=1", "horizon=5", env=FaultyBandit(fault=fault), agents={"mine": agent})


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (FaultyBandit(fault="biased"), "rewards average 0.4"),
        (UnseededPolicy, "two results for one run"),
        (FixedArmPolicy, "it chose arm 1"),
        (DivergentModel, "NaN"),
        (ContextualPolicy, "needs a `choose` method"),
        (RewardModel, "needs a `predict` method"),
        (ContextualBandit, "needs from 1 to 10,000 `arms`"),
    ],
)
def test_check_detects_contract_violation(component, message):
    with pytest.raises(framework.RegretlabError, match=message):
        framework.check(component)
