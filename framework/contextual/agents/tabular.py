"""Adapts a bandit agent to contexts: one instance per discrete context, or one that ignores the context."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, replace
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from framework.bandits.agents.policy import Policy
from framework.bandits.agents.uniform import Uniform
from framework.bandits.history_policy_state import HistoryPolicyState
from framework.bandits.index_policy_state import IndexPolicyState
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import (
    ContextObservation,
    ContextualProblem,
    require_contextual_methods,
)
from framework.core.component import Struct, constant, get_display_name
from framework.core.errors import ConfigError
from framework.core.index_policies.rule import BanditAgent, RewardSupport, Rule
from framework.core.index_policies.ucb1 import UCB1
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, derive_key
from framework.core.numerics.simd import copy_into

_KEY, _GROUP = range(2)
_UNSET = -1
_VALIDATION_INTERVAL = 8
_PROBE_ARMS, _PROBE_ROUNDS = 2, 16


class PerContextState(Struct):
    """One learner whose arrays are views of `active_state`, into which each context's state is swapped."""

    learner: Any
    """An `IndexPolicyState` or a `HistoryPolicyState`. The compiler drops the branches of the other."""
    active_state: np.ndarray
    stored_states: np.ndarray
    """The saved `active_state` of each context."""
    rounds: np.ndarray
    """The number of completed rounds in each context."""
    status: np.ndarray
    """The stream key of the run, and the index of the active context."""
    choice: np.ndarray
    """The chosen arm whose reward is pending, or `_UNSET`."""
    reward: np.ndarray

    @staticmethod
    def allocate(learner: Struct, group_count: int) -> PerContextState:
        word_counts = {id(base): -(-base.nbytes // 8) for base in _iterate_base_arrays(learner)}
        active_state = np.zeros(sum(word_counts.values()), np.int64)
        word_offsets = dict(zip(word_counts, accumulate(word_counts.values(), initial=0), strict=False))
        relocated = _relocate_arrays(learner, active_state, word_offsets)
        stored_states = np.zeros((group_count, len(active_state)), np.int64)
        rounds = np.zeros(group_count, int)
        return PerContextState(
            relocated, active_state, stored_states, rounds, np.zeros(2, int), np.zeros(1, int), np.zeros(1)
        )


class Tabular(ContextualPolicy, name="tabular"):
    """An independent instance of any bandit agent, `policy`, for each discrete context.

    Each instance counts only the rounds of its context, and receives the full horizon.
    """

    policy: BanditAgent = field(default_factory=UCB1)
    is_context_blind: ClassVar[bool] = False

    @constant
    def is_rule(self) -> bool:
        return isinstance(self.policy, Rule)

    @constant
    def is_uniform(self) -> bool:
        return type(self.policy) is Uniform

    def activate_context(self, offer: ContextObservation, memory: PerContextState) -> int:
        """Swap in the state of this round's context, and return the index of that context."""
        group = 0 if self.is_context_blind else to_scalar64(offer.group[0])
        previous_group = to_scalar64(memory.status[_GROUP])
        if group != previous_group:
            if previous_group != _UNSET:
                copy_into(memory.stored_states[previous_group], memory.active_state)
            if memory.rounds[group]:
                copy_into(memory.active_state, memory.stored_states[group])
            else:
                key = to_scalar64(memory.status[_KEY])
                memory.learner.start(self.policy, 0, derive_key(key, group))
            memory.status[_GROUP] = group
        return group

    def choose(self, offer: ContextObservation, memory: PerContextState, rng: Random) -> int:
        """An unavailable arm is replaced by a random available arm, and is credited with that arm's reward."""
        t = to_scalar64(memory.rounds[self.activate_context(offer, memory)])
        if memory.choice[0] != _UNSET:  # no update followed the last choice: the agent is frozen
            self.resample_decision(memory, t, rng)
        memory.learner.choose(self.policy, t, 1, memory.choice)
        arm = to_scalar64(memory.choice[0])
        return arm if offer.available[arm] else offer.random_arm(rng)

    def resample_decision(self, memory: PerContextState, t: int, rng: Random) -> None:
        if self.is_rule:
            memory.learner.keys[0], memory.learner.tie_keys[0] = rng.bits(), rng.bits()
        else:
            memory.learner.clock[0] = t
            memory.learner.rng.restart(rng.bits())

    def update(self, offer: ContextObservation, memory: PerContextState, arm: int, reward: float) -> None:
        group = self.activate_context(offer, memory)
        memory.rounds[group] += 1
        is_logged, note = memory.choice[0] == _UNSET, 0.0
        if not self.is_rule:
            memory.learner.clock[0] = memory.rounds[group]
            note = to_scalar64(memory.learner.notes[0, 0])
            if is_logged:  # a logged action has no note; `inspect` detects a use of this NaN
                memory.learner.notes[0, 0] = math.nan
        memory.choice[0], memory.reward[0] = arm if is_logged else memory.choice[0], reward
        memory.learner.learn(self.policy, 1, memory.choice, memory.reward)
        if not self.is_rule:
            memory.learner.notes[0, 0] = note
        memory.choice[0] = _UNSET
        if memory.rounds[group] % _VALIDATION_INTERVAL == 0:
            memory.learner.inspect(0)

    def compute_probabilities(
        self, offer: ContextObservation, memory: PerContextState, rng: Random, probabilities: np.ndarray
    ) -> bool:
        if self.is_uniform:
            available_count = 0
            for arm in range(offer.arms):
                available_count += int(offer.available[arm])
            for arm in range(offer.arms):
                probabilities[arm] = 1.0 / available_count if offer.available[arm] else 0.0
        return self.is_uniform

    def allocate_learner(self, problem: ContextualProblem) -> Struct:
        policy: Any = self.policy
        if self.is_rule:
            return IndexPolicyState.allocate(policy, problem.arms, problem.rounds, 1, False)
        return HistoryPolicyState.allocate(policy, problem.arms, problem.rounds, 1, False)

    def allocate(self, problem: ContextualProblem) -> PerContextState:
        return PerContextState.allocate(
            self.allocate_learner(problem), 1 if self.is_context_blind else problem.groups
        )

    def reset(self, memory: PerContextState, key: int) -> None:
        memory.rounds.fill(0)
        memory.status[:], memory.choice[0] = (key, _UNSET), _UNSET

    def check_compatibility(self, problem: ContextualProblem) -> None:
        if not isinstance(self.policy, Rule | Policy):
            raise ConfigError("", f"{get_display_name(self.policy)} does not choose among listed arms.")
        require_contextual_methods(self.policy, *((Rule, "index") if self.is_rule else (Policy, "choose")))
        if not (self.is_context_blind or problem.groups):
            raise ConfigError(
                "",
                "tabular needs discrete contexts. A table has them if all its features are categories, "
                "in at most 10,000 combinations: see env.columns and env.categories.",
            )
        self.policy.check_compatibility(problem.arms, problem.rounds)

    def check_pretraining_support(self) -> None:
        if isinstance(self.policy, Policy) and _is_note_read_by_update(self.policy):
            raise ConfigError("", f"{get_display_name(self.policy)} can learn only from its own choices.")

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return (3e-8 + 4 * self.policy.estimate_seconds(problem.arms)) * (1 if self.is_compiled else 500)

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        window = min(getattr(self.policy, "window", 0), problem.rounds) if self.is_rule else 0
        return (1 if self.is_context_blind else problem.groups) * (64 * problem.arms + 16 * window)

    @property
    def rewards(self) -> RewardSupport:
        return self.policy.rewards


class ContextBlind(Tabular, name="context_blind"):
    """Any bandit agent, `policy`, which ignores the context. Listing that agent in `agents` is equivalent."""

    is_context_blind = True


class _NoteRecorder(np.ndarray):
    """A `History.note` that records whether it was read."""

    is_read = False

    def __getitem__(self, index: Any) -> Any:
        self.is_read = True
        return super().__getitem__(index)


def _is_note_read_by_update(policy: Policy) -> bool:
    """Play a few rounds interpreted, and report whether `update` read `history.note`."""
    if type(policy).update is Policy.update:
        return False
    arms, is_read = np.zeros(1, int), False
    with suppress(Exception):  # the policy may not support `_PROBE_ARMS`; the run itself reports real errors
        learner = HistoryPolicyState.allocate(policy, _PROBE_ARMS, _PROBE_ROUNDS, 1, False)
        learner.start(policy, 0, 0)
        note = learner.first.note.view(_NoteRecorder)
        recording_learner = replace(learner, first=replace(learner.first, note=note))
        for step in range(_PROBE_ROUNDS):
            learner.choose(policy, step, 1, arms)
            recording_learner.learn(policy, 1, arms, np.array([float(step % 3 == 0)]))
            is_read = note.is_read
    return is_read


def _get_mutable_members(struct: Struct) -> dict[str, Any]:
    """Return the members that change during a run. `shared` is a policy's constant table for all runs."""
    members = struct.get_field_values().items()
    return {
        name: member
        for name, member in members
        if isinstance(member, np.ndarray | Struct) and name != "shared"
    }


def _get_base_array(array: np.ndarray) -> np.ndarray:
    return array if array.base is None else array.base


def _iterate_base_arrays(struct: Struct) -> Iterator[np.ndarray]:
    for member in _get_mutable_members(struct).values():
        yield from _iterate_base_arrays(member) if isinstance(member, Struct) else [_get_base_array(member)]


def _relocate_arrays(member: Any, active_state: np.ndarray, word_offsets: dict[int, int]) -> Any:
    """Copy `member` into views of `active_state`, with each base array at its entry of `word_offsets`."""
    if isinstance(member, Struct):
        children = _get_mutable_members(member)
        relocated = {
            name: _relocate_arrays(child, active_state, word_offsets) for name, child in children.items()
        }
        return replace(member, **relocated)
    if not member.size:
        return member
    base = _get_base_array(member)
    offset = 8 * word_offsets[id(base)] + member.ctypes.data - base.ctypes.data
    array = np.ndarray(member.shape, member.dtype, active_state, offset, member.strides)
    array[...] = member
    return array
