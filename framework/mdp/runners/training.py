"""The work unit of a learning experiment: a block of runs of one agent, measured at checkpoints."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from framework.core.component import Agent, Component, get_display_name
from framework.core.component_errors import wrap_component_error
from framework.core.errors import ComponentError, ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.moments import Moments, get_checkpoint_steps
from framework.core.numerics.random import Random, StreamKind
from framework.core.work_unit import Arrays
from framework.mdp.heuristic_policies import RuleOfThumb, compute_policy
from framework.mdp.learners.adapters import HeuristicAdapter, MemorylessAdapter, PlannerAdapter
from framework.mdp.learners.episode_return import MAX_TAIL_STEPS, ReturnRecorder, estimate_tail_steps
from framework.mdp.learners.learner import Learner, LearningTask, Memory
from framework.mdp.learners.loop import EpisodeConfig, LoopState, run_steps
from framework.mdp.learners.prediction import FixedPolicyAgent, Predictor
from framework.mdp.model.reachability import build_state_graph, compute_distances
from framework.mdp.model.sampling import compute_cumulative_probabilities
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.problem import MDPProblem, check_table_size
from framework.mdp.runners.planning import PLANNER_TYPES, PlanningSetup
from framework.mdp.solvers.policy_evaluation import compute_start_value, evaluate_policy
from framework.mdp.solvers.solver import MDPSolver

MAX_COUNTED_PAIRS = 200
_MAX_OUTCOMES = 256
_SLICE_SECONDS = 0.2


class TrainingSetup(Component):
    """A learner, heuristic policy, solver or planner, bound to a problem for the interaction loop."""

    agent: Agent
    problem: MDPProblem
    episode_steps: int
    lookahead: int | None = None
    search_depth: int | None = None
    policy: Agent | None = None
    """The policy that a predictor evaluates."""

    def __getstate__(self) -> dict[str, object]:
        return self.get_field_values()

    def validate(self) -> None:
        simulator = self.problem.simulator
        if isinstance(self.agent, Learner) and (simulator.action_range or not simulator.states):
            raise ConfigError(
                "", f"a learner needs {get_display_name(simulator)} to set `states` and `actions`."
            )
        self.learner.memory(self.task)

    @cached_property
    def planning(self) -> PlanningSetup:
        return PlanningSetup(
            agent=self.agent, problem=self.problem, lookahead=self.lookahead, search_depth=self.search_depth
        )

    @cached_property
    def learner(self) -> Learner:
        agent = self.agent
        if isinstance(agent, Learner):
            return agent
        if isinstance(agent, PLANNER_TYPES):
            planning = self.planning
            return PlannerAdapter(
                decide=lambda now, rng: planning.decide(now.state, now.steps, rng.bits())[0]
            )
        if isinstance(agent, RuleOfThumb) and not self.problem.has_oracle:
            return HeuristicAdapter(rule=agent)
        return FixedPolicyAgent()

    @property
    def runs_compiled(self) -> bool:
        if isinstance(self.agent, PLANNER_TYPES):
            return self.planning.runs_compiled
        return self.learner.is_compiled and self.problem.simulator.is_compiled

    @cached_property
    def fixed_policy(self) -> np.ndarray | None:
        """The pair probabilities of the fixed policy that the agent follows, or None."""
        agent = self.policy or self.agent
        is_fixed = isinstance(agent, MDPSolver | RuleOfThumb) and isinstance(self.learner, FixedPolicyAgent)
        return compute_policy(agent, self.problem) if is_fixed else None  # type: ignore[arg-type]

    @cached_property
    def task(self) -> LearningTask:
        problem, simulator = self.problem, self.problem.simulator
        states = (
            0 if isinstance(self.learner, MemorylessAdapter) and not problem.has_oracle else simulator.states
        )
        layers = problem.env.time_limit or 1
        check_table_size(layers * states * simulator.actions, "")
        legal, outcomes = np.ones((states, simulator.actions), bool), min(states + 1, _MAX_OUTCOMES)
        policy = np.zeros(0)
        if problem.has_oracle:
            legal = problem.arrange_by_slot(np.ones((1, problem.model.pair_count)))[0] > 0
            outcomes = int(np.diff(problem.model.first_outcome).max())
        if self.fixed_policy is not None:
            policy = problem.arrange_by_slot(
                compute_cumulative_probabilities(self.fixed_policy, problem.model.first_pair)
            )
            policy = np.where(~legal | (policy > 1 - 1e-12), 1.0, policy).ravel()
        rewards = simulator.reward_range
        return LearningTask(
            states,
            simulator.actions,
            layers,
            problem.discount,
            self.episode_steps,
            rewards,
            legal,
            outcomes,
            policy,
        )

    @property
    def step_seconds(self) -> float:
        """The estimated duration of one step."""
        if isinstance(self.agent, PLANNER_TYPES):
            return 1e-3
        return self.learner.estimate_seconds(self.task) * (1 if self.runs_compiled else 500)

    @property
    def tail_steps(self) -> float:
        """The estimated steps that complete a truncated episode's return; 0 if it is left incomplete."""
        problem = self.problem
        if problem.has_oracle or problem.env.time_limit or not problem.simulator.is_generative:
            return 0.0
        steps = estimate_tail_steps(problem.discount, self.episode_steps)
        return steps if steps <= MAX_TAIL_STEPS else 0.0

    def create_recorder(self, horizon: int) -> ReturnRecorder | None:
        if self.problem.has_oracle:
            return None
        return ReturnRecorder.from_horizon(
            horizon, self.tail_steps, self.problem.discount**self.episode_steps
        )

    def create_episode_config(self, returns: ReturnRecorder | None = None) -> EpisodeConfig:
        problem, task = self.problem, self.task
        gaps = problem.gaps.reshape(-1, task.actions) if problem.has_oracle else np.zeros((0, 0))
        return EpisodeConfig(
            discount=problem.discount,
            episode_steps=self.episode_steps,
            row_stride=task.states if problem.env.time_limit else 0,
            is_finite_horizon=bool(problem.env.time_limit),
            has_tables=not isinstance(self.learner, MemorylessAdapter),
            is_checked=self.agent.has_user_classes(),
            has_oracle=problem.has_oracle,
            gaps=gaps,
            visits=np.zeros(gaps.shape, np.int64),
            returns=returns,
        )

    def create_exact_metric(self) -> tuple[str, Callable[[Memory], float]] | None:
        """Return the name of the metric that is computed exactly at each checkpoint, and its function."""
        if not self.problem.has_oracle or isinstance(self.learner, MemorylessAdapter):
            return None
        model, objective = self.problem.model, (self.problem.discount, self.problem.env.time_limit)
        if self.fixed_policy is not None and isinstance(self.agent, Predictor):
            exact = evaluate_policy(model, self.fixed_policy, *objective).values[: self.task.layers].ravel()
            rows = np.flatnonzero(find_reachable_rows(model, self.fixed_policy, objective[1]))
            return "error", lambda memory: math.sqrt(np.mean((memory.values[rows, 0] - exact[rows]) ** 2))
        if self.fixed_policy is not None:
            value = compute_start_value(model, self.fixed_policy, *objective)
            return "policy_value", lambda memory: value
        if not self.learner.has_greedy_policy:
            return None
        weights, value = np.zeros((self.task.layers, model.pair_count)), 0.0
        write_policy = _write_greedy_policy.bind(model.first_pair, np.zeros((1, 1)), weights)

        def compute_greedy_value(memory: Memory) -> float:
            nonlocal value
            changed_count = write_policy(model.first_pair, memory.values, weights)
            if changed_count < 0:
                raise ComponentError("a Q-value in memory.values became NaN")
            if changed_count:
                value = compute_start_value(model, weights, *objective)
            return value

        return "policy_value", compute_greedy_value


