"""Every experiment through the command line, `framework.run` and a sweep: small, usual and ten times that.

Small launches run in one process, with no tracking or figures. The others have Ray, MLflow and figures.
A large sweep is ten seeds of the usual size.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import INLINE_OVERRIDES
from benchmarks.inputs import write_inputs
from benchmarks.memory import monitor_memory
from benchmarks.processes import BENCHMARK_DIRECTORY, time_launch, time_python
from framework.core.system.resources import get_available_cpus

COLUMN_NAMES = (
    "Experiment",
    "Compile",
    "Small: command",
    "Python",
    "sweep, a job",
    "Usual size",
    "Seconds",
    "Tenfold: command",
    "Python",
    "sweep",
    "Outside units",
    "Peak MB",
)
_SMALL_SIZE = "runs=2 horizon=53"


class ExperimentCase(NamedTuple):
    problem: str
    """Overrides for a problem that was not used for tuning."""
    usual: str
    """The override that is scaled by 10. If it is below the default, the group `largest` measures the default."""
    small: str = _SMALL_SIZE


def _format_small_budgets(*agents: str) -> str:
    return "runs=2 " + " ".join(f"agents.{agent}.simulations=20" for agent in agents)


_ODD_BOARD = "env.width=6 env.height=5"
_TRAINING = "iterations=1 games=16 trainer.steps=2 rated_games=2 held_out=4"
CASES = {
    "bandit_ab_test": ExperimentCase("env.means=[0.05,0.06,0.055] env.batch=77", "horizon=20000"),
    "bandit_adversarial": ExperimentCase("env.arms=3", "runs=500"),
    "bandit_bayes": ExperimentCase("horizon=47", "runs=50000", "runs=2"),
    "bandit_bernoulli": ExperimentCase("env.means=null env.arms=7", "horizon=500"),
    "bandit_dithering": ExperimentCase("env.means=null env.arms=13", "runs=5000"),
    "bandit_drift": ExperimentCase("env.arms=5", "horizon=10000"),
    "bandit_gap": ExperimentCase("gaps=17", "runs=1000"),
    "bandit_paths": ExperimentCase("env.stages=14", "horizon=1000"),
    "bandit_posteriors": ExperimentCase("env.means=[0.6,0.5,0.4,0.55,0.3]", "runs=2000"),
    "bandit_testbed": ExperimentCase("env.arms=23", "horizon=1000"),
    "contextual_ads": ExperimentCase("env.arms=7", "horizon=2000"),
    "contextual_data": ExperimentCase("env.path=labelled.csv env.label=label", "horizon=3000"),
    "contextual_digits": ExperimentCase("", "runs=200"),
    "contextual_linear": ExperimentCase("env.arms=7 env.features=13", "runs=500"),
    "contextual_nonlinear": ExperimentCase("env.arms=3", "runs=4"),
    "contextual_portfolio": ExperimentCase("env.assets=7", "runs=500"),
    "contextual_tabular": ExperimentCase("", "horizon=1000"),
    "off_policy": ExperimentCase("env.path=log.csv", "draws=32", "env.path=short_log.csv"),
    "connect4_solve": ExperimentCase(_ODD_BOARD, "runs=200", "runs=2"),
    "mcts_ablation": ExperimentCase(_ODD_BOARD, "runs=6", "runs=2 agents.mcts.seconds=0.0001"),
    "mcts_accuracy": ExperimentCase(_ODD_BOARD, "runs=50", _format_small_budgets("uct", "mcts")),
    "mcts_analyse": ExperimentCase(
        "env.width=8 env.height=7", "agents.mcts.simulations=100000", "agents.mcts.simulations=20"
    ),
    "mcts_connect4": ExperimentCase(_ODD_BOARD, "runs=100", _format_small_budgets("parallel")),
    "mcts_pgame": ExperimentCase(
        "env.branching=3 env.depth=11", "runs=100", _format_small_budgets("uct", "flat_monte_carlo")
    ),
    "mcts_scaling": ExperimentCase(
        f"{_ODD_BOARD} timed_simulations=5000",
        "runs=4",
        "runs=2 trees=[1,2] simulations=[8] timed_simulations=8",
    ),
    "mcts_tree_policies": ExperimentCase(_ODD_BOARD, "runs=10", _format_small_budgets("ucb1")),
    "tournament": ExperimentCase("env=kalah env.pits=5", "runs=10", _format_small_budgets("mcts", "uct")),
    "selfplay_connect4": ExperimentCase(
        f"{_ODD_BOARD} games=512 trainer.steps=100 held_out=50 rated_games=10", "iterations=2", _TRAINING
    ),
    "selfplay_tictactoe": ExperimentCase("games=1024 trainer.steps=200", "iterations=2", _TRAINING),
    "mdp_hedging": ExperimentCase("env.steps=13", "runs=100", "runs=2"),
    "mdp_learn": ExperimentCase("env=river_swim env.size=11", "horizon=100000"),
    "mdp_prediction": ExperimentCase("env.size=19", "runs=200"),
    "mdp_sacrifice": ExperimentCase("", "horizon=1000"),
    "mdp_sailing": ExperimentCase("env.size=13", "runs=40", "runs=2 doublings=1"),
    "mdp_solve": ExperimentCase("env=random_mdp env.actions=3", "env.states=10007", "env.states=11"),
}


def time_cold_launch(name: str) -> tuple[float, str]:
    """Return the seconds of a small launch with an empty compile cache, and that cache's directory."""
    cache = tempfile.mkdtemp(dir=Path.cwd())
    return time_launch(
        f"+exp={name}", *build_overrides(name, CASES[name].small), *INLINE_OVERRIDES, REGRETLAB_CACHE=cache
    )[0], cache


