"""Verdicts of paired differences when rare failures may be unobserved."""

import numpy as np
import pytest

from framework.statistics.paired_tests import UNDECIDED, MetricSample, compute_paired_differences


def compute_verdict(first, second, direction="min", **fields):
    samples = {"first": MetricSample(first, **fields), "second": MetricSample(second, **fields)}
    return compute_paired_differences(samples, direction)[0]["verdict"]


@pytest.mark.parametrize(("direction", "sign"), [("min", 1), ("max", -1)])
def test_verdict_is_about_most_runs_if_worst_case_could_reverse_it(direction, sign):
    """A failure costs 1,000 and the margin is 1, so ln(40) * 1,000 = 3,689 runs are needed."""
    values = np.zeros(100), np.full(100, float(sign)), direction
    expected = "first is better in most runs; about 3,700 runs would settle the means"
    assert compute_verdict(*values, worst_case=1000 * sign) == expected
    assert compute_verdict(*values, worst_case=1000 * sign, screened_run_count=3600) == expected
    assert compute_verdict(*values, worst_case=1000 * sign, screened_run_count=3700) == "first is better"
    assert compute_verdict(*values, worst_case=20 * sign) == "first is better"


def test_ties_are_not_counted_as_wins():
    verdict = compute_verdict(np.zeros(100), (np.arange(100) < 30).astype(float), worst_case=1000)
    assert verdict.startswith(f"{UNDECIDED}; about")


@pytest.mark.parametrize("expected_failures", [1, 2, 3, 4, 6, 10])
def test_wrong_verdicts_are_rare_when_failures_barely_reverse_the_difference(expected_failures):
    rng, probability = np.random.default_rng(0), expected_failures / 100
    constant_values = np.full(100, 0.99 * 1000 * probability)
    verdicts = [
        compute_verdict(1000.0 * (rng.random(100) < probability), constant_values, worst_case=1000)
        for _ in range(1000)
    ]
    assert verdicts.count("first is better") <= 50
