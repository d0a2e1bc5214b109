"""A misspelled hook is rejected, and a referenced method with a similar name is not."""

import pytest

import framework
from framework.core.hook_names import RENAMED_HOOKS


def choose(self, history, rng):
    return 0


def do_nothing(self, *args):
    pass


@pytest.mark.parametrize(
    ("base", "name", "member", "hook"),
    [
        ("Policy", "updates", do_nothing, "update"),
        ("Policy", "udpate", do_nothing, "update"),
        ("Policy", "Start", do_nothing, "start"),
        ("Policy", "memorySize", do_nothing, "memory_size"),
        ("Policy", "recomend", do_nothing, "recommend"),
        ("Policy", "reward", "binary", "rewards"),
        ("Rule", "forced_pull", False, "forced_pulls"),
        ("Bandit", "moves_", do_nothing, "move"),
        ("ContextualPolicy", "updat", do_nothing, "update"),
        ("Learner", "lern", do_nothing, "learn"),
        ("Simulator", "identifiy", do_nothing, "identify"),
        ("Rollout", "evalute", do_nothing, "evaluate"),
    ],
)
def test_misspelled_hook_is_rejected(base, name, member, hook):
    cls = type("UserComponent", (getattr(framework, base),), {name: member, "__module__": __name__})
    with pytest.raises(framework.RegretlabError, match=f"`{name}`.*Did you mean `{hook}`"):
        cls()


def test_misspelled_hook_is_rejected_by_check_and_run(run):
    cls = type(
        "UserComponent",
        (framework.Policy,),
        {"choose": choose, "updates": do_nothing, "__module__": __name__},
    )
    for action in (lambda: framework.check(cls), lambda: run("bandit_bernoulli", agents=[cls])):
        with pytest.raises(framework.RegretlabError, match="Did you mean `update`"):
            action()


def test_referenced_method_and_field_with_similar_names_are_accepted():
    class UserComponent(framework.Policy):
        reward: float = 1.0

        def choose(self, history, rng):
            return self.updates(history)

        def updates(self, history):
            return history.t % history.arms

        def state(self):
            pass

    assert framework.check(UserComponent) is None


@pytest.mark.parametrize(("former_name", "hook"), RENAMED_HOOKS.items())
def test_override_of_renamed_hook_is_rejected(former_name, hook):
    public_classes = [getattr(framework, name) for name in framework.__all__ if name != "ArrayMDP"]
    base = next(cls for cls in public_classes if hasattr(cls, hook))
    member = (lambda self: None) if callable(getattr(base, hook)) else True
    with pytest.raises(framework.RegretlabError, match=f"Did you mean `{hook}`"):
        type("Mine", (base,), {former_name: member, "__module__": __name__})()
