"""Comparison tables and sensitivity figures show the keys that were varied."""

from pathlib import Path

from framework.reporting.figures.sensitivity import plot_sensitivity
from framework.results.comparison import ComparisonEntry, compare_entries, write_comparison


def compare_settings(*settings, **extra_metrics):
    metrics = {"regret": 1.0, "regret_low": 0.5, "regret_high": 1.5} | extra_metrics
    return compare_entries(
        [
            ComparisonEntry("mine", job_settings, "regret", "min", metrics, "directory")
            for job_settings in settings
        ]
    )


def test_caption_names_confounded_key():
    confounded = compare_settings({"c": 1, "horizon": 50}, {"c": 2, "horizon": 500})
    assert "may be the cause: horizon." in plot_sensitivity(confounded).get_supxlabel()
    assert "cause" not in plot_sensitivity(compare_settings({"c": 1}, {"c": 2})).get_supxlabel()


def test_metric_does_not_overwrite_config_key_of_same_name():
    table = compare_settings({"games": 8}, {"games": 16}, games=48).table
    assert list(table["games"]) == [8, 16] and list(table["result.games"]) == [48, 48]


def test_swept_values_are_not_rounded():
    comparison = compare_settings(*({"discount": value} for value in (0.9, 0.9999, 0.99995, 0.99999)))
    write_comparison(comparison, Path("out"), with_figures=False)
    assert "| 0.99995 |" in Path("out/comparison.md").read_text()
    assert "0.99999 &" in Path("out/comparison.tex").read_text()
    [axes] = plot_sensitivity(comparison).axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.9", "0.9999", "0.99995", "0.99999"]
    assert axes.get_xlabel() == "discount (not to scale)"


def test_overlapping_tick_is_dropped_and_log_scale_kept():
    horizons = [100, 200, 500, 1000, 10_000, 11_000]
    [axes] = plot_sensitivity(compare_settings(*({"horizon": value} for value in horizons))).axes
    assert axes.get_xscale() == "log" and list(axes.lines[0].get_xdata()) == horizons
    assert list(axes.get_xticks()) == horizons[:-1]


def test_stale_figure_is_deleted_when_table_is_rewritten():
    write_comparison(compare_settings({"c": 1}, {"c": 2}), Path("out"))
    assert len(list(Path("out/figures").iterdir())) == 2
    write_comparison(compare_settings({"c": 1}, {"c": 2}, {"c": 4}), Path("out"), with_figures=False)
    assert not list(Path("out/figures").iterdir())
