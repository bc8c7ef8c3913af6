"""The classes of ts.metrics that handlers and their tests make for themselves."""

import copy
import logging
import re

import pytest

from ts.context import Context
from ts.metrics import metric_cache_errors as errors
from ts.metrics.dimension import Dimension
from ts.metrics.metric import Metric
from ts.metrics.metric_cache_yaml_impl import MetricsCacheYamlImpl
from ts.metrics.metric_type_enum import MetricTypes
from ts.metrics.metrics_store import MetricsStore


def without_host(text):
    return re.sub(r"hostname:[^,]+,\d{10}", "H", str(text))


def printed(caplog):
    return [without_host(message) for message in caplog.messages]


def test_a_metric_prints_as_torchserves_and_reports_its_updates(caplog):
    caplog.set_level(logging.INFO)
    metric = Metric("a", 1, "ms", [Dimension("x", "y")], "id", "counter")
    assert without_host(metric) == "a.Milliseconds:1|#x:y|#H,id"
    assert without_host(Metric("a", 1.5, "zz", [])) == "a.zz:1.5|#|#H"
    assert metric.to_dict()["Dimensions"][0].to_dict() == {"Name": "x", "Value": "y"}
    metric.update(2)
    assert printed(caplog) == ["[METRICS]a.Milliseconds:2.0|#x:y|#type:COUNTER|#H,id"]


def test_a_store_keeps_each_first_value_and_reports_the_later_ones(caplog):
    caplog.set_level(logging.INFO)
    store = MetricsStore({0: "r0", 1: "r1"}, "m")
    store.add_counter("a", 1)
    store.add_counter("a", 2)
    store.add_time("t", 3, 1, "s")
    store.add_size("z", 4, dimensions=[Dimension("k", "v")])
    store.add_percent("p", 5)
    store.add_error("e", "boom")
    assert list(map(without_host, store.store)) == [
        "a.Count:1|#ModelName:m,Level:Model|#H,r0,r1",
        "t.Seconds:3|#ModelName:m,Level:Model|#H,r1",
        "z.Megabytes:4|#k:v,ModelName:m,Level:Model|#H,r0,r1",
        "p.Percent:5|#ModelName:m,Level:Model|#H,r0,r1",
        "e.unit:boom|#Level:Error|#H",
    ]
    assert printed(caplog) == [
        "[METRICS]a.Count:2.0|#ModelName:m,Level:Model|#type:COUNTER|#H,r0,r1"
    ]


def test_a_cache_reads_its_own_file(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path = tmp_path / "metrics.yaml"
    path.write_text("model_metrics: {gauge: [{name: T, unit: s, dimensions: [A, B]}], counter: }")
    cache = MetricsCacheYamlImpl(str(path))
    assert cache.cache_keys() == []
    cache.initialize_cache()
    assert cache.cache_keys() == ["gauge:T"]
    assert cache.get_metric("T", MetricTypes.GAUGE).dimension_names == ["A", "B"]
    cache.model_name = "m"
    cache.set_request_ids({0: "r0", 1: "r1"})
    cache.add_time("T", 1, 1)
    assert printed(caplog) == ["[METRICS]T.Seconds:1.0|#A:m,B:Model|#type:GAUGE|#H,r1"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (None, errors.MetricsCacheIOError),
        ("a: [", errors.MetricsCachePyYamlError),
        ("a: 1", errors.MetricsCacheKeyError),
        ("model_metrics: {gauge: [{name: T}]}", errors.MetricsCacheKeyError),
    ],
)
def test_a_faulty_file_raises_its_own_kind_of_error(tmp_path, text, error):
    if text is not None:
        (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(error, match=r"m\.yaml"):
        MetricsCacheYamlImpl(tmp_path / "m.yaml").initialize_cache()


def test_a_served_cache_follows_the_batches_of_its_own_context():
    context = Context("m", ".", None, 1, None, "0")
    cache = context.metrics = MetricsCacheYamlImpl.served(context, None, {"logged": True})
    assert len(cache.request_ids) == 36, "a random one while loading"
    context.request_ids = {0: "first"}
    assert cache.request_ids == {0: "first"}
    cache.set_request_ids("mine")
    assert cache.request_ids == "mine"
    twin = copy.deepcopy(context)
    context.request_ids, twin.request_ids = {0: "second"}, {0: "other"}
    assert (cache.request_ids, twin.metrics.request_ids) == ({0: "second"}, {0: "other"})
