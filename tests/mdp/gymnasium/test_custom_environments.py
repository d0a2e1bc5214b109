"""Users' Gymnasium environments: tables checked against `step`, discrete spaces, and registration."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import WrapperSpec
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from hypothesis import given
from hypothesis import strategies as st

from framework.core.errors import ConfigError
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.gymnasium.spaces import SpaceIndex
from framework.mdp.problem import MDPProblem

pytestmark = pytest.mark.filterwarnings("ignore:.*Current gymnasium version requires")

LAKE_VALUE = 0.5420259320


@pytest.fixture(autouse=True)
def restore_registry():
    original = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(original)
    sys.modules.pop("myenv", None)


def register_env(entry_point, **settings):
    gymnasium.register("Mine-v0", entry_point, **settings)
    return Gymnasium(id="Mine-v0")


def compute_optimal_value(env, discount=0.99):
    return MDPProblem(env=env, discount=discount).optimal_value


class CostlyLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1, *rest


class RichGoalLake(FrozenLakeEnv):
    """Differs only on reaching the goal, which undirected play on the large map hardly ever does."""

    def __init__(self):
        super().__init__(map_name="8x8")

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


class RareWindLake(FrozenLakeEnv):
    def step(self, action):
        return super().step(0 if self.np_random.random() < 1e-9 else action)


class LongEpisodeLake(FrozenLakeEnv):
    def reset(self, **arguments):
        self.step_count = 0
        return super().reset(**arguments)

    def step(self, action):
        self.step_count += 1
        state, reward, *rest = super().step(action)
        return state, reward - (self.step_count > 500), *rest


class MovedStartLake(FrozenLakeEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.s = 14
        return self.s, {}


class SkewedStartTaxi(TaxiEnv):
    def reset(self, **arguments):
        self.s = min(TaxiEnv.reset(self, **arguments)[0] for _ in range(30))
        return self.s, {}


class LoggingLake(FrozenLakeEnv):
    def step(self, action):
        *result, details = super().step(action)
        return *result, details | {"action": action}


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (CostlyLake, r"step\(\) in state 0 .* reward -0.1"),
        (RichGoalLake, "reward 2 "),
        (RareWindLake, "more random numbers"),
        (LongEpisodeLake, "reward -1 "),
        (MovedStartLake, r"reset\(\) returned 14"),
        (SkewedStartTaxi, r"reset\(\) returned \d+ \d+ times"),
    ],
)
def test_table_that_contradicts_the_environment_is_rejected(cls, message):
    env = register_env(cls)
    with pytest.raises(ConfigError, match=f"^env: .*{message}"):
        compute_optimal_value(env)


def test_override_that_keeps_the_dynamics_keeps_the_oracle():
    assert compute_optimal_value(register_env(LoggingLake)) == pytest.approx(LAKE_VALUE)


def test_learner_steps_the_environment_whose_table_is_rejected(run):
    register_env(CostlyLake, kwargs={"desc": ["SH", "HH"]})
    result = run("mdp_learn", "env=gymnasium", "env.id=Mine-v0", "agents=[q_learning]", runs=2, horizon=50)
    assert result.agents["q_learning"]["reward"]["mean"] == pytest.approx(-5)
    assert "regret" not in result.agents["q_learning"] and "step()" in " ".join(result.report.notes)


def test_wrappers_are_checked_with_the_environment():
    def register_wrapped(name, **arguments):
        wrapper = WrapperSpec(name, f"gymnasium.wrappers:{name}", arguments)
        return register_env(FrozenLakeEnv, additional_wrappers=(wrapper,))

    assert compute_optimal_value(register_wrapped("RecordEpisodeStatistics")) == pytest.approx(LAKE_VALUE)
    del gymnasium.registry["Mine-v0"]
    assert register_wrapped("ClipReward", max_reward=0.5).get_table() is None


class Chain(gymnasium.Env):
    """Three states. Advancing succeeds with probability 1/2 by `P`, and pays 1 from the last; waiting pays 0."""

    def __init__(self, start=0, action_start=0, layout="dict", success=0.5):
        self.observation_space = spaces.Discrete(3, start=start)
        self.action_space = spaces.Discrete(2, start=action_start)
        self.first, self.advance, self.success = start, action_start + 1, success
        offset, action_offset = (0, 0) if layout == "indices" else (start, action_start)
        rows = [
            [
                [(1.0, s, 0, False)],
                [(0.5, s, 0, False), (0.5, min(s + 1, offset + 2), *[s == offset + 2] * 2)],
            ]
            for s in range(offset, offset + 3)
        ]
        by_key = {state: dict(enumerate(row, action_offset)) for state, row in enumerate(rows, offset)}
        self.P = rows if layout == "list" else by_key
        if layout == "list":
            self.initial_state_distrib = [1, 0, 0]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.depth = 0
        return self.first, {}

    def step(self, action):
        assert action in (self.advance - 1, self.advance)
        self.depth += int(action == self.advance and self.np_random.random() < self.success)
        return self.first + min(self.depth, 2), float(self.depth == 3), self.depth == 3, False, {}


@pytest.mark.parametrize(
    ("start", "action_start", "layout"), [(0, 0, "list"), (1, -1, "list"), (-1, 5, "dict"), (1, 1, "indices")]
)
def test_table_layouts_and_space_offsets(start, action_start, layout, run):
    register_env(Chain, kwargs={"start": start, "action_start": action_start, "layout": layout})
    result = run("mdp_solve", "env=gymnasium", "env.id=Mine-v0", discount=0.5)
    assert result.facts["optimal_value"] == pytest.approx(2 / 27)
    assert result.tables["solution"]["state"].tolist() == [str(start + index) for index in range(3)]
    assert set(result.tables["solution"]["action"]) == {str(action_start + 1)}


def test_wrong_probability_is_detected():
    with pytest.raises(ConfigError, match=r"P gives it 0\.5"):
        compute_optimal_value(register_env(Chain, kwargs={"success": 0.54}))


def test_malformed_table_is_reported():
    def create_env():
        env = Chain()
        env.P = np.full((3, 2, 3), 1 / 3)
        return env

    with pytest.raises(ConfigError, match="not a list of"):
        compute_optimal_value(register_env(create_env))


DISCRETE_SPACES = st.recursive(
    st.builds(spaces.Discrete, st.integers(1, 3), start=st.integers(-2, 2))
    | st.just(spaces.MultiBinary([1, 2]))
    | st.just(spaces.MultiDiscrete([[2], [3]], start=[[-1], [4]])),
    lambda children: (
        st.lists(children, min_size=1, max_size=2).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("ba"), children, min_size=1).map(spaces.Dict)
    ),
    max_leaves=3,
)


@given(DISCRETE_SPACES)
def test_space_index_is_a_bijection(space):
    index = SpaceIndex(space, "observation")
    elements = [index.get_element(position) for position in range(index.size)]
    assert all(map(space.contains, elements))
    assert len({tuple(spaces.flatten(space, element)) for element in elements}) == index.size
    assert [index.get_index(element) for element in elements] == list(range(index.size))
    space.seed(0)
    assert all(index.find_index(space.sample()) is not None for _ in range(20))


class Matching(gymnasium.Env):
    """Pays 1 for repeating the observed cue. It returns one dict, which it modifies in place."""

    observation_space = spaces.Dict(cue=spaces.Tuple([spaces.Discrete(2, start=3), spaces.MultiBinary(1)]))
    action_space = spaces.Dict(answer=spaces.Discrete(2, start=3))

    def __init__(self):
        self.observation = {}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation["cue"] = int(self.np_random.integers(3, 5)), np.zeros(1, np.int8)
        return self.observation, {}

    def step(self, action):
        reward = float(action["answer"] == self.observation["cue"][0])
        return self.reset()[0], reward, True, False, {}


@pytest.mark.filterwarnings("ignore:.*same object")
def test_learner_solves_nested_spaces(run):
    register_env(Matching, disable_env_checker=True)
    result = run("mdp_learn", "env=gymnasium", "env.id=Mine-v0", "agents=[q_learning]", runs=2, horizon=1000)
    assert result.agents["q_learning"]["reward"]["mean"] > 850


def test_observation_outside_its_space_is_rejected():
    simulator = register_env(Matching).create_simulator()
    with pytest.raises(ConfigError, match="is not in its space"):
        simulator.identify({"cue": (5, [0])})


def test_pickled_component_needs_no_registry():
    data = pickle.dumps(register_env(Matching).create_simulator())
    del gymnasium.registry["Mine-v0"]
    simulator = pickle.loads(data)
    assert isinstance(simulator.env.unwrapped, Matching) and Matching in simulator.iterate_code()


SOURCE = """
import gymnasium as gym
from gymnasium.envs.registration import WrapperSpec

