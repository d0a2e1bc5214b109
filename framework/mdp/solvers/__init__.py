"""Exact solvers and policy evaluation, with certified error bounds."""

from framework.mdp.solvers.backward_induction import BackwardInduction
from framework.mdp.solvers.enumeration import Enumeration
from framework.mdp.solvers.fastest import Fastest
from framework.mdp.solvers.modified_policy_iteration import ModifiedPolicyIteration
from framework.mdp.solvers.policy_iteration import PolicyIteration
from framework.mdp.solvers.value_iteration import ValueIteration

__all__ = [
    "BackwardInduction",
    "Enumeration",
    "Fastest",
    "ModifiedPolicyIteration",
    "PolicyIteration",
    "ValueIteration",
]
