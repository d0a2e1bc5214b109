"""Graph algorithms on the transition structure, which solving at discount 1 needs."""

from typing import TYPE_CHECKING

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel, get_segment_indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


def build_state_graph(model: SparseModel, pair_mask: np.ndarray) -> csr_array:
    """Return the adjacency matrix of the states, with an edge for each outcome of a pair in `pair_mask`."""
    from scipy.sparse import csr_array

    pair = get_segment_indices(model.first_outcome)
    is_included = pair_mask[pair]
    edges = model.get_pair_states()[pair[is_included]], model.successor[is_included]
    return csr_array((np.ones(len(edges[0])), edges), (model.state_count, model.state_count))


def compute_distances(graph: sparray, sources: np.ndarray) -> np.ndarray:
    """Return the minimum edge count from the mask `sources` to each state; infinite if it is unreachable."""
    from scipy.sparse.csgraph import dijkstra

    if not sources.any():
        return np.full(len(sources), np.inf)
    return dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def find_policy_toward(model: SparseModel, pair_mask: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return by state a pair of `pair_mask` that can move closer to `targets`; `NO_PAIR` if there is none."""
    distance = np.minimum(
        compute_distances(build_state_graph(model, pair_mask).T, targets), model.state_count
    )
    is_nearer = pair_mask & (
        model.reduce_outcomes(np.minimum, distance[model.successor]) < distance[model.get_pair_states()]
    )
    policy = model.find_best_pairs(np.where(is_nearer, -(model.get_transition_matrix() @ distance), -np.inf))
    return np.where(is_nearer[policy] & (policy != NO_PAIR), policy, NO_PAIR)


def find_nonterminating_states(model: SparseModel, policy: np.ndarray) -> np.ndarray:
    """Return the mask of states from which `policy` cannot reach a terminal state."""
    graph = build_state_graph(model, model.to_pair_probabilities(policy) > 0)
    return np.isinf(compute_distances(graph.T, model.get_terminal_mask()))


def find_end_components(model: SparseModel, pair_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's label and the mask of internal pairs, for the maximal end components of `pair_mask`."""
    from scipy.sparse.csgraph import connected_components

    pair_states, incoming = model.get_pair_states(), model.get_transition_matrix().tocsc()
    source, pair_mask = pair_states[get_segment_indices(model.first_outcome)], pair_mask.copy()
    can_leave = model.reduce_outcomes(np.logical_or, model.successor != source)
    while True:
        exit_counts = np.bincount(pair_states[pair_mask & can_leave], minlength=model.state_count)
        stack = np.empty(model.state_count, np.int64)
        _remove_irreversible_pairs(
            incoming.indptr, incoming.indices, pair_states, exit_counts, pair_mask, stack
        )
        label = connected_components(build_state_graph(model, pair_mask), connection="strong")[1]
        is_internal = pair_mask & model.reduce_outcomes(
            np.logical_and, label[model.successor] == label[source]
        )
        if (is_internal == pair_mask).all():
            return label, pair_mask
        pair_mask = is_internal


@Kernel
def _remove_irreversible_pairs(
    offsets: np.ndarray,
    incoming: np.ndarray,
    pair_states: np.ndarray,
    exit_counts: np.ndarray,
    pair_mask: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Remove each pair that can lead to another state with no exit, from which there is no return.

    The search for strongly connected components does the same, but only one layer of states per round.
    """
    size = 0
    for state in range(len(exit_counts)):
        stack[size] = state
        size += int(exit_counts[state] == 0)
    while size > 0:
        size -= 1
        state = stack[size]
        for index in range(offsets[state], offsets[state + 1]):
            pair = incoming[index]
            if pair_mask[pair] and pair_states[pair] != state:
                pair_mask[pair] = False
                exit_counts[pair_states[pair]] -= 1
                stack[size] = pair_states[pair]
                size += int(exit_counts[pair_states[pair]] == 0)
