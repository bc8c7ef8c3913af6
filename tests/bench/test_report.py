"""From samples to the table."""

import pytest

from bench import BenchError
from bench.figures import Metric
from bench.report import BEGIN, END, render, rewrite_page
from bench.results import Results


def results_of(metric, **servers):
    results = Results("On some machine.")
    for server, values in servers.items():
        for value in values:
            results.add("echo", server, metric, value)
    return results


def cells(results):
    rows = [line for line in render(results).splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[2:-1]] for row in rows[:1] + rows[2:]]


def test_a_row_has_medians_ranges_and_their_ratio():
    results = results_of(Metric.RATE, torchd=[90000, 21049, 20000], TorchServe=[3000, 2000, 2500])
    assert cells(results) == [
        ["torchd", "Beside", "Its figure", "Ratio"],
        [
            "21,000 (20,000 to 90,000)",
            "TorchServe",
            "2,500 (2,000 to 3,000)",
            "8.42 (at least 7: met)",
        ],
    ]


def test_each_peer_has_a_row():
    assert cells(results_of(Metric.P50, torchd=[1], a=[2], b=[4]))[1:] == [
        ["1.00", "a", "2.00", "0.500"],
        ["", "b", "4.00", "0.250"],
    ]


@pytest.mark.parametrize(
    ("metric", "ours", "verdict"),
    [
        (Metric.RATE, 6.9, "6.90 (at least 7: missed)"),
        (Metric.START, 0.09, "0.0900 (at most 0.1: met)"),
        (Metric.START, 0.11, "0.110 (at most 0.1: missed)"),
        (Metric.P99, 0.5, "0.500"),
    ],
)
def test_a_target_is_judged_in_its_metrics_direction(metric, ours, verdict):
    assert cells(results_of(metric, torchd=[ours], TorchServe=[1]))[1][3] == verdict


def test_one_server_has_no_ratio():
    assert cells(results_of(Metric.START, TorchServe=[3]))[1] == ["", "TorchServe", "3.00", ""]
    assert cells(results_of(Metric.START, torchd=[3]))[1] == ["3.00", "", "", ""]


def test_a_page_is_redrawn_from_the_file_between_its_marks_only(tmp_path):
    results = results_of(Metric.RATE, torchd=[8], TorchServe=[1])
    results.write(tmp_path / "results.json")
    page = tmp_path / "page.md"
    page.write_text(f"above\n{BEGIN}stale\n{END}below\n")
    rewrite_page(page, Results.read(tmp_path / "results.json"))
    assert page.read_text() == f"above\n{BEGIN}{render(results)}{END}below\n"


def test_a_page_without_marks_is_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("text\n")
    with pytest.raises(BenchError, match="no place for the table"):
        rewrite_page(page, Results(""))
    assert page.read_text() == "text\n"
