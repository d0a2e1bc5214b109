"""Every agent and environment through `framework.run` on one core, on problem sizes that were not used for tuning.

Each is timed on many short runs, on ten times as many, and on a few long runs. Rates include the whole call.
"""

import gc
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import framework
from benchmarks import INLINE_OVERRIDES, measure_seconds
from benchmarks.inputs import write_inputs
from benchmarks.memory import monitor_memory

COLUMN_NAMES = "Agent", "Environment", "First use, s", "Short runs", "10x", "Long runs", "Unit", "Added MB"


class ComponentCase(NamedTuple):
    experiment: str
    env: str
    agents: str
    short: str
    """Overrides for the short runs. The value of the first key is scaled by 10."""
    long: str
    unit: str = "steps"


def create_bandit_case(env: str, agents: str, runs: int = 20_011, long: int = 3_000_017) -> ComponentCase:
    return ComponentCase(
        "bandit_bernoulli", env, agents, f"runs={runs} horizon=137", f"runs=3 horizon={long}"
    )


def create_contextual_case(env: str, agents: str, runs: int = 1009, long: int = 300_007) -> ComponentCase:
    return ComponentCase(
        "contextual_linear", env, agents, f"runs={runs} horizon=137", f"runs=3 horizon={long}"
    )


def create_game_case(env: str, agent: str, budget: str, long: str, runs: int = 20) -> ComponentCase:
    key = f"agents.{agent}.{budget}"
    return ComponentCase("tournament", env, agent, f"runs={runs} {key}", f"runs=2 {key}{long}", "games")


def create_learning_case(env: str, agents: str, runs: int = 53, long: int = 1_000_003) -> ComponentCase:
    return ComponentCase("mdp_learn", env, agents, f"runs={runs} horizon=1013", f"runs=3 horizon={long}")


def create_solving_case(env: str, agents: str, small: str, large: str) -> ComponentCase:
    return ComponentCase("mdp_solve", env, agents, small, large, "states")


