"""The benchmark cases are valid configs and cover every built-in component. Nothing is timed here."""

from benchmarks import components, experiments, largest
from benchmarks.inputs import write_inputs

from framework.config.composer import CONFIG_DIRECTORY, Composer
from framework.config.job import make_job
from framework.config.registry import get_builtin_classes
from framework.core.component import Agent, Environment


def test_every_experiment_agent_and_environment_has_valid_case():
    write_inputs()
    launches = [
        (name, experiments.build_overrides(name, case.small)) for name, case in experiments.CASES.items()
    ]
    assert {name for name, _ in launches} == {file.stem for file in (CONFIG_DIRECTORY / "exp").glob("*.yaml")}
    launches += [
        (name, experiments.build_overrides(name, f"{size}0"))
        for name, size in largest.iterate_default_sizes()
    ]
    launches += [
        (case.experiment, components.build_overrides(case, agent, case.short))
        for case in components.CASES
        for agent in case.agents.split()
    ]
    composer, used_names = Composer([]), set()
    for name, overrides in launches:
        experiment = make_job(composer, [f"+exp={name}", *overrides], None).experiment
        used_names |= {part.config_name for part in experiment.iterate_parts()}
    assert used_names >= {*get_builtin_classes(Agent), *get_builtin_classes(Environment)}
