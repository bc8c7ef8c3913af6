"""The `ts` package as a handler's own unit tests would use it: with no worker around it."""

import json
import pickle
import types

import pytest

from ts.context import Context, RequestProcessor
from ts.handler_utils.timer import timed
from ts.handler_utils.utils import send_intermediate_predict_response
from ts.metrics.dimension import Dimension
from ts.metrics.metric_cache import MetricCache
from ts.metrics.metric_type_enum import MetricTypes
from ts.torch_handler.base_handler import BaseHandler
from ts.utils.util import (
    PredictionException,
    list_classes_from_module,
    load_label_mapping,
    map_class_to_label,
)

MODEL = [("ModelName", "m"), ("Level", "Model")]


class Sink(list):
    def emit_metric(self, *metric):
        self.append((*metric[:4], list(metric[4])))


def context_with(headers, **options):
    context = Context("m", "/nowhere", None, 1, None, "0.12.0", **options)
    context.request_ids = {0: "id"}
    context.request_processor = [RequestProcessor(headers)]
    return context


def test_the_exact_spelling_of_a_header_wins_then_the_last():
    context = context_with({"X-A": "1", "x-a": "2"})
    found = [context.get_request_header(0, key) for key in ("X-A", "x-a", "X-a", "other")]
    assert found == ["1", "2", "2", None]


def test_response_getters_return_what_was_set():
    context = context_with({})
    assert context.get_response_status(0) == (200, None)
    context.set_all_response_status(202, "Later")
    context.set_response_content_type(0, "a/a")
    context.set_response_header(0, "Content-Type", "b/b")
    assert context.get_response_status(0) == (202, "Later")
    assert context.get_response_headers(0) == {"Content-Type": "b/b"}
    assert context.get_response_content_type(0) == "b/b"


def test_the_environment_renames_sequence_headers(monkeypatch):
    monkeypatch.setenv("TS_REQUEST_SEQUENCE_ID", "session")
    context = context_with({"Session": "7"})
    assert context.get_sequence_id(0) == "7"
    assert context.header_key_sequence_end == "ts_request_sequence_end"


def test_streaming_without_a_server_says_so():
    context = context_with({})
    with pytest.raises(RuntimeError, match="context that the server gave"):
        send_intermediate_predict_response(["x"], context.request_ids, "", 200, context)


def test_prediction_exception_survives_a_process_pool():
    error = pickle.loads(pickle.dumps(PredictionException("no", 422)))
    assert (error.message, error.error_code) == ("no", 422)


def test_only_a_modules_own_classes_are_listed_and_each_once():
    module = types.ModuleType("mine")
    exec("from json import JSONDecoder\nclass B(dict): ...\nclass A: ...\nC = A", vars(module))
    assert list_classes_from_module(module) == [module.A, module.B]
    assert list_classes_from_module(module, dict) == [module.B]


@pytest.mark.parametrize(
    "document",
    [
        {"0": "cat", "1": "émeu"},
        {"0": ["n01", "cat"], "1": ["n02", "émeu"]},
        {"object_type_names": ["cat", "émeu"]},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_label_files_of_each_form(tmp_path, document, encoding):
    (tmp_path / "labels").write_text(json.dumps(document, ensure_ascii=False), encoding)
    assert load_label_mapping(tmp_path / "labels") == {"0": "cat", "1": "émeu"}


@pytest.mark.parametrize("text", ["", '"cat"'])
def test_a_bad_label_file_is_named(tmp_path, text):
    assert load_label_mapping(tmp_path / "labels.json") is None
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(ValueError, match=r"labels\.json"):
        load_label_mapping(tmp_path / "labels.json")


def test_probabilities_get_their_labels():
    assert map_class_to_label([[0.25, 0.75]]) == [{"0": 0.25, "1": 0.75}]
    labelled = map_class_to_label([[0.75], [0.5]], {"3": "cat", "4": "dog"}, [[4], [3]])
    assert labelled == [{"dog": 0.75}, {"cat": 0.5}]


def test_each_metric_method_has_its_type_unit_and_dimensions():
    metrics = MetricCache("m", sink := Sink())
    metrics.add_counter("a", 1, dimensions=[Dimension("Level", "Own"), Dimension("n", 2)])
    metrics.add_time("b", 2, None, "s")
    metrics.add_size("c", 3)
    metrics.add_percent("d", "4.5")
    metrics.add_error("e", 5)
    metrics.add_metric("f", -6, "tokens", metric_type=MetricTypes.HISTOGRAM)
    assert sink == [
        ("counter", "a", "Count", 1, [("Level", "Own"), ("n", "2"), ("ModelName", "m")]),
        ("gauge", "b", "Seconds", 2, MODEL),
        ("gauge", "c", "Megabytes", 3, MODEL),
        ("gauge", "d", "Percent", 4.5, MODEL),
        ("counter", "e", "unit", 5, [("Level", "Error")]),
        ("histogram", "f", "tokens", -6, MODEL),
    ]


def test_a_declared_metric_gets_no_further_dimensions():
    metrics = MetricCache("m", sink := Sink())
    declared = metrics.add_metric_to_cache("a", "count", ["kind"])
    declared.add_or_update(1, ["x"])
    metrics.get_metric("a", MetricTypes.COUNTER).update(2, "", [Dimension("kind", "y")])
    assert [metric[3:] for metric in sink] == [(1, [("kind", "x")]), (2, [("kind", "y")])]
    with pytest.raises(KeyError):
        metrics.get_metric("a", MetricTypes.GAUGE)


def test_values_that_do_not_fit_are_logged_and_dropped(caplog):
    metrics = MetricCache("m", sink := Sink())
    for value in (-1, float("nan"), None, "many", 10**400):
        metrics.add_counter("a", value)
    metrics.add_counter("a", 1, dimensions=[Dimension("extra", "x")])
    assert sink == []
    assert caplog.text.count("Dropped a value of metric 'a'") == 6


def test_wrong_metric_arguments_raise():
    metrics = MetricCache("m")
    with pytest.raises(ValueError, match="ms or s"):
        metrics.add_time("a", 1, unit="h")
    with pytest.raises(ValueError, match="kB"):
        metrics.add_size("a", 1, unit="TB")
    with pytest.raises(TypeError, match="Dimension"):
        metrics.add_counter("a", 1, dimensions=["kind"])


@pytest.mark.parametrize(
    ("config", "names"),
    [({"handler": {"profile": True}}, ["ts_handler_double"]), ({"handler": None}, []), ({}, [])],
)
def test_timed_emits_only_when_the_yaml_asks(config, names):
    class Handler:
        context = context_with({}, model_yaml_config=config, metrics=MetricCache("m", Sink()))

        @timed
        def double(self, number):
            return 2 * number

    assert Handler().double(number=4) == 8
    assert [metric[1] for metric in Handler.context.metrics._sink] == names


@pytest.mark.parametrize(
    ("headers", "answer"),
    [
        ({"explain": "False"}, "predicted"),
        ({"explain": "True"}, ("prepared", b"raw", 3)),
        ({"describe": "True"}, "described"),
    ],
)
def test_base_handler_routes_by_header(headers, answer):
    class Handler(BaseHandler):
        def __init__(self):
            pass

        def preprocess(self, data):
            return "prepared"

        def inference(self, data):
            return "predicted"

        def postprocess(self, data):
            return [data]

        def get_insights(self, *arguments):
            return [arguments]

        def describe_handle(self):
            return "described"

    assert Handler().handle([{"body": b"raw", "target": 3}], context_with(headers)) == [answer]