CASES = [
    create_bandit_case(
        "bernoulli means=null arms=7",
        "ucb1 thompson kl_ucb greedy_beta explore_then_commit sequential_halving",
    ),
    create_bandit_case("bernoulli means=null arms=7 delay=5 batch=3", "ucb ucb_tuned moss"),
    create_bandit_case("bernoulli means=null arms=5", "bayes_ucb gittins", 503, 30_011),
    ComponentCase(
        "bandit_bayes", "bernoulli arms=3", "bayes_optimal", "runs=20011 horizon=23", "runs=3 horizon=53"
    ),
    create_bandit_case("gaussian arms=13", "thompson_normal greedy"),
    create_bandit_case("lognormal arms=13", "thompson_lognormal"),
    create_bandit_case("drifting arms=5", "discounted_ucb", 2003, 300_007),
    create_bandit_case("drifting_gaussian arms=5", "epsilon_greedy", 2003, 300_007),
    create_bandit_case("switching arms=5 period=61", "sliding_window_ucb"),
    create_bandit_case("adversarial arms=5", "exp3 tsallis_inf", 2003, 300_007),
    create_bandit_case("reward_table path=rewards.csv", "uniform", 5003, 30_011),
    create_bandit_case("binomial_bridge stages=14", "path_thompson path_greedy", 101, 10_007),
    create_bandit_case("edge_list path=roads.csv", "path_dithering", 101, 10_007),
    create_contextual_case("contextual_linear arms=7 features=13", "linucb linear_thompson"),
    create_contextual_case("data path=labelled.csv label=label", "linear_greedy context_blind", long=30_011),
    create_contextual_case("digits", "linear_epsilon", long=1797),
    create_contextual_case("portfolio assets=7", "linucb", long=10_007),
    create_contextual_case("ads arms=7", "logistic_ucb logistic_thompson"),
    create_contextual_case("contextual_tabular", "tabular"),
    create_contextual_case("smooth arms=3 dimensions=3", "gp_ucb gp_thompson", 53, 1501),
    create_contextual_case("wheel", "neural_linear regressor_epsilon inverse_gap", 2, 1501),
    create_game_case("connect4 width=8 height=5", "mcts", "simulations=300", "00", 100),
    create_game_case("connect4 width=5 height=4", "solver", "node_limit=100000", "000", 200),
    create_game_case("othello", "alphabeta", "nodes=1000", "00", 4),
    create_game_case("kalah pits=5 seeds=3", "uct", "simulations=300", "00", 100),
    create_game_case("tictactoe", "proof_number", "nodes=300", "00", 100),
    create_game_case("pig target=31 turns=5", "flat_monte_carlo", "simulations=300", "00", 50),
    ComponentCase(
        "tournament",
        "pgame branching=3 depth=13",
        "minimax",
        "runs=100",
        "runs=2 agents.minimax.depth=13",
        "games",
    ),
    create_game_case("openspiel name=nim", "uct", "simulations=30", "0", 4),
    ComponentCase(
        "mcts_analyse",
        "connect4 width=8 height=5",
        "guided",
        "agents.guided.trees=37 agents.guided.simulations=53 "
        "agents.guided.evaluator=benchmarks.components.evaluate_uniformly",
        "agents.guided.trees=1 agents.guided.simulations=20011 "
        "agents.guided.evaluator=benchmarks.components.evaluate_uniformly",
        "simulations",
    ),
    create_learning_case("river_swim size=11", "q_learning sarsa expected_sarsa"),
    create_learning_case("cliff", "monte_carlo random_policy"),
    create_learning_case("table path=transitions.csv", "bandit_per_state myopic", 5),
    create_learning_case("gymnasium id=FrozenLake8x8-v1", "optimistic_model posterior_sampling", 11, 30_011),
    create_learning_case("bar_or_lecture", "sparse_sampling look_ahead", 1, 3001),
    create_learning_case("sailing size=7", "head_for_goal"),
    ComponentCase(
        "mdp_sailing",
        "sailing size=7",
        "uct",
        "runs=31 doublings=0",
        "runs=2 doublings=0 agents.uct.simulations=300007",
        "decisions",
    ),
    create_learning_case("hedging steps=7", "delta_hedge"),
    ComponentCase(
        "mdp_learn",
        "grid",
        "fixed_policy",
        "runs=53 horizon=1013 agents.fixed_policy.otherwise=up",
        "runs=3 horizon=1000003 agents.fixed_policy.otherwise=up",
    ),
    ComponentCase(
        "mdp_prediction",
        "random_walk size=19",
        "td_prediction monte_carlo_prediction",
        "runs=53 horizon=1013",
        "runs=3 horizon=1000003",
    ),
    create_solving_case(
        "random_mdp actions=3",
        "fastest modified_policy_iteration value_iteration policy_iteration",
        "env.states=3001",
        "env.states=3001 discount=0.9999",
    ),
    create_solving_case(
        "random_mdp actions=3",
        "backward_induction",
        "env.states=3001 env.time_limit=37",
        "env.states=301 env.time_limit=10007",
    ),
    create_solving_case("random_mdp actions=2 successors=1", "enumeration", "env.states=1", "env.states=13"),
]


def evaluate_uniformly(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform priors and values of 0.5, at negligible cost."""
    return np.ones((len(observations), 8)), np.full(len(observations), 0.5)


def build_overrides(case: ComponentCase, agent: str, size: str) -> list[str]:
    name, *parameters = case.env.split()
    labels = f"{agent},random" if case.unit == "games" else agent
    return [f"env={name}", *(f"env.{text}" for text in parameters), f"agents=[{labels}]", *size.split()]


def scale_tenfold(size: str) -> str:
    first, *rest = size.split()
    return " ".join([f"{first}0", *rest])


def measure_rate(case: ComponentCase, agent: str, size: str) -> str:
    results = []
    launch = partial(
        framework.run, case.experiment, *build_overrides(case, agent, size), *INLINE_OVERRIDES, quiet=True
    )
    elapsed = measure_seconds(lambda: results.append(launch()))
    [result] = results
    if case.unit == "states":
        work_count = result.facts["states"]
    elif case.unit == "simulations":
        work_count = result.agents[agent]["total_simulations"]
    else:
        work_count = result.config["runs"] * result.config.get("horizon", 1)
    return f"{work_count / elapsed:,.0f} in {elapsed:.2f} s"


def run_benchmarks() -> Iterator[tuple[str, ...]]:
    os.environ.setdefault("REGRETLAB_CACHE", tempfile.mkdtemp(dir=os.getcwd()))
    write_inputs()
    for case in CASES:
        for agent in case.agents.split():
            first = measure_seconds(partial(measure_rate, case, agent, case.short))
            gc.collect()  # the compiler's garbage
            with monitor_memory(include_children=False) as format_peak:
                rates = [
                    measure_rate(case, agent, size)
                    for size in (case.short, scale_tenfold(case.short), case.long)
                ]
            yield f"`{agent}`", f"`{case.env}`", f"{first:.1f}", *rates, f"{case.unit}/s", format_peak()
