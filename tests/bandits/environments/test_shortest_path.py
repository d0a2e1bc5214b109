"""Shortest-path bandits: their graphs, their regret and their agents."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.bandits import as_interpreted, assert_mean_close, compute_regrets, play_runs, write_csv

from framework import Random
from framework.bandits.agents.shortest_path import PathDithering, PathGreedy, PathPosterior, PathThompson
from framework.bandits.environments.path_graph import PathFinder, PathGraph
from framework.bandits.environments.shortest_path import BinomialBridge, EdgeList
from framework.core.errors import ConfigError


def enumerate_paths(edges, node, target):
    if node == target:
        yield ()
    for row, (tail, head) in enumerate(edges):
        if tail == node:
            yield from ((row, *rest) for rest in enumerate_paths(edges, head, target))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 3), st.integers(-2, 3)), max_size=14))
def test_path_indices_and_shortest_path_match_enumeration(links):
    links = [(0, 5, 4), *links]
    edges = [(str(tail), str(tail + rise)) for tail, rise, _ in links]
    graph, expected_paths = PathGraph.from_edges(edges, "0", "5", ""), list(enumerate_paths(edges, "0", "5"))
    path_finder, costs = PathFinder.from_graph(graph), np.array([float(cost) for *_, cost in links])
    traced_paths = [
        tuple(graph.rows[path_finder.edges[: path_finder.trace_path(path)]])
        for path in range(graph.path_count)
    ]
    assert sorted(traced_paths) == sorted(expected_paths)
    shortest = traced_paths[path_finder.find_shortest_path(costs[graph.rows], Random.from_key(0))]
    assert costs[list(shortest)].sum() == min(costs[list(path)].sum() for path in expected_paths)


def test_bridge_counts_paths_and_breaks_ties_uniformly():
    assert BinomialBridge().get_facts() == {"paths": 184_756, "edges": 220}
    assert BinomialBridge(stages=62).graph.path_count == math.comb(62, 31)
    path_finder, rng = PathFinder.from_graph(BinomialBridge(stages=4).graph), Random.from_key(0)
    assert (
        stats.chisquare(
            np.bincount([path_finder.find_shortest_path(np.ones(12), rng) for _ in range(600)], minlength=6)
        )[1]
        > 1e-3
    )


def test_path_posterior_is_exact_and_thompson_samples_it():
    env = BinomialBridge(stages=4)
    agent = PathThompson(prior_mean=2, prior_sd=3, sd=0.5)
    generator = np.random.default_rng(0)
    posterior = PathPosterior.allocate(agent, env.graph, 15, 1, False)
    design = np.zeros((15, 12))
    costs = generator.normal(8, 2, 15)
    posterior.start(agent, 0, 0)
    for row, path in enumerate(generator.integers(6, size=15)):
        design[row, posterior.path_finder.edges[: posterior.path_finder.trace_path(path)]] = 1
        posterior.learn(agent, 1, np.array([path]), -costs[row : row + 1])
    covariance = np.linalg.inv(np.eye(12) / 9 + design.T @ design / 0.25)
    mean = covariance @ (2 / 9 + design.T @ costs / 0.25)
    assert np.allclose(posterior.mean, mean) and np.allclose(
        posterior.covariance_root.T @ posterior.covariance_root, covariance
    )
    distances = []
    for _ in range(300):
        posterior.choose(agent, 0, 1, np.zeros(1, int))
        distances.append((posterior.costs - mean) @ np.linalg.solve(covariance, posterior.costs - mean))
    assert stats.kstest(distances, stats.chi2(12).cdf).pvalue > 1e-3


@pytest.mark.parametrize("header", ["from,to,cost", "Source,Target,Weight"])
def test_edge_list_regret(header):
    env = EdgeList(path=write_csv(f"{header}\nhome,a,1\na,work,1\nhome,b,2\nb,work,3\nhome,work,2.5\n"))
    assert env.get_facts() == {"paths": 3, "edges": 5, "least_cost": 2.0}
    assert_mean_close(
        compute_regrets(as_interpreted(PathDithering(epsilon=1)), env, 10, 60), 10 * (0 + 3 + 0.5) / 3
    )
    subgraph = EdgeList(path=env.path, source="b")
    assert (
        subgraph.get_facts()["least_cost"] == 3
        and "4 of the edges" in subgraph.get_notes(1)[0]
        and not env.get_notes(1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,minutes\na,b,3\n", "name the column .* minutes"),
        ("from,to\ns,a\na,b\nb,a\nb,t\n", "no cycle"),
        ("from,to\na,t\nb,t\n", "source: cannot be inferred"),
        ("from,to,cost\na,b,1\nb,c,\n", "line 3"),
        ("start,end\na,b\n", "no column 'from'"),
    ],
)
def test_invalid_edge_list_is_rejected(text, message):
    with pytest.raises(ConfigError, match=message):
        EdgeList(path=write_csv(text))


def test_path_greedy_gets_stuck_and_path_thompson_does_not():
    env = EdgeList(path=write_csv("from,to,cost\na,b,0.9\na,b,0\n"), sd=0)
    greedy, thompson = (
        play_runs(as_interpreted(agent), env, 60, 12) for agent in (PathGreedy(), PathThompson())
    )
    assert set(greedy.outcomes[3]) == {0, 0.9} and set(thompson.outcomes[3]) == {0}