class Constant(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}
    def step(self, action):
        return 0, {reward}, True, False, {{}}

class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        return {scale} * reward

wrapper = WrapperSpec("Scaled", __name__ + ":Scaled", {{}})
gym.register("Constant-v0", Constant, additional_wrappers=(wrapper,))
"""
SETTINGS = "env=gymnasium", "agents=[q_learning]", "runs=2", "horizon=50"


def test_edited_module_in_working_directory_is_never_stale(run):
    """The registry holds the previous launch's class, even where the id does not name the module."""
    edits = [("myenv:Constant-v0", 1, 1), ("myenv:Constant-v0", 2, 1), ("myenv:Constant-v0", 2, 3)]
    for env_id, reward, scale in [*edits, ("Constant", 4, 3)]:
        Path("myenv.py").write_text(SOURCE.format(reward=reward, scale=scale))
        result = run("mdp_learn", *SETTINGS, f"env.id={env_id}", f"output={env_id.partition(':')[0]}")
        assert result.agents["q_learning"]["reward"]["mean"] == 50 * reward * scale


def test_environments_of_script_and_module_run_on_ray_workers():
    Path("myenv.py").write_text(SOURCE.format(reward=2, scale=3).replace("Constant-v0", "Module-v0"))
    Path("scripts").mkdir()
    launches = f"""
import framework
for env_id, expected in (("Constant-v0", 1750), ("myenv:Module-v0", 300)):
    settings = *{SETTINGS!r}, "cluster=local", "cluster.workers=1", "tracking=none", "figures=false"
    result = framework.run("mdp_learn", *settings, "env.id=" + env_id)
    assert result.agents["q_learning"]["reward"]["mean"] == expected
"""
    Path("scripts/study.py").write_text(SOURCE.format(reward=5, scale=7) + launches)
    process = subprocess.run(
        [sys.executable, "scripts/study.py"], capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr[-3000:]
