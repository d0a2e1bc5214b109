"""Checks a Gymnasium environment's table against what its `reset` and `step` do."""

import copy
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from framework.mdp.gymnasium.spaces import SpaceIndex
from framework.mdp.gymnasium.table import GymnasiumTable, GymnasiumTableError, TableOutcome

_RESET_COUNT = 3000
_ROLLOUT_STEPS = 30_000
_SHORT_EPISODE_STEPS = 500
_SWEEP_STEPS = 30_000
_FALSE_ALARM_PROBABILITY = 1e-9
_REWARD_TOLERANCE = 2e-7  # `step` may return the table's reward in single precision


def validate_table(env: Any, table: GymnasiumTable, states: SpaceIndex, actions: SpaceIndex) -> None:
    """Raise `GymnasiumTableError` if seeded samples from `env` contradict `table`."""
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise GymnasiumTableError("P omits the fickle passenger")
    if _has_stock_dynamics(env):
        return
    sampler = _Sampler(env, table, states, actions)
    sampler.check_resets()
    sampler.check_rollouts()
    sampler.check_every_pair()
    sampler.check_frequencies()


def _is_toy_text(definition: object) -> bool:
    return getattr(definition, "__module__", "").startswith("gymnasium.envs.toy_text.")


def _has_stock_dynamics(env: Any) -> bool:
    """Gymnasium's own `step` and `reset` sample the table, and the wrappers of `make` do not change them."""
    from gymnasium import wrappers

    while type(env) in (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker):
        env = env.env
    return _is_toy_text(type(env)) and _is_toy_text(env.step) and _is_toy_text(env.reset)


def _is_implausible(count: int, trials: int, probability: float, test_count: int) -> bool:
    """Test a binomial count by Chernoff's bound, with Bonferroni's correction for `test_count` tests."""
    from scipy.special import rel_entr

    if not 0 < probability < 1 - 1e-9:
        return False
    divergence = rel_entr(count, trials * probability) + rel_entr(trials - count, trials * (1 - probability))
    return bool(divergence > math.log(2 * test_count / _FALSE_ALARM_PROBABILITY))


