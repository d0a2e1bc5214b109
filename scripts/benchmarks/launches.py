"""Single launches through the command line: start-up, compiling, and two workers against one."""

import tempfile
from collections.abc import Iterator
from statistics import median

from benchmarks import INLINE_OVERRIDES, BenchmarkRow
from benchmarks.experiments import CASES
from benchmarks.processes import BENCHMARK_DIRECTORY, read_summary, time_launch, time_python

TINY = ("+exp=mcts_connect4", "runs=2", "agents.parallel.simulations=10")
IMPORTS = "import numpy, numba, hydra, pandas, scipy.stats"
COMMAND = "from framework.app.cli import main; main()"


def run_benchmarks() -> Iterator[BenchmarkRow]:
    yield from benchmark_start_up()
    pairs = [(time_launch(*TINY)[0], time_python(BENCHMARK_DIRECTORY / "bare_launch.py")) for _ in range(4)][
        1:
    ]
    elapsed, baseline_seconds = map(median, zip(*pairs, strict=True))
    workload = "a tiny launch with its four figures, warm, start to exit"
    yield BenchmarkRow(
        workload,
        f"{elapsed:.1f} s",
        f"bare Ray and MLflow {baseline_seconds:.1f} s",
        elapsed / baseline_seconds,
        1.5,
        True,
    )

    compile_seconds = time_launch(*TINY, REGRETLAB_CACHE=tempfile.mkdtemp(dir="."))[0] - elapsed
    experiment_seconds = time_launch("+exp=mcts_connect4")[0]
    workload = "compiling, at the first `mcts_connect4`"
    yield BenchmarkRow(
        workload,
        f"{compile_seconds:.1f} s",
        f"the experiment {experiment_seconds:.1f} s",
        compile_seconds / experiment_seconds,
        1,
        True,
    )

    yield from benchmark_two_actors()


def benchmark_start_up() -> Iterator[BenchmarkRow]:
    """Compare small launches with bare imports: medians of three interleaved timings, after one warm-up."""
    for name in ("bandit_bernoulli", "contextual_linear", "mcts_connect4", "mdp_learn"):
        small = f"+exp={name}", *CASES[name].small.split(), *INLINE_OVERRIDES
        pairs = [(time_launch(*small)[0], time_python("-c", IMPORTS)) for _ in range(4)][1:]
        elapsed, baseline_seconds = map(median, zip(*pairs, strict=True))
        yield BenchmarkRow(
            f"a small inline `{name}`, warm",
            f"{elapsed:.2f} s",
            f"imports {baseline_seconds:.2f} s",
            elapsed / baseline_seconds,
            2,
            True,
        )
    for subcommand in ("list", "launch --help"):
        elapsed = median(time_python("-c", COMMAND, *subcommand.split()) for _ in range(3))
        yield BenchmarkRow(
            f"`regretlab {subcommand}`",
            f"{elapsed:.2f} s",
            f"imports {baseline_seconds:.2f} s",
            elapsed / baseline_seconds,
        )


def benchmark_two_actors() -> Iterator[BenchmarkRow]:
    """Time as `mcts_scaling` does: in a running pool, from the first unit sent to the last received."""
    study = "+exp=mcts_scaling", "runs=2", "trees=[1]", "simulations=[4]", "merges=[visits]"
    for agent, simulations in (("uct", 1_000_000), ("mcts", 300_000)):
        settings = f"agents=[{agent},opponent]", f"timed_simulations={simulations}", "cluster.workers=2"
        directories = [time_launch(*study, *settings, "tracking=none", "figures=false")[1] for _ in range(5)]
        times = [
            [row["seconds"] for row in read_summary(directory)["timing"]["speed_up"]]
            for directory in directories
        ]
        one_actor_seconds, two_actor_seconds = map(median, zip(*times, strict=True))
        workload = f"`{agent}`, 16 trees of {simulations:,} on two actors"
        yield BenchmarkRow(
            workload,
            f"{two_actor_seconds:.1f} s",
            f"one actor {one_actor_seconds:.1f} s",
            one_actor_seconds / two_actor_seconds,
            1.8,
        )
