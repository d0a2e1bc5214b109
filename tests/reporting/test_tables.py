"""Rounding of estimates, and escaping in Markdown and LaTeX."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.reporting.tables import format_cells, format_interval, to_latex, to_markdown


def test_estimate_is_rounded_to_interval_precision():
    assert format_interval(2.451476, 2.4441, 2.4583) == "2.4515 [2.4441, 2.4583]"
    assert format_interval(-0.2, -31.7, 30.9) == "-0.20 [-32, 31]"
    assert format_interval(0.5, None, None) == "0.5"
    assert format_interval(6.3274643149, 6.3274643149 - 1e-14, 6.3274643149 + 1e-14) == "6.327"


def test_small_estimates_keep_their_digits():
    assert format_interval(0.0024, 0.0, 0.077) == "0.0024 [0.000, 0.077]"
    assert format_interval(1.995691e-5, 1.91e-5, 2.08e-5) == "1.996e-05 [1.910e-05, 2.080e-05]"
    assert format_interval(3e-20, 0.0, 8e-20) == "3.0e-20 [0, 8.0e-20]"
    assert format_interval(0.1 + 0.2 - 0.3, -0.5, 0.5) == "0.00 [-0.50, 0.50]"


@given(st.floats(1, 10), st.integers(-30, 10), st.integers(-8, 8), st.sampled_from([-1, 1]))
def test_printed_estimate_has_two_significant_digits(mantissa, exponent, width_exponent, sign):
    mean, half_width = sign * mantissa * 10.0**exponent, 10.0 ** (exponent + width_exponent)
    text = format_interval(mean, mean - half_width, mean + half_width).split()[0]
    assert abs(float(text) - mean) <= 0.0501 * min(10.0**exponent, half_width)
    assert len(re.sub(r"e.*|\D", "", text).lstrip("0")) >= 2 and ("e" in text) == (abs(mean) < 1e-4)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_single_missing_bound_prints_as_open(missing):
    columns = {"elo": [400.0, -400.0], "elo_low": [250.0, missing], "elo_high": [missing, -250.0]}
    table = format_cells(pd.DataFrame(columns | {"error": [2.5e-7, 1.0]}))
    assert [row[0] for row in table.rows] == ["400 [250, inf)", "-400 (-inf, -250]"]
    assert r"400 {[}250, $\infty$) & 2.5${}\times 10^{-7}$" in to_latex(table)
    assert r"$-$400 ($-\infty$, $-$250{]}" in to_latex(table)


def test_user_text_is_escaped():
    table = format_cells(pd.DataFrame({"state": [r"a_b & \input{x} | <b>50%"], "value": [-1.5]}))
    assert (
        r"a\_b \& \textbackslash{}input\{x\} \textbar{} \textless{}b\textgreater{}50\% & $-$1.5"
        in to_latex(table)
    )
    assert r"| a\_b \& \\input{x} \| \<b\>50% | -1.5 |" in to_markdown(table)
