"""The parts of BaseHandler and of the text handlers that need no torch."""

import importlib
import subprocess
import sys
import types

import pytest
from harness import ROOT

from ts.context import Context
from ts.handler_utils.distributed.deepspeed import get_ds_engine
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
    def backend(name):
        return types.SimpleNamespace(is_available=lambda: name in has)

    torch = types.SimpleNamespace(
        __version__="0",
        device=str,
        cuda=backend("cuda"),
        xpu=backend("xpu"),
        backends=types.SimpleNamespace(mps=backend("mps")),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setenv("TS_IPEX_GPU_ENABLE", "true")
    assert _device.choose(gpu_id) == wanted
    assert ("sees no GPU" in caplog.text) == (not has)


TORCH_WITH_A_GPU = """
import types
cuda = types.SimpleNamespace(is_available=lambda: True, get_device_capability=lambda: (8, 0))
set_float32_matmul_precision = print
"""
BASE = "import ts.torch_handler.base_handler"


@pytest.mark.parametrize(
    ("code", "tensorrt", "printed"),
    [
        ("import torch", "print('engines')", ""),
        (BASE, None, ""),
        (f"{BASE}; import torch", None, "high"),
        (f"import torch; {BASE}", None, "high"),
        (BASE, "import torch; print('engines')", "high engines"),
        (f"{BASE}; print('goes on')", "raise OSError('no libnvinfer')", "goes on"),
    ],
)
def test_what_importing_base_handler_does_to_stand_ins(tmp_path, code, tensorrt, printed):
    (tmp_path / "torch.py").write_text(TORCH_WITH_A_GPU)
    if tensorrt:
        (tmp_path / "torch_tensorrt.py").write_text(tensorrt)
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT / 'python'}"}
    done = subprocess.run(
        [sys.executable, "-Bc", code], env=env, capture_output=True, text=True, timeout=50
    )
    assert done.stdout.split() == printed.split(), done.stderr
    assert ("no libnvinfer" in done.stderr) == ("goes on" in code)


TORCHSERVES_PRIVATE_NAMES = """
    _load_pickled_model _load_torchscript_model _load_torch_export_aot_compile _infer_with_profiler
    _is_explain _is_describe _remove_html_tags _expand_contractions _remove_accented_characters
    _remove_punctuation _remove_puncutation _tokenize
"""


def test_a_subclass_may_give_its_own_helpers_any_name_that_torchserve_leaves_free():
    taken = TORCHSERVES_PRIVATE_NAMES.split()
    for module in ("image_classifier", "image_segmenter", "object_detector", "text_classifier"):
        (cls,) = util.list_classes_from_module(
            importlib.import_module(f"ts.torch_handler.{module}")
        )
        private = {name for name in dir(cls) if name[0] == "_"}
        assert {name for name in private if not name.startswith(("__", "_td_"))} <= set(taken)


@pytest.mark.parametrize(("ranks", "is_meta"), [(1, True), (1, False), (2, True)])
def test_a_checkpoint_that_deepspeed_skips_is_named(monkeypatch, caplog, tmp_path, ranks, is_meta):
    thing = types.SimpleNamespace
    config = thing(
        tensor_parallel=thing(tp_size=ranks),
        replace_with_kernel_inject=False,
        injection_policy=None,
    )
    engine = thing(_config=config)
    monkeypatch.setitem(sys.modules, "deepspeed", thing(init_inference=lambda *_, **__: engine))
    (tmp_path / "weights.bin").touch()
    yaml = {"deepspeed": {"checkpoint": "checkpoints.json"}}
    context = Context("m", str(tmp_path), None, 1, None, "0", model_yaml_config=yaml)
    model = thing(parameters=lambda: [thing(is_meta=is_meta)])
    if ranks == 1 and is_meta:
        with pytest.raises(ValueError, match=r"has no weights.*replace_with_kernel_inject"):
            get_ds_engine(model, context)
    else:
        assert get_ds_engine(model, context) is engine
    assert ("keeps the weights" in caplog.text) == (not is_meta)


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
    (tmp_path / "m.yaml").write_text("a: [")
    with pytest.raises(Exception, match=r'm\.yaml", line 1'):
        util.get_yaml_config(tmp_path / "m.yaml")
    with pytest.raises(KeyError, match="class 1 has no label"):
        util.map_class_to_label([[0.5, 0.5]], {"0": "cat"})
