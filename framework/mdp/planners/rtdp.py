"""Real-time dynamic programming on a sampled model: the `look_ahead` planner."""

import dataclasses
from typing import Annotated

from annotated_types import Interval

from framework.core.component import Probability
from framework.core.errors import ComponentError, ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import NO_ACTION
from framework.mdp.planners.envelope import (
    NO_INDEX,
    NODE_COUNT,
    PAIR_COUNT,
    SAMPLE_COUNT,
    TRIAL_COUNT,
    Envelope,
)
from framework.mdp.planners.game_adapter import SimulationState, SimulatorGame
from framework.mdp.planners.planner import Planner
from framework.search.flat_monte_carlo import create_scratch_tree, select_best_action
from framework.search.mcts.tree import Tree
from framework.search.player import Decision

_ROOT = 0
_SLICE_SAMPLES = 4096
_FINAL_SWEEPS = 3


class LookAhead(Planner, name="look_ahead"):
    """Grows an envelope of states, with `rollout` values on its fringe and Bellman updates inside.

    A trial simulates epsilon-greedy actions from the root, and adds the transitions to the sampled model.
    At the fringe it expands the state with `width` samples of each action, and backs up its path in reverse.
    A state is one node however it is reached. `samples` counts the simulator calls outside rollouts. Ties at
    the root are broken uniformly. After Dean, Kaelbling, Kirman and Nicholson (1995), Planning under time
    constraints in stochastic domains, with the trials of Barto, Bradtke and Singh (1995), Learning to act
    using real-time dynamic programming.
    """

    samples: Annotated[int, Interval(ge=1, le=2**25)] = 1000
    width: Annotated[int, Interval(ge=1, le=10_000)] = 3
    epsilon: Probability = 0.3

    def check_compatibility(self, game: SimulatorGame) -> None:
        if game.simulator.continuous_outcomes:
            raise ConfigError(
                "", "look_ahead needs discrete outcomes. Use sparse_sampling or expansion=widening."
            )

    def scale_budget(self, fraction: float) -> LookAhead:
        return dataclasses.replace(self, samples=max(1, round(fraction * self.samples)))

    def decide(self, game: SimulatorGame, state: SimulationState, key: int) -> Decision:
        envelope = Envelope.allocate(self.samples + game.actions * self.width + 2)
        arguments = self, game, state, envelope, create_scratch_tree(game), (rng := Random.from_key(key))
        run_trials = _run_trials.bind(*arguments, 0)
        for offset in range(0, self.samples, _SLICE_SAMPLES):
            run_trials(*arguments, min(offset + _SLICE_SAMPLES, self.samples))
        pairs = envelope.pairs[: envelope.nodes[_ROOT]["pairs"]]
        action = select_best_action(pairs["action"].tolist(), pairs["value"], rng)
        return Decision(action, int(envelope.counters[TRIAL_COUNT]), int(envelope.counters[NODE_COUNT]))

    def sample_pair(
        self,
        game: SimulatorGame,
        state: SimulationState,
        pair: int,
        envelope: Envelope,
        tree: Tree,
        rng: Random,
    ) -> tuple[SimulationState, int]:
        """Sample a transition of `pair`. Return the next state, and its node or `NO_INDEX` if terminal."""
        next_state = game.sample_step(state, to_scalar64(envelope.pairs[pair]["action"]), rng)
        envelope.counters[SAMPLE_COUNT] += 1
        envelope.pairs[pair]["samples"] += 1.0
        envelope.pairs[pair]["reward"] += next_state.reward
        if next_state.steps_left == 0:
            return next_state, NO_INDEX
        if not game.is_finite_horizon:
            next_state = SimulationState(next_state.state, NO_ACTION, state.steps_left, next_state.reward)
        node, is_new = envelope.find_or_add_node(_compute_key(game, next_state))
        if is_new:
            envelope.nodes[node]["value"] = self.rollout.evaluate(game, next_state, tree, rng)
        envelope.record_edge(pair, node)
        return next_state, node

    def expand_node(
        self,
        game: SimulatorGame,
        state: SimulationState,
        node: int,
        envelope: Envelope,
        tree: Tree,
        rng: Random,
    ) -> None:
        envelope.nodes[node]["first_pair"] = envelope.counters[PAIR_COUNT]
        for action in range(game.actions):
            if game.is_legal(state, action):
                pair_index = envelope.increment_counter(PAIR_COUNT)
                pair = envelope.pairs[pair_index]
                pair["action"], pair["samples"], pair["reward"], pair["edge"] = action, 0.0, 0.0, NO_INDEX
                envelope.nodes[node]["pairs"] += 1
                for _ in range(self.width):
                    self.sample_pair(game, state, pair_index, envelope, tree, rng)
        if envelope.nodes[node]["pairs"] == 0:
            raise ComponentError("a nonterminal state has no legal action")


def _compute_key(game: SimulatorGame, state: SimulationState) -> int:
    return state.steps_left << 31 | game.get_outcome_index(state)


@Kernel
def _run_trials(
    planner: LookAhead,
    game: SimulatorGame,
    root: SimulationState,
    envelope: Envelope,
    tree: Tree,
    rng: Random,
    sample_limit: int,
) -> None:
    envelope.find_or_add_node(_compute_key(game, root))
    while envelope.counters[SAMPLE_COUNT] < sample_limit:
        state, node, depth, trial = root, _ROOT, 0, envelope.increment_counter(TRIAL_COUNT)
        while (
            node != NO_INDEX
            and envelope.nodes[node]["trial"] != trial
            and envelope.counters[SAMPLE_COUNT] < sample_limit
        ):
            record = envelope.nodes[node]
            record["trial"], envelope.path[depth] = trial, node
            depth += 1
            if record["pairs"] == 0:
                planner.expand_node(game, state, node, envelope, tree, rng)
                break
            pair = envelope.back_up_node(node, game.discount_factor)
            if rng.random() < planner.epsilon:
                pair = to_scalar64(record["first_pair"]) + rng.integers(to_scalar64(record["pairs"]))
            state, node = planner.sample_pair(game, state, pair, envelope, tree, rng)
        for index in range(depth - 1, -1, -1):
            envelope.back_up_node(to_scalar64(envelope.path[index]), game.discount_factor)
    for _ in range(_FINAL_SWEEPS if sample_limit == planner.samples else 0):
        for node in range(envelope.counters[NODE_COUNT] - 1, -1, -1):
            if envelope.nodes[node]["pairs"] > 0:
                envelope.back_up_node(node, game.discount_factor)
