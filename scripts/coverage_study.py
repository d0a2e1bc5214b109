"""Measures the coverage of intervals and the direction of verdicts where regret has rare bad runs.

    python scripts/coverage_study.py [CASE ...] [--runs 100 1000] [--trials 200]

The true means come from many runs on a seed that no trial uses. Values in parentheses are those of the
Student t interval on each trial's own runs. The exit status is 1 if a coverage is under 90%, or if more than
5% of the trials have a verdict in the wrong direction.
"""

import argparse
import dataclasses
import itertools
import sys
from collections import defaultdict

import numpy as np

from framework.config.composer import Composer
from framework.config.job import make_job
from framework.experiments.experiment import Experiment
from framework.results.result import Result
from framework.statistics.intervals import adjust_confidence_bonferroni, estimate_mean

BANDIT = "+exp=bandit_bernoulli horizon=2000"
CASES = {
    "greedy": f"{BANDIT} env.means=[0.99,0.5] agents=[greedy,thompson]",
    "rare_greedy": f"{BANDIT} env.means=[0.999,0.5] agents=[greedy,thompson]",
    "small_c": f"{BANDIT} env.means=[0.9,0.8] agents=[ucb1,thompson] agents.ucb1.c=0.4",
    "small_c_wide_gap": f"{BANDIT} env.means=[0.7,0.4] agents=[ucb1,thompson] agents.ucb1.c=0.4",
    "commit": f"{BANDIT} env.means=[0.7,0.3] agents=[explore_then_commit,ucb] agents.explore_then_commit.samples=20",
    "gaussian": f"{BANDIT} env=gaussian env.means=[3,0] agents=[greedy,thompson_normal]",
    "drift": f"{BANDIT} env=drifting env.drift=0.0001 env.means=[0.99,0.5] agents=[greedy,ucb] horizon=1000",
    "contextual": "+exp=contextual_tabular env.means=[[0.99,0.5],[0.5,0.99]] agents=[tabular] "
    "agents.tabular.policy=greedy +agents@agents.ucb=tabular agents.ucb.policy=ucb horizon=1000",
    "no_tail": f"{BANDIT} agents=[ucb1,epsilon_greedy,uniform] horizon=500",
    "tuning": f"{BANDIT} env.means=[0.9,0.6] agents=[] "
    + " ".join(f"+agents@agents.c{c}=ucb1 agents.c{c}.c=0.{c}" for c in (3, 4, 5, 7)),
}


def run_study(experiment: Experiment, run_count: int, seed: int) -> Result:
    """Run every unit in this process, and store nothing."""
    plan = dataclasses.replace(experiment, runs=run_count, seed=seed).run_stages()
    try:
        stage = next(plan)
        while True:
            stage = plan.send((unit.tag, unit.function(*unit.args)) for unit in stage())
    except StopIteration as end:
        return end.value


def score_trial(result: Result, true_means: dict[str, float]) -> dict[str, tuple[float, float]]:
    """Return each score as a pair: for the reported intervals, and for plain t intervals on the same runs."""
    regrets = {label: rows["regret"].to_numpy() for label, rows in result.runs.groupby("agent")}
    reported = {label: result.agents[label]["regret"] for label in true_means}
    plain = {label: estimate_mean(regrets[label]) for label in true_means}
    scores = {}
    for label, mean in true_means.items():
        estimates = reported[label], plain[label]
        scores[f"coverage of {label}"] = [
            estimate["low"] <= mean <= estimate["high"] for estimate in estimates
        ]
        scores[f"width of {label}"] = [estimate["high"] - estimate["low"] for estimate in estimates]
    pairs = list(itertools.combinations(true_means, 2))
    verdicts, is_wrong, is_plain_wrong = list(result.tables["differences"]["verdict"]), False, False
    for pair in pairs:
        better, worse = sorted(pair, key=true_means.__getitem__)
        is_plain_wrong |= (
            estimate_mean(regrets[worse] - regrets[better], adjust_confidence_bonferroni(len(pairs)))["high"]
            < 0
        )
    for pair, verdict in zip(pairs, verdicts, strict=True):
        is_wrong |= verdict == f"{max(pair, key=true_means.__getitem__)} is better"
    scores["wrong verdict"] = [is_wrong, is_plain_wrong]
    chosen = [min(by_label, key=lambda label: by_label[label]["mean"]) for by_label in (reported, plain)]
    scores["true regret of the lowest estimate"] = [true_means[label] for label in chosen]
    return scores


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--reference-runs", type=int, default=400_000)
    options, has_failed = parser.parse_args(), False
    for case in options.cases or CASES:
        experiment = make_job(Composer([]), CASES[case].split()).experiment
        reference = run_study(experiment, options.reference_runs, options.trials)
        true_means = {label: metrics["regret"]["mean"] for label, metrics in reference.agents.items()}
        print(f"{case}: " + ", ".join(f"{label} {mean:.3f}" for label, mean in true_means.items()))
        for run_count in options.runs:
            scores = defaultdict(list)
            for seed in range(options.trials):
                for name, score in score_trial(run_study(experiment, run_count, seed), true_means).items():
                    scores[name].append(score)
            for name, values in scores.items():
                reported, plain = np.mean(values, axis=0)
                is_missed = name.startswith("coverage") and reported < 0.9
                is_missed |= name == "wrong verdict" and reported > 0.05
                has_failed |= is_missed
                print(
                    f"  {run_count} runs, {name}: {reported:.3f} ({plain:.3f}){' MISSED' * int(is_missed)}",
                    flush=True,
                )
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
