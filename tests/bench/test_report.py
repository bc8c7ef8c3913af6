"""From samples to the table."""

from xml.etree import ElementTree

import pytest

from bench import BenchError
from bench.chart import draw
from bench.figures import FIGURES, Metric
from bench.report import BEGIN, END, render, rewrite_page
from bench.results import Results


def results_of(metric, workload="echo", **servers):
    results = Results("On some machine.")
    for server, values in servers.items():
        for value in values:
            results.add(workload, server, metric, value)
    return results


def cells(results, table=-1):
    rows = render(results).split("\n\n")[:-1][table].splitlines()
    return [[cell.strip() for cell in row.split("|")[2:-1]] for row in rows[:1] + rows[2:]]


def test_a_row_has_medians_ranges_and_the_median_of_the_rounds_ratios():
    results = results_of(Metric.RATE, torchd=[90000, 21049, 20000], TorchServe=[3000, 2000, 2500])
    assert cells(results) == [
        ["torchd", "Beside", "Its figure", "Ratio"],
        [
            "21,000 (20,000 to 90,000)",
            "TorchServe",
            "2,500 (2,000 to 3,000)",
            "10.5 (at least 15: missed)",
        ],
    ]


def test_each_of_a_few_peers_has_a_row():
    results = results_of(Metric.TOKENS, "language-1", torchd=[1], a=[2], b=[4])
    assert cells(results)[1:] == [["1.00", "a", "2.00", "0.500"], ["", "b", "4.00", "0.250"]]


@pytest.mark.parametrize(
    ("metric", "row"),
    [
        (Metric.RATE, ["the best other peer: mosec", "4.00", "0.250 (at least 3: missed)"]),
        (Metric.START, ["the best other peer: Triton", "2.00", "0.500 (at most 0.5: met)"]),
    ],
)
def test_a_target_for_a_group_is_held_against_its_best(metric, row):
    results = results_of(metric, torchd=[1], Triton=[2], mosec=[4], **{"bare echo": [9]})
    assert cells(results)[1:] == [["1.00", *row]]


def test_every_server_has_a_column():
    results = results_of(Metric.RATE, torchd=[90, 100, 120], mosec=[4] * 3, **{"bare echo": [2000]})
    assert cells(results, table=0) == [
        ["torchd", "TorchServe", "Triton", "mosec", "LitServe", "MLServer", "Limit"],
        ["100 ±15%", "", "", "4.00 ±0%", "", "", "2,000"],
    ]


def test_bars_are_as_long_as_their_medians():
    results = results_of(Metric.RATE, torchd=[1, 8, 9], mosec=[2])
    [panel] = ElementTree.fromstring(draw(results, FIGURES)).findall("{*}g")
    ours, theirs = (float(bar.get("width")) for bar in panel.findall("{*}rect"))
    assert ours == 4 * theirs > 0
    assert [text.text for text in panel.findall("{*}text")[1:]] == [
        "torchd",
        "8.00",
        "mosec",
        "2.00",
    ]


@pytest.mark.parametrize(
    ("metric", "ours", "verdict"),
    [
        (Metric.RATE, 6.9, "6.90 (at least 15: missed)"),
        (Metric.START, 0.04, "0.0400 (at most 0.05: met)"),
        (Metric.START, 0.06, "0.0600 (at most 0.05: missed)"),
    ],
)
def test_a_target_is_judged_in_its_metrics_direction(metric, ours, verdict):
    assert cells(results_of(metric, torchd=[ours], TorchServe=[1]))[1][3] == verdict


def test_one_server_has_no_ratio():
    assert cells(results_of(Metric.START, TorchServe=[3]))[1] == ["", "TorchServe", "3.00", ""]
    assert cells(results_of(Metric.MEMORY, "eight", torchd=[3]))[1] == ["3.00", "", "", ""]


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