def find_reachable_rows(model: SparseModel, weights: np.ndarray, time_limit: int | None) -> np.ndarray:
    """Return the mask, by (step, state), of the nonterminal states that the policy `weights` can reach."""
    if not time_limit:
        reached = np.isfinite(compute_distances(build_state_graph(model, weights[0] > 0), model.start > 0))
        return (reached & ~model.get_terminal_mask())[None]
    layers, incoming, pair_states = (
        [model.start > 0],
        model.get_transition_matrix().T,
        model.get_pair_states(),
    )
    for step in range(time_limit - 1):
        layers.append(incoming @ (layers[-1][pair_states] * weights[min(step, len(weights) - 1)]) > 0)
    return np.array(layers) & ~model.get_terminal_mask()


@Kernel
def _write_greedy_policy(first_pair: np.ndarray, values: np.ndarray, weights: np.ndarray) -> int:
    """Write the greedy policy, uniform over ties. Return the number of changed weights, or -1 for a NaN."""
    states, changed_count = len(first_pair) - 1, 0
    for layer in range(len(weights)):
        for state in range(states):
            row, first = layer * states + state, first_pair[state]
            best, tie_count = -math.inf, 0
            for slot in range(first_pair[state + 1] - first):
                if math.isnan(values[row, slot]):
                    return -1
                if values[row, slot] >= best:
                    best, tie_count = values[row, slot], tie_count + 1 if values[row, slot] == best else 1
            for slot in range(first_pair[state + 1] - first):
                weight = 1.0 / tie_count if values[row, slot] == best else 0.0
                changed_count += int(weights[layer, first + slot] != weight)
                weights[layer, first + slot] = weight
    return changed_count


