"""The names of built-in components, in the listing and in stored configs."""

from pathlib import Path

import pytest
from support.launching import read_summary, run_command

import framework
from framework.config.listing import build_listing
from framework.config.registry import find_class, get_builtin_classes, get_target_name
from framework.core.component import Component
from framework.experiments.experiment import Experiment


def test_listing_contains_every_named_component():
    listed = {entry.name for entries in build_listing().values() for entry in entries}
    assert set(get_builtin_classes(Component)) - set(get_builtin_classes(Experiment)) <= listed


def test_listing_has_one_section_per_family_in_fixed_order():
    titles = [title.partition(" (")[0] for title in build_listing()]
    families = "bandits", "contextual bandits", "games", "MDPs"
    assert titles[1:9] == [
        f"{kind} for {family}" for kind in ("Environments", "Agents") for family in families
    ]


@pytest.mark.parametrize("target", ["framework.ArrayMDP", "framework.mdp.given.ArrayMDP"])
def test_stored_array_mdp_reruns(run, target):
    """Earlier releases stored the second form, whose module no longer exists."""
    transitions = [[[0.1, 0.9], [0.1, 0.9]], [[1, 0], [1, 0]]]
    env = framework.ArrayMDP(transitions=transitions, rewards=[[0, 0], [1, 4]])
    result = run("mdp_solve", "agents=[policy_iteration]", "output=out", env=env, discount=0.9)
    assert result.config["env"]["_target_"] == "framework.ArrayMDP"
    stored = Path("out/config.yaml")
    stored.write_text(stored.read_text().replace("framework.ArrayMDP", target))
    run_command("launch", "--config-path", "out", "output=rerun")
    assert read_summary("rerun")["facts"]["optimal_value"] == result.facts["optimal_value"]
    assert framework.load("rerun").config == result.config


def test_public_part_is_found_by_public_name_and_former_module():
    assert get_target_name(framework.Backup) == "framework.Backup"
    for target in ("framework.Backup", "framework.search.backup.Backup"):
        assert find_class(target, Component) is framework.Backup


def test_user_class_with_a_public_name_keeps_its_module():
    user_class = type("Backup", (framework.Backup,), {"__module__": "mine"})
    assert get_target_name(user_class) == "mine.Backup"
