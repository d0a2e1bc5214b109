"""Guided search on Connect4 against mctx with pgx: one network, one batch size, simulations per CPU second."""

import os
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks import BenchmarkRow
from framework.games.connect4 import Connect4
from framework.learned.guided import Guided
from framework.learned.network import Network, forward
from framework.learned.root_selection import GumbelRoot, PUCTRoot
from framework.learned.selfplay import compute_root_targets
from framework.search.mcts.backup import Average
from framework.search.runners.match import draw_opening

CASES = [("puct", 192, 3, 256, 200), ("gumbel", 192, 3, 256, 40), ("puct", 64, 2, 32, 50)]
"""Root, width, layers, batch, simulations."""
OPENING_MOVES = 13
"""Each tree starts from a different random position, as in self-play."""


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the mean CPU seconds per call, over at least 0.3 s."""
    started, calls = time.process_time(), 0
    while (elapsed := time.process_time() - started) < 0.3:
        function()
        calls += 1
    return elapsed / calls


def create_mctx_search(
    network: Network, root: str, openings: np.ndarray, simulations: int
) -> Callable[[], object]:
    import jax
    import mctx
    import pgx

    env, weights, batch = pgx.make("connect_four"), jax.device_put(network.weights), len(openings)

    def evaluate(weights, state):
        stones = state.observation.reshape(batch, -1).astype("float32")
        features = jax.numpy.tile(stones, 3)[:, : len(weights["0.matrix"])]  # same input width
        outputs = forward(weights, features, jax.nn.relu)
        return jax.numpy.where(state.legal_action_mask, outputs[:, :-1], -1e9), jax.numpy.tanh(
            outputs[:, -1] / 2
        )

    def step(weights, key, action, state):
        next_state = jax.vmap(env.step)(state, action)
        (logits, value), discount = evaluate(weights, next_state), 1.0 - next_state.terminated
        reward = next_state.rewards[np.arange(batch), state.current_player]
        return mctx.RecurrentFnOutput(
            reward=reward, discount=-discount, prior_logits=logits, value=value * discount
        ), next_state

    @jax.jit
    def search(weights, key, state):
        logits, value = evaluate(weights, state)
        policy = mctx.gumbel_muzero_policy if root == "gumbel" else mctx.muzero_policy
        start = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        return policy(weights, key, start, step, simulations, invalid_actions=~state.legal_action_mask).action

    key = jax.random.PRNGKey(0)
    state = jax.vmap(env.init)(jax.random.split(key, batch))
    for actions in openings.T:
        state = jax.vmap(env.step)(state, actions)
    return lambda: search(weights, key, state).block_until_ready()


def benchmark_case(root: str, width: int, layers: int, batch: int, simulations: int) -> BenchmarkRow:
    game, rng = Connect4(), np.random.default_rng(0)
    network = Network.create_untrained(game, width, layers, 0)
    network.weights[f"{layers}.matrix"] += rng.normal(0, width**-0.5, (width, game.actions + 1))
    root_class = GumbelRoot if root == "gumbel" else PUCTRoot
    agent = Guided(
        evaluator=network,
        simulations=simulations,
        root=root_class(),
        noise=True,
        batch=batch,
        backup=Average(),
        prune=False,
    )

    openings, states = zip(
        *(draw_opening(game, "", OPENING_MOVES, 0, run) for run in range(batch)), strict=True
    )

    def search() -> object:  # as in self-play, returns a move and a policy for each position
        trees = agent.run_batch(game, states, range(batch), [True] * batch)
        assert trees.forest.slots["simulation_count"].sum() == batch * simulations
        return compute_root_targets(agent, trees, rng.random(batch))

    searches = search, create_mctx_search(network, root, np.array(openings), simulations)
    # The first timing includes compilation.
    times = [[measure_cpu_seconds(function) for function in searches] for _ in range(8)][1:]
    rate, baseline_rate = batch * simulations / np.median(times, axis=0)
    workload = f"`guided`, {root}, {layers} layers of {width}, {batch} trees of {simulations}"
    return BenchmarkRow(
        workload, f"{rate:,.0f}/s", f"mctx with pgx {baseline_rate:,.0f}/s", rate / baseline_rate, 2
    )


def run_benchmarks() -> Iterator[BenchmarkRow]:
    if hasattr(os, "sched_setaffinity"):  # on one core, JAX's spinning idle threads add no CPU time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    yield from (benchmark_case(*case) for case in CASES)
