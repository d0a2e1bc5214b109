"""Converts the array containers that `ArrayMDP` accepts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from framework.core.errors import ConfigError

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array

type Container = Any
"""A NumPy array, a nested sequence, a DataFrame, a SciPy sparse matrix, or a sequence of those."""


def read_arrays(
    transitions: Container, rewards: Container
) -> tuple[list[coo_array], np.ndarray | list[csr_array]]:
    """Return a COO matrix for each action, and rewards by [state, action] or as a CSR matrix for each action."""
    if _count_dimensions(transitions) != 3:
        raise ConfigError("transitions", "give a matrix for each action, as [action][state, next_state].")
    matrices = _to_sparse_matrices(transitions, "transitions")
    state_count, action_count = matrices[0].shape[0], len(matrices)
    if any(matrix.shape != (state_count, state_count) for matrix in matrices):
        raise ConfigError("transitions", "give [action][state, next_state]: square matrices of one size.")
    _check_labels(transitions, rewards)
    if _count_dimensions(rewards) == 3:
        by_successor = _to_sparse_matrices(rewards, "rewards")
        if [matrix.shape for matrix in by_successor] == [matrix.shape for matrix in matrices]:
            return matrices, [matrix.tocsr() for matrix in by_successor]
        shape = (len(by_successor), *by_successor[0].shape)
    else:
        dense = to_dense(rewards, "rewards")
        shape = dense.shape
        if shape in ((state_count,), (state_count, 1), (state_count, action_count)):
            return matrices, np.broadcast_to(dense.reshape(state_count, -1), (state_count, action_count))
        if shape == (1, state_count) and state_count > 1:  # a vector in an np.matrix or a sparse matrix
            return matrices, np.broadcast_to(dense.T, (state_count, action_count))
    raise ConfigError(
        "rewards",
        f"its shape is {shape}. Give {(state_count,)} by state, {state_count, action_count} by state and action, "
        f"or {action_count, state_count, state_count} like transitions.",
    )


def convert_dok_matrices(values: Container) -> Container:
    """Replace DOK matrices by COO ones. DOK subclasses `dict`, so a digest would visit every entry in Python."""
    if isinstance(values, list | tuple) and any(isinstance(item, dict) for item in values):
        return [convert_dok_matrices(item) for item in values]
    return values.tocoo() if isinstance(values, dict) and hasattr(values, "tocoo") else values


def to_dense(values: Container, key: str) -> np.ndarray:
    from scipy.sparse import issparse

    try:
        array = np.asarray(values.toarray() if issparse(values) else values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(key, f"give real numbers in a rectangular array ({error}).") from None


def _count_dimensions(values: Container) -> int:
    """Count the levels of the first entry, in containers that may hold sparse matrices."""
    if isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim == 1):
        return 1 + _count_dimensions(values[0]) if len(values) else 1
    return getattr(values, "ndim", 0) if 0 not in getattr(values, "shape", ()) else 0


def _to_sparse_matrices(values: Container, key: str) -> list[coo_array]:
    from scipy.sparse import coo_array, issparse

    matrices = []
    for action in range(values.shape[0] if issparse(values) else len(values)):
        matrix = values[action]
        if hasattr(matrix, "sparse") and all(dtype.fill_value == 0 for dtype in matrix.dtypes):
            matrix = matrix.sparse.to_coo()  # a sparse DataFrame
        if not issparse(matrix):
            matrix = to_dense(matrix, key)
        if matrix.ndim != 2:
            raise ConfigError(key, f"the entry for action {action} has shape {matrix.shape}; give a matrix.")
        matrix = coo_array(matrix)
        matrices.append(coo_array((to_dense(matrix.data, key), matrix.coords), matrix.shape))
    return matrices


def _check_labels(transitions: Container, rewards: Container) -> None:
    """Reject pandas axes that list the same states in different orders, since states are matched by position."""
    axes = []
    for key, values in (("transitions", transitions), ("rewards", rewards)):
        if isinstance(values, list | tuple):
            axes += [(key, axis) for matrix in values for axis in getattr(matrix, "axes", ())]
        elif hasattr(values, "axes"):
            axes.append((key, values.axes[0]))
    first_orders: dict[frozenset[str], list[str]] = {}
    for key, axis in axes:
        labels = [str(label) for label in axis]
        if (expected := first_orders.setdefault(frozenset(labels), labels)) != labels:
            raise ConfigError(
                key,
                f"its labels list the states as {labels[:8]}, and another axis as {expected[:8]}. "
                "Use one order, for example with DataFrame.reindex.",
            )
