"""The parts of BaseHandler and of the text handlers that need no torch."""

import sys
import types

import pytest

from ts.context import Context
from ts.handler_utils.text_utils import get_tokenizer, ngrams_iterator
from ts.torch_handler import _device, base_handler
from ts.torch_handler._optimize import compile_arguments
from ts.torch_handler.text_handler import TextHandler
from ts.utils import util


@pytest.mark.parametrize(
    ("pt2", "arguments"),
    [
        (None, None),
        ("inductor ", {"backend": "inductor"}),
        ({"mode": "max-autotune"}, {"mode": "max-autotune"}),
        ({"compile": {"enable": True, "dynamic": False}}, {"dynamic": False}),
        ({"compile": {"enable": False, "backend": "eager"}}, None),
        ({"compile": {"enable": "True"}}, {}),
        ({"export": {"aot_compile": True}}, None),
    ],
)
def test_each_form_of_pt2(pt2, arguments):
    for _ in range(2):  # reading it leaves it whole
        assert compile_arguments(pt2) == arguments


@pytest.mark.parametrize("pt2", [["inductor"], {"compile": True}, {"compile": {"mode": "default"}}])
def test_a_malformed_pt2_is_named(pt2):
    with pytest.raises(ValueError, match=r"pt2.* in the model's YAML"):
        compile_arguments(pt2)


@pytest.mark.parametrize(
    ("has", "gpu_id", "wanted"),
    [
        ("cuda xpu mps", None, ("cpu", "cpu")),
        ("cuda xpu mps", 1, ("cuda", "cuda:1")),
        ("xpu mps", 1, ("xpu", "xpu:1")),
        ("mps", 0, ("mps", "mps")),
        ("", 0, ("cpu", "cpu")),
    ],
)
def test_the_order_of_devices_on_a_stand_in_for_torch(monkeypatch, caplog, has, gpu_id, wanted):
    def backend(name, **members):
        return types.SimpleNamespace(is_available=lambda: name in has, **members)

    precisions = []
    torch = types.SimpleNamespace(
        __version__="0",
        device=str,
        cuda=backend("cuda", get_device_capability=lambda device: (8, 0)),
        xpu=backend("xpu"),
        backends=types.SimpleNamespace(mps=backend("mps")),
        set_float32_matmul_precision=precisions.append,
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setenv("TS_IPEX_GPU_ENABLE", "true")
    assert _device.choose(gpu_id) == wanted
    assert precisions == (["high"] if wanted[0] == "cuda" else [])
    assert ("sees no GPU" in caplog.text) == (not has)


def test_the_module_says_what_is_available():
    names = ("IPEX", "ONNX", "PROFILER", "PT2", "PT230", "XLA")
    assert [name for name in names if getattr(base_handler, f"{name}_AVAILABLE")] == ["ONNX"]
    assert not hasattr(base_handler, "OTHER_AVAILABLE")


def test_a_model_config_that_is_no_json_is_named_and_does_not_stop_the_load(tmp_path, caplog):
    class Handler(base_handler.BaseHandler): ...

    (tmp_path / "model_config.json").write_text("// a comment\n{}")
    handler = Handler()
    handler.initialize(Context("m", str(tmp_path), None, 1, None, "0.12.0"))
    assert handler.initialized and handler.model_config is None
    assert "model_config.json is not JSON" in caplog.text


def test_basic_english_and_ngrams():
    tokens = get_tokenizer("basic_english")('It\'s "Fine" (ok); a:b<br />3.5')
    assert tokens == ["it", "'", "s", "fine", "(", "ok", ")", "a", "b", "3", ".", "5"]
    assert get_tokenizer(None)("A, b") == ["A,", "b"]
    assert list(ngrams_iterator(["a", "b", "c"], 3)) == ["a", "b", "c", "a b", "b c", "a b c"]
    with pytest.raises(ValueError, match="spacy"):
        get_tokenizer("spacy")


def test_contractions_are_expanded_whole():
    text = "Don't: I'd've gone, 'cause it ain't John's"
    wanted = "Do not: I would have gone, because it is not Johns"
    assert TextHandler()._expand_contractions(text) == wanted


def test_tags_go_even_from_a_text_of_a_million_open_brackets():
    remove = TextHandler()._remove_html_tags
    assert remove("a<b>c&amp; < d\ne > f <&lt;") == "ac < d\ne > f <"
    assert remove("<i>" + "<" * 10**6) == "<" * 10**6


def test_the_small_utilities(tmp_path):
    assert util.check_valid_pt2_backend(util.PT2Backend.INDUCTOR.value)
    assert not util.check_valid_pt2_backend("nonsense")
    with pytest.warns(PendingDeprecationWarning, match="abs is deprecated in 1.0 and moved to new"):
        assert util.deprecated("1.0", "new")(abs)(-2) == 2
    (tmp_path / "m.yaml").write_bytes("\ufeffhandler:\r\n  name: é\r\n".encode())
    assert util.get_yaml_config(tmp_path / "m.yaml") == {"handler": {"name": "é"}}
    with pytest.raises(KeyError, match="class 1 has no label"):
        util.map_class_to_label([[0.5, 0.5]], {"0": "cat"})
