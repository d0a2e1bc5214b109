"""Value iteration."""

import numpy as np

from framework.mdp.solvers.backward_induction import FiniteHorizonSolver
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.solver import ValueGenerator


class ValueIteration(FiniteHorizonSolver, name="value_iteration"):
    """V <- max over a of r + discount P V, from V = 0. Under a time limit this is backward induction.

    Puterman (1994), Markov decision processes, section 6.3.
    """

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        values = np.zeros(sweeper.model.state_count)
        while True:
            backup, _, _ = yield values  # the stopping rule has computed it, by `sweeper.sweep_greedy`
            values = backup