class _Sampler:
    def __init__(self, env: Any, table: GymnasiumTable, states: SpaceIndex, actions: SpaceIndex) -> None:
        self.env, self.table, self.states, self.actions = env, table, states, actions
        self.counts: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        """For each pair, how often each row of the table was the first to match a step."""
        self.inherits_table = any(map(_is_toy_text, type(env.unwrapped).__mro__))
        self.state = self.reset(seed=0)
        self.state_attributes = list(vars(env.unwrapped))
        """The attributes of the environment that have equalled every observation."""

    def reset(self, seed: int | None = None) -> int:
        observation = self.env.reset(seed=seed)[0]
        state = self.states.get_index(observation)
        if not self.table.start[state] > 0:
            raise GymnasiumTableError(f"reset() returned {observation!r}, whose start probability is 0")
        return state

    def step(self, action: int) -> None:
        """Take `action` in `self.state`, count the matching outcome, and reset if the episode has ended."""
        observation, reward, terminated, truncated, _ = self.env.step(self.actions.get_element(action))
        successor = self.states.find_index(observation) if terminated else self.states.get_index(observation)
        row = self.find_row(
            self.state, action, TableOutcome(1.0, successor or 0, float(reward), bool(terminated))
        )
        if row is None:
            raise GymnasiumTableError(
                f"step() {self.format_pair(self.state, action)} returned next state {observation!r}, "
                f"reward {float(reward):.9g} and terminated={bool(terminated)}, which P does not list"
            )
        self.counts[self.state, action][row] += 1
        if terminated or truncated or successor is None:
            self.state = self.reset()
        else:
            self.state = successor

    def find_row(self, state: int, action: int, outcome: TableOutcome) -> int | None:
        """The successor of a terminating step does not affect any value, and is ignored."""
        for row, (probability, successor, reward, terminated) in enumerate(
            self.table.outcomes[state][action]
        ):
            if (
                probability > 0
                and terminated == outcome.terminated
                and (terminated or successor == outcome.successor)
                and math.isclose(reward, outcome.reward, rel_tol=_REWARD_TOLERANCE)
            ):
                return row
        return None

    def format_pair(self, state: int, action: int) -> str:
        return f"in state {self.states.get_element(state)!r} with action {self.actions.get_element(action)!r}"

    def check_resets(self) -> None:
        counts = Counter(self.reset() for _ in range(_RESET_COUNT))
        for state in np.flatnonzero(self.table.start).tolist():
            if _is_implausible(counts[state], _RESET_COUNT, self.table.start[state], len(self.table.start)):
                raise GymnasiumTableError(
                    f"reset() returned {self.states.get_element(state)!r} {counts[state]} times in "
                    f"{_RESET_COUNT}, and its start probability is {self.table.start[state]:.3g}"
                )
        self.state = self.reset()

    def check_rollouts(self) -> None:
        """Play episodes that steer toward rarely tried pairs, by real-time dynamic programming on visit costs."""
        costs = {state: dict.fromkeys(by_action, 0) for state, by_action in self.table.outcomes.items()}
        attributes = vars(self.env.unwrapped)
        for step in range(_ROLLOUT_STEPS):
            if step <= _ROLLOUT_STEPS // 2 and step % _SHORT_EPISODE_STEPS == 0:  # leaves absorbing states
                self.state = self.reset()
            self.state_attributes = [
                name
                for name in self.state_attributes
                if self.states.find_index(attributes.get(name)) == self.state
            ]
            state_costs = costs[self.state]
            action = min(state_costs, key=state_costs.__getitem__)
            self.step(action)
            state_costs[action] = 1 + max(state_costs[action], min(costs[self.state].values()))

    def check_every_pair(self) -> None:
        """Sample each reachable pair by assigning the state, if the environment keeps it in an attribute."""
        if not self.state_attributes:
            return
        try:
            for state, action in list(self.counts):
                self.step_from(state, action)
        except GymnasiumTableError:
            if self.inherits_table:
                raise
            return  # these pairs matched in rollouts, so the attributes do not determine the state
        pairs = [
            (state, action) for state in self.find_reachable_states() for action in self.table.outcomes[state]
        ]
        # Nonterminating pairs come first, so that they form one long episode.
        pairs.sort(key=lambda pair: any(row.terminated for row in self.table.outcomes[pair[0]][pair[1]]))
        for state, action in pairs:
            outcome_count = len(self.table.outcomes[state][action])
            for _ in range(max(2 * outcome_count - 1, _SWEEP_STEPS // len(pairs))):
                self.step_from(state, action)
        if self.inherits_table:
            self.check_draw_count(pairs)

    def step_from(self, state: int, action: int) -> None:
        for name in self.state_attributes:
            setattr(self.env.unwrapped, name, self.states.get_element(state))
        self.state = state
        self.step(action)

    def find_reachable_states(self) -> list[int]:
        reachable = np.flatnonzero(self.table.start).tolist()
        visited = set(reachable)
        for state in reachable:
            for outcomes in self.table.outcomes[state].values():
                new_states = {
                    row.successor for row in outcomes if row.probability and not row.terminated
                } - visited
                visited |= new_states
                reachable += sorted(new_states)
        return reachable

    def check_draw_count(self, pairs: list[tuple[int, int]]) -> None:
        """An inherited table accounts for one draw per step. A second can cause events too rare to sample."""
        env = self.env.unwrapped
        for state, action in pairs[:: len(pairs) // 200 + 1]:
            self.reset()
            expected = copy.deepcopy(env.np_random)
            unchanged = expected.bit_generator.state
            expected.random()
            env.s = state
            self.env.step(self.actions.get_element(action))
            if env.np_random.bit_generator.state not in (unchanged, expected.bit_generator.state):
                raise GymnasiumTableError(
                    f"step() {self.format_pair(state, action)} draws more random numbers than the inherited P needs"
                )

    def check_frequencies(self) -> None:
        """Test each outcome of each pair, and each outcome pooled over the pairs with equal probabilities."""
        samples: dict[str, np.ndarray] = {}
        for (state, action), counts in self.counts.items():
            probabilities: dict[int | None, float] = defaultdict(float)
            for outcome in self.table.outcomes[state][action]:
                probabilities[self.find_row(state, action, outcome)] += outcome.probability
            for position, (row, probability) in enumerate(probabilities.items()):
                if row is not None and probability < 1:
                    pooled = f"took outcome {position} in the pairs with probabilities {list(probabilities.values())}"
                    for description in (f"{self.format_pair(state, action)} took outcome {row}", pooled):
                        totals = samples.setdefault(description, np.array([0, 0, probability]))
                        totals[:2] += counts[row], counts.total()
        for description, (count, trials, probability) in samples.items():
            if _is_implausible(count, trials, probability, len(samples)):
                raise GymnasiumTableError(
                    f"step() {description} {count:.0f} times in {trials:.0f}, and P gives it {probability:.3g}"
                )