def run_training(training: TrainingSetup, horizon: int, seed: int, runs: range) -> Arrays:
    """Return `final/NAME`, a metric's value for each run, and `curve/NAME`, its moments at each checkpoint."""
    learner, simulator, problem = training.learner, training.problem.simulator, training.problem
    returns, return_curves = training.create_recorder(horizon), defaultdict(list)
    config, exact_metric = training.create_episode_config(returns), training.create_exact_metric()
    checkpoints = get_checkpoint_steps(horizon).tolist()
    records = np.zeros((len(runs), len(checkpoints), 4))
    slice_steps = max(1, int(_SLICE_SECONDS / training.step_seconds))
    for record, run in zip(records, runs, strict=True):
        environment_rng = Random.from_key(seed, run, StreamKind.ENVIRONMENT)
        rng, step_count = Random.from_key(seed, run, StreamKind.AGENT), 0
        if returns:
            returns.start_run(seed, run)
        try:
            memory = learner.memory(training.task)
            loop_state = LoopState(
                simulator.start(Random.from_key(0)), action=0.0 if simulator.action_range else 0
            )
            arguments = learner, simulator, memory, config, environment_rng, rng
            run_slice = run_steps.bind(*arguments, loop_state, 0)
            for index, checkpoint in enumerate(checkpoints):
                while step_count < checkpoint:
                    count = min(slice_steps, checkpoint - step_count)
                    loop_state = run_slice(*arguments, loop_state, count)
                    step_count += count
                exact = exact_metric[1](memory) if exact_metric else 0.0
                record[index] = loop_state.regret, loop_state.reward, loop_state.episodes, exact
            if returns:
                while not returns.is_complete():
                    loop_state = run_slice(*arguments, loop_state, slice_steps)
                for metric, curve in returns.compute_curves().items():
                    return_curves[metric].append(curve)
        except Exception as error:
            raise wrap_component_error(
                error, f"in run {run} after step {step_count:,}", training.agent, problem.env
            ) from error
    names = "regret" if config.has_oracle else None, "reward", "episodes", exact_metric and exact_metric[0]
    arrays = {}
    for column, name in enumerate(names):
        if name:
            arrays[f"final/{name}"] = records[:, -1, column].copy()
            arrays[f"curve/{name}"] = Moments.from_values(records[:, :, column]).to_array()
    if returns:
        for metric, curves in return_curves.items():
            arrays[f"final/{metric}"] = returns.average_windows(np.array(curves))
            arrays[f"curve/{metric}"] = Moments.from_values(np.array(curves)).to_array()
    if config.has_oracle and problem.model.pair_count <= MAX_COUNTED_PAIRS:
        by_state = config.visits.reshape(-1, *training.task.legal.shape).sum(axis=0)
        arrays["visits"] = by_state[training.task.legal]
    return arrays