def build_overrides(name: str, size: str) -> list[str]:
    """Merge the case's overrides with `size`. The last override of a key is kept."""
    texts = f"{CASES[name].problem} {size}".split()
    return list({text.partition("=")[0]: text for text in texts}.values())


def time_python_calls(
    name: str, overrides: list[str], functions: str, cache: str
) -> tuple[list[float], Path]:
    """Return the seconds of each call, and the directory of their results."""
    directory = Path(tempfile.mkdtemp(dir="."))
    time_python(
        BENCHMARK_DIRECTORY / "from_python.py",
        str(directory),
        functions,
        name,
        *overrides,
        REGRETLAB_CACHE=cache,
    )
    return json.loads((directory / "seconds.json").read_text()), directory


def time_without_compilation(
    time_function: Callable[[], tuple[float, Path]], cache: str
) -> tuple[float, Path]:
    """Time a launch, and repeat it if it compiled a kernel, as it may for Ray's read-only arrays."""
    kernel_count, timing = len(os.listdir(f"{cache}/kernels")), time_function()
    return timing if len(os.listdir(f"{cache}/kernels")) == kernel_count else time_function()


def time_large_launch(name: str, interface: str, cache: str) -> tuple[float, Path]:
    usual = build_overrides(name, CASES[name].usual)
    if interface == "sweep":
        return time_launch("-m", f"+exp={name}", *usual, "seed=range(10)", REGRETLAB_CACHE=cache)
    tenfold = build_overrides(name, f"{CASES[name].usual}0")
    if interface == "Python":
        [elapsed], directory = time_python_calls(name, tenfold, "run", cache)
        return elapsed, directory
    return time_launch(f"+exp={name}", *tenfold, REGRETLAB_CACHE=cache)


def read_unit_seconds(directory: Path) -> float:
    """Return the mean seconds per worker spent in work units."""
    summaries = [json.loads(file.read_text()) for file in directory.rglob("summary.json")]
    return (
        sum(node["seconds"] for summary in summaries for node in summary["execution"]["nodes"].values())
        / get_available_cpus()
    )


def run_benchmarks() -> Iterator[tuple[str, ...]]:
    write_inputs()
    with ThreadPoolExecutor(get_available_cpus()) as threads:  # compiling takes one core
        first_launches = list(threads.map(time_cold_launch, CASES))
    for (name, case), (first, cache) in zip(CASES.items(), first_launches, strict=True):
        small = [*build_overrides(name, case.small), *INLINE_OVERRIDES]
        command = time_launch(f"+exp={name}", *small, REGRETLAB_CACHE=cache)[0]
        (_, call, sweep), _ = time_python_calls(name, small, "run,run,sweep", cache)
        usual = partial(
            time_launch, f"+exp={name}", *build_overrides(name, case.usual), REGRETLAB_CACHE=cache
        )
        usual_seconds = time_without_compilation(usual, cache)[0]
        with monitor_memory(include_children=True) as format_peak:
            tenfold = [
                time_without_compilation(partial(time_large_launch, name, interface, cache), cache)
                for interface in ("command", "Python", "sweep")
            ]
        elapsed, directory = tenfold[0]
        yield (
            f"`{name}`",
            f"{first - command:.0f}",
            *(f"{value:.2f}" for value in (command, call, sweep / 10)),
            case.usual.rpartition(".")[2],
            *(f"{value:.1f}" for value in (usual_seconds, *(seconds for seconds, _ in tenfold))),
            f"{1 - read_unit_seconds(directory) / elapsed:.0%}",
            format_peak(),
        )
