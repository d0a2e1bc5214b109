"""Rejects a member of a user's class whose name misspells a hook, since it would never be called."""

import dataclasses
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from types import FunctionType

from framework.core.code_digest import is_builtin, iterate_code_objects
from framework.core.errors import ComponentError

_MIN_SIMILARITY = 0.82  # matches one edit or transposition in `update`, but not `state` to `start`
RENAMED_HOOKS = {
    "chance": "sample_chance",
    "chances": "compute_probabilities",
    "chooses_ahead": "is_next_action_required",
    "conclude": "merge_results",
    "decision": "create_decision",
    "draw_jointly": "sample_jointly",
    "episode_steps": "get_episode_limit",
    "forecast": "predict_arms",
    "grow": "run_search",
    "merit": "score_move",
    "new_child": "add_child",
    "outcome": "sample_outcome",
    "pay": "draw_rewards",
    "proves": "has_proofs",
    "rewinds": "is_generative",
    "seat": "create_session",
    "settle": "propagate_proof",
    "takes_delay": "supports_delay",
}
"""Optional hooks of 0.1.0 that affect results. An override under the former name would be ignored."""


@cache
def check_hook_names(cls: type) -> None:
    """Raise `ComponentError` for an unreferenced member whose name is close to a hook that is not overridden."""
    hooks: dict[str, object] = {}
    members: dict[str, object] = {}
    for base in reversed(cls.__mro__[:-1]):
        (hooks if is_builtin(base) else members).update(vars(base))
    used_names = {name for member in members.values() for name in _iterate_used_names(member)}
    known_names = {*hooks, *used_names, *(field.name for field in dataclasses.fields(cls))}
    for name, member in members.items():
        if name.startswith("_") or name in known_names:
            continue
        candidates = {
            _normalize_name(hook): hook
            for hook, default in hooks.items()
            if not hook.startswith("_") and hook not in members and callable(default) == callable(member)
        }
        intended_name = RENAMED_HOOKS[name] if RENAMED_HOOKS.get(name) in candidates.values() else name
        for match in get_close_matches(
            _normalize_name(intended_name), candidates, n=1, cutoff=_MIN_SIMILARITY
        ):
            raise ComponentError(
                f"{cls.__name__} defines `{name}`, which nothing uses. Did you mean `{candidates[match]}`? "
                "If not, give it a more distinct name."
            )


def _normalize_name(name: str) -> str:
    return name.replace("_", "").lower()


def _iterate_used_names(member: object) -> Iterator[str]:
    for attribute in ("fget", "func", "__func__", "__wrapped__"):  # properties and decorators
        if callable(inner := getattr(member, attribute, None)) and not isinstance(member, type):
            yield from _iterate_used_names(inner)
    if isinstance(member, FunctionType):
        for code in iterate_code_objects(member.__code__):
            yield from code.co_names
