"""Solvers of a policy's linear equations, (I - discount P) x = b, in double and in any other precision."""

import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from framework.core.errors import RegretlabError
from framework.mdp.solvers.bellman import EPSILON
from framework.mdp.solvers.certification.precision import Scalar

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import SuperLU

MAX_ELIMINATION_UPDATES = 100_000_000
_MAX_ALWAYS_FACTORISED = 2000

type LinearSolver = Callable[[np.ndarray], np.ndarray]


class IllConditionedError(RegretlabError):
    """The precision in use is too low for a policy's equations."""


def create_double_solver(system: csr_array) -> LinearSolver:
    """Solve a sparse M-matrix by LU or BiCGSTAB.

    Rapidly mixing chains fill in their LU factors but suit BiCGSTAB, and slowly mixing ones the reverse.
    Pivots are diagonal, so a state's solution takes no rounding error from states that it cannot reach.
    """
    from scipy.sparse.linalg import bicgstab, splu

    factors: list[SuperLU] = []
    rows, columns = system.nonzero()
    is_banded = int(np.abs(rows - columns).max(initial=0)) ** 2 <= 4 * system.shape[0]  # a chain or a grid

    def solve(target: np.ndarray) -> np.ndarray:
        scale = np.abs(target).max() or 1.0
        if len(target) > _MAX_ALWAYS_FACTORISED and not (factors or is_banded):
            solution = np.zeros(len(target))
            for _ in range(4):
                residual = target - system @ solution
                norm = np.abs(residual).max()
                if norm <= 16 * EPSILON * max(scale, np.abs(solution).max()):
                    return solution
                with np.errstate(all="ignore"):
                    correction, status = bicgstab(system, residual / norm, rtol=1e-8, maxiter=200)
                if status > 0 or not np.isfinite(correction).all():
                    break
                solution += norm * correction
        if not factors:
            try:
                factors.append(splu(system.tocsc(), diag_pivot_thresh=0.0))
            except RuntimeError:
                raise IllConditionedError("A policy's equations are singular in double precision.") from None
        solution = factors[0].solve(target)
        if not np.abs(solution).max() < scale / EPSILON**2:
            raise IllConditionedError("A policy's equations are singular in double precision.")
        return solution + factors[0].solve(target - system @ solution)

    return solve


def create_elimination_solver(rows: list[dict[int, Scalar]], exits: list[Scalar]) -> LinearSolver:
    """Factorise by state elimination, in the number type of the arguments, which are overwritten.

    `rows[state]` maps other states to their discounted probabilities, and `exits[state]` is the probability
    of termination, discounting included. A pivot is the sum of these, not 1 minus the self-loop, so it is
    accurate however long an episode lasts (Grassmann, Taksar and Heyman, 1985). The order is Markowitz's.
    """
    predecessors: list[set[int]] = [set() for _ in rows]
    for state, row in enumerate(rows):
        for successor in row:
            predecessors[successor].add(state)
    queue = sorted((len(row) * len(predecessors[state]), state) for state, row in enumerate(rows))
    eliminations, update_count = [], 0
    while queue:
        queued_cost, state = heapq.heappop(queue)
        row = rows[state]
        if (cost := len(row) * len(predecessors[state])) > queued_cost:
            heapq.heappush(queue, (cost, state))
            continue
        if (update_count := update_count + cost) > MAX_ELIMINATION_UPDATES:
            raise RegretlabError(
                f"A policy's equations in {len(rows):,} states are singular in double precision, and need "
                f"over {MAX_ELIMINATION_UPDATES:,} updates in extended precision. Lower discount."
            )
        pivot, multipliers = sum(row.values(), exits[state]), []
        for successor in row:
            predecessors[successor].remove(state)
        for predecessor in predecessors[state]:
            updated_row = rows[predecessor]
            multiplier = updated_row.pop(state) / pivot
            multipliers.append((predecessor, multiplier))
            exits[predecessor] += multiplier * exits[state]
            for successor, probability in row.items():
                if successor in updated_row:
                    updated_row[successor] += multiplier * probability
                elif successor != predecessor:
                    updated_row[successor] = multiplier * probability
                    predecessors[successor].add(predecessor)
        eliminations.append((state, pivot, multipliers))

    def solve(target: np.ndarray) -> np.ndarray:
        solution = target.tolist()
        for state, _, multipliers in eliminations:
            if term := solution[state]:
                for predecessor, multiplier in multipliers:
                    solution[predecessor] += multiplier * term
        for state, pivot, _ in reversed(eliminations):
            total = solution[state]
            for successor, probability in rows[state].items():
                total += probability * solution[successor]
            solution[state] = total / pivot
        return np.array(solution, target.dtype)

    return solve
