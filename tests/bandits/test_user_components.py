"""A user's own policy, rule and environment: in a file or a notebook, interpreted or compiled, valid or not."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.bandits import as_interpreted, play_runs
from support.launching import REPOSITORY_ROOT, read_summary, run_command

from framework import Bandit, Policy, Rule, argmax, check, compiled
from framework.bandits.agents.uniform import Uniform
from framework.bandits.environments.stationary import Bernoulli
from framework.bandits.runner import BanditRunner
from framework.core.errors import ComponentError, RegretlabError

EXAMPLE_OVERRIDES = ["agents=[]", "+agents.mine._target_=my_policy.MyPolicy", "runs=5", "horizon=40"]


@pytest.fixture
def examples(monkeypatch, tmp_path):
    for name in ("my_policy.py", "my_bandit.py"):
        shutil.copy(REPOSITORY_ROOT / "examples" / name, name)
    monkeypatch.syspath_prepend(tmp_path)


def replace_in_file(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_example_policy_compiled_interpreted_and_edited(run, examples):
    compiled_result = run("bandit_bernoulli", *EXAMPLE_OVERRIDES)
    replace_in_file("my_policy.py", "return rng.integers(history.arms)", "return 2")
    edited = run("bandit_bernoulli", *EXAMPLE_OVERRIDES, "+agents.mine.c=100")
    replace_in_file("my_policy.py", "return 2", "return rng.integers(history.arms)")
    replace_in_file("my_policy.py", "@compiled", "")
    interpreted_result = run("bandit_bernoulli", *EXAMPLE_OVERRIDES)
    assert [
        result.execution["agents"]["mine"]["compiled"]
        for result in (compiled_result, edited, interpreted_result)
    ] == [
        True,
        True,
        False,
    ]
    assert compiled_result.agents == interpreted_result.agents and edited.agents["mine"]["regret"][
        "mean"
    ] == pytest.approx(40 * 0.2)


def test_user_policy_on_workers_matches_inline_result(run, examples):
    overrides = [*EXAMPLE_OVERRIDES, "runs=9000", "+agents@agents.ucb1=ucb1"]
    run_command(
        "launch",
        "+exp=bandit_bernoulli",
        *overrides,
        "cluster.workers=2",
        "tracking=none",
        "figures=false",
        "output=out",
    )
    assert read_summary("out")["agents"] == run("bandit_bernoulli", *overrides).agents


def test_manual_code_blocks_run(run, examples, monkeypatch):
    """The code blocks run as notebook cells, and those that quote an example file match it."""
    manual, notebook = (REPOSITORY_ROOT / "docs/extending.md").read_text(), {"__name__": "__main__"}
    cells = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    for name in ("my_policy.py", "my_bandit.py"):
        assert Path(name).read_text().partition("\n\n")[2] in cells
    for cell in cells:
        exec(cell.replace("@compiled", ""), notebook)
    regret = notebook["result"].table.set_index("agent")["regret"]
    assert set(regret.index) == {"Recency", "Hopeful", "MyPolicy", "uniform"} and regret.idxmax() == "uniform"
    for command in re.findall(r"^regretlab launch \+exp=(.*)", manual, re.MULTILINE):
        for name in ("my_policy.py", "my_bandit.py"):
            Path(name).write_text(Path(name).read_text().replace("@compiled", ""))
        assert run(*command.split(), "runs=1", "horizon=5").execution["agents"]


class FaultyPolicy(Policy):
    """Fails at step 7 of a run whose first draw was high."""

    fault: int = 0

    def start(self, history, rng):
        history.memory[0] = rng.random()

    def choose(self, history, rng):
        if history.t != 7 or history.memory[0] < 0.9:
            return 0
        if self.fault == 3:
            raise ValueError("no idea")
        if self.fault == 4:
            history.memory[1] = math.nan
        if self.fault == 5:
            return history.pulls[history.arms]
        if self.fault == 6:
            history.means[1] = math.nan
            return argmax(history.means, rng)
        return (3.0, -1.0, math.nan, 0.0, 0.0, 0.0, 0.0, 0.5)[self.fault]


class FaultyRule(Rule):
    def index(self, arm, step, rng):
        return math.nan if step.t == 7 and rng.random() < 0.05 else arm.mean


class FaultyBandit(Bandit):
    fault: int = 0
    arms = 2
    rewards = "unit"

    def start(self, means, rng):
        means[0], means[1] = 0.25, 0.5

    def move(self, means, t, rng):
        if t == 7 and rng.random() < 0.1:
            means[0] = means[1] = math.nan if self.fault == 0 else 0.75

    def reward(self, arm, mean, rng):
        return mean if mean < 0.75 else (0.0, math.nan, 1.5)[self.fault]


COMPILED_CLASSES = {
    cls: compiled(type(cls.__name__, (cls,), {})) for cls in (FaultyPolicy, FaultyRule, FaultyBandit)
}


@pytest.mark.parametrize(
    ("cls", "fault", "message"),
    [
        (FaultyPolicy, 0, "it chose arm 3, and the arms are 0 to 2"),
        (FaultyPolicy, 1, "it chose arm -1,"),
        (FaultyPolicy, 2, "it chose arm nan,"),
        (FaultyPolicy, 3, "ValueError: no idea"),
        (FaultyPolicy, 4, "its memory holds a NaN"),
        (FaultyPolicy, 5, "IndexError"),
        (FaultyPolicy, 6, "argmax was given a NaN"),
        (FaultyPolicy, 7, "it chose arm 0.5,"),
        (FaultyRule, None, "it gave an index of NaN"),
        (FaultyBandit, 0, "a mean is nan"),
        (FaultyBandit, 1, "a reward is nan"),
        (FaultyBandit, 2, "a reward is 1.5"),
    ],
)
def test_error_names_component_run_and_step(cls, fault, message):
    def find_failing_run(cls):
        component = cls() if fault is None else cls(fault=fault)
        pair = (
            (Uniform(), component)
            if isinstance(component, Bandit)
            else (component, Bernoulli(means=[0.5] * 3))
        )
        with pytest.raises(
            ComponentError, match=rf"{cls.__name__} .*failed in run \d+, at step 7: {message}"
        ) as caught:
            play_runs(*pair, 20, range(100, 200))
        return int(re.search(r"run (\d+)", str(caught.value))[1]), pair

    (run, pair), (compiled_run, _) = find_failing_run(cls), find_failing_run(COMPILED_CLASSES[cls])
    assert run == compiled_run > 100
    play_runs(*pair, 20, range(100, run))


def create_policy_class(choose, **members):
    return type("Mine", (Policy,), {"choose": choose, **members})


def assign_attribute(self, history, rng):
    self.count = 1


def modify_means(self, history, rng):
    index = history.means
    index += 1 / (1 + history.pulls)
    return argmax(index, rng)


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (create_policy_class(modify_means), "it wrote to history.means"),
        (
            create_policy_class(lambda self, history, rng: None),
            "Mine with bernoulli failed in run 0, at step 0: it returned None",
        ),
        (
            create_policy_class(lambda self, history, rng: 1 // 0),
            r"(?s)ZeroDivisionError.*test_user_components.py, line",
        ),
        (create_policy_class(assign_attribute), "history.memory"),
        (
            create_policy_class(assign_attribute, memory_size=lambda self, arms: -1),
            "Mine failed before its first run",
        ),
        (type("Mine", (Policy,), {}), "Mine needs a `choose` method"),
    ],
)
def test_launch_explains_invalid_policy(run, cls, message):
    with pytest.raises(RegretlabError, match=message):
        run("bandit_bernoulli", "runs=2", agents=[cls])


def test_contextual_run_detects_write_to_means(run):
    with pytest.raises(RegretlabError, match=r"it wrote to history\.means"):
        run("contextual_tabular", "runs=2", "horizon=50", agents=[create_policy_class(modify_means)])


def test_compiled_policy_with_array_field_is_not_batched(monkeypatch):
    @compiled
    class StatefulPolicy(FaultyPolicy):
        state: np.ndarray

    monkeypatch.setattr("framework.bandits.runner.simulate.bind", lambda *arguments: None)
    agents = (
        COMPILED_CLASSES[FaultyPolicy](),
        StatefulPolicy(state=np.zeros(1)),
        as_interpreted(COMPILED_CLASSES[FaultyPolicy]()),
    )
    assert [BanditRunner(agent, Bernoulli(), 9, 0, range(99)).lane_count for agent in agents] == [64, 1, 1]


def create_bandit_class(**changes):
    members = {
        "arms": 2,
        "start": lambda self, means, rng: means.fill(0.5),
        "reward": lambda self, arm, mean, rng: rng.random(),
    }
    return type("Mine", (Bandit,), members | changes)


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (create_policy_class(lambda self, history, rng: 1), "it chose arm 1, and the arms are 0 to 0"),
        (
            create_policy_class(lambda self, history, rng: np.random.randint(history.arms)),
            "two results for one run",
        ),
        (create_policy_class(lambda self, history, rng: argmax(history.totals / history.pulls, rng)), "NaN"),
        (create_bandit_class(arms=0), "needs `arms`"),
        (create_bandit_class(rewards="binary"), "a reward is 0"),
        (create_bandit_class(start=lambda self, means, rng: None), "a mean is nan"),
        (
            create_bandit_class(reward=lambda self, arm, mean, rng: rng.random() ** 2),
            "a mean of 0.5, but 100,000 of its rewards",
        ),
        (
            create_bandit_class(move=lambda self, means, t, rng: t == 900 and bool(means.fill(0))),
            "at t = 900, and returned False",
        ),
        (int, "not a subclass"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_check_rejects_invalid_component(cls, message):
    with pytest.raises(RegretlabError, match=message):
        check(cls)


def test_check_accepts_examples(examples):
    import my_bandit
    import my_policy

    check(my_policy.MyPolicy)
    check(as_interpreted(my_bandit.MyBandit()))


def test_unannotated_constant_is_not_a_parameter(run):
    Path("mine.py").write_text(
        "import framework\nclass Mine(framework.Policy):\n    c = 1.0\n    def choose(self, history, rng): return 0\n"
    )
    with pytest.raises(RegretlabError, match=r"`c: float = 1\.0`"):
        run("bandit_bernoulli", "+agents.mine._target_=mine.Mine", "+agents.mine.c=2")
