"""llama2.c's checkpoints, on llama.cpp and compiled by the example, against transformers' llama."""

import json
import re
import struct
import subprocess

import psutil
import pytest
import zoo
from harness import ROOT, python_of, run_torchd, together, write_mar
from native.language import client_of, complete, text_of

from bench.language import llama_program

pytestmark = pytest.mark.timeout(900)
full = pytest.mark.full


@pytest.fixture(scope="module")
def tiny():
    return zoo.made("tiny_llama", "gguf")


@pytest.fixture(scope="module")
def file_of(tiny, tmp_path_factory):
    """A checkpoint, or what the example compiles it to."""
    folder = tmp_path_factory.mktemp("compiled")

    def make(name):
        stem, suffix = name.split(".")
        if suffix != "bin" and not (folder / name).exists():
            example = [python_of("models"), "-B", ROOT / "examples/llama/export_llama.py"]
            subprocess.run([*example, tiny / f"{stem}.bin", folder / name], check=True)
        return (tiny if suffix == "bin" else folder) / name

    return make


def python_for(name):
    return python_of("llm" if name.endswith((".bin", ".gguf")) else "torch")


FILES = [
    "grouped.pt2",
    *(pytest.param(n, marks=full) for n in ("tied.so", "tied.bin", "grouped.bin")),
]


@pytest.fixture(params=FILES)
def served(request, serve, tiny, file_of):
    name = request.param
    tokenizer = [] if name.endswith(".bin") else ["--tokenizer", tiny / "tokenizer.bin"]
    server = serve(f"m={file_of(name)}", "--python", python_for(name), *tokenizer)
    server.cases = zoo.expected(tiny)[name.split(".")[0]]
    return server


def test_greedy_text_is_what_pytorch_writes(served):
    cases = [case for case in served.cases if case["max_tokens"]] * 4
    assert len(cases) > 4
    texts = together(lambda c: text_of(served, c["prompt"], max_tokens=c["max_tokens"]), cases)
    assert texts == [case["text"] for case in cases]
    assert {child.name() for child in psutil.Process(served.process.pid).children()} == {
        "torchd-worker"
    }


def test_story_streams_in_whole_characters_and_ends(served, tiny):
    ask = {"model": "m", "prompt": "Once upon a time", "max_tokens": 200, "temperature": 0}
    with client_of(served) as client:
        choices = [chunk.choices[0] for chunk in client.completions.create(**ask, stream=True)]
        cut = client.completions.create(**ask, stop="ed the w").choices[0].text
    pieces = [choice.text for choice in choices]
    assert ask["prompt"] + "".join(pieces) == zoo.expected(tiny)["story"]
    assert ({"é", "🐈"} <= set(pieces), choices[-1].finish_reason) == (True, "stop")
    assert cut.endswith("morning it count")
    reply = served.infer(
        "POST", "/v1/chat/completions", json={"messages": [{"role": "user", "content": ""}]}
    )
    assert (reply.status, "no chat template" in reply.text) == (400, True)


def test_text_is_split_as_sentencepiece_does(served, tiny):
    for text, ids in zoo.expected(tiny)["tokens"].items():
        noisy = {"max_tokens": 8, "temperature": 2, "seed": 1, "top_k": 5}
        from_text, from_ids = (complete(served, prompt, **noisy) for prompt in (text, ids))
        assert from_text["usage"]["prompt_tokens"] == len(ids), text
        assert from_text["choices"] == from_ids["choices"], text


def write_example(store, handler, config, files):
    manifest = {"runtime": "LSP", "model": {"modelName": "m", "handler": handler}}
    # As an editor on Windows saves it.
    text = "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n")
    files = {"MAR-INF/MANIFEST.json": json.dumps(manifest), "config.json": text, **files}
    write_mar(store / "m.mar", None, files=files)


@pytest.mark.parametrize(
    ("handler", "name"),
    [
        ("libllama_so_handler:LlamaHandler", "grouped.pt2"),
        pytest.param("libllama_so_handler:LlamaHandler", "tied.so", marks=full),
        pytest.param("libbabyllama_handler:BabyLlamaHandler", "tied.bin", marks=full),
    ],
)
def test_torchserves_example_archives_tell_the_story(start, store, tiny, file_of, handler, name):
    config = {"checkpoint_path": str(file_of(name)), "tokenizer_path": "./words.bin"}
    write_example(store, handler, config, {"words.bin": (tiny / "tokenizer.bin").read_bytes()})
    server = start("--models", "m.mar", env={"TORCHD_PYTHON": python_for(name)})
    reply = server.predict("m", "Once upon a time")
    assert (reply.text, reply.headers["data_type"]) == (zoo.expected(tiny)["story"], "string")
    assert server.predict("m", **zoo.form(data=b"la la la")).text == " ".join(["la"] * 256)


def test_example_archive_without_its_config_says_so(start, store):
    write_example(store, "libbabyllama_handler:BabyLlamaHandler", {"checkpoint_path": "a"}, {})
    assert "config.json with checkpoint_path and tokenizer_path" in zoo.register(start(), "m").text


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('{\n"checkpoint_path": "a",\n}', "is not JSON: line 3"),
        pytest.param('{"checkpoint_path": "MAR-INF"}', "MAR-INF: it is a folder", marks=full),
    ],
)
def test_example_archives_faulty_config_is_explained(start, store, config, words):
    write_example(store, "libllamacpp_handler:LlamaCppHandler", {}, {"config.json": config})
    env = {"TORCHD_PYTHON": python_of("llm")} if "folder" in words else {}
    assert words in zoo.register(start(env=env), "m").text


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda whole: whole[:-1], [], "no tokenizer.bin of llama2.c, or it is cut short"),
        (lambda whole: b'{"model": "BPE"}', [], "no tokenizer.bin of llama2.c"),
        (lambda whole: whole + struct.pack("<fI", 0, 1) + b"x", [], "400 tokens, and"),
        (lambda whole: whole, ["--context-size", 257], "was compiled for 256"),
    ],
)
def test_wrong_tokenizer_or_context_is_named(tmp_path, ports, tiny, file_of, change, flags, words):
    (tmp_path / "t.bin").write_bytes(change((tiny / "tokenizer.bin").read_bytes()))
    args = [file_of("grouped.pt2"), "--tokenizer", "t.bin", "--python", python_of("torch"), *flags]
    done = run_torchd(tmp_path, "serve", *ports, *args)
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout


@full
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda whole: whole[:-4], "download or export it again"),
        (lambda whole: b"", "it is empty"),
        (lambda whole: b"PK\3\4" + whole, "neither a GGUF file nor a checkpoint"),
        (lambda whole: b"24ka" + whole, "export it with --version 0"),
        (lambda whole: b"version https://git-lfs", "Git LFS pointer"),
        (lambda whole: b"GGUF\3\0\0\0", "llama.cpp cannot load the model"),
        (lambda whole: whole, "Name it with --tokenizer"),
    ],
)
def test_file_that_is_no_checkpoint_is_named(tmp_path, ports, tiny, change, words):
    (tmp_path / "m.bin").write_bytes(change((tiny / "tied.bin").read_bytes()))
    done = run_torchd(tmp_path, "serve", *ports, "m.bin", "--python", python_of("llm"))
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout


@full
@pytest.mark.parametrize(
    ("word", "words"),
    [(b"a", "t.bin have the same text"), (b"<s>", "tokens 1 and .*t.bin have the same text")],
)
def test_tokenizer_with_a_word_twice_says_why_it_fails(tmp_path, ports, tiny, word, words):
    whole = (tiny / "tokenizer.bin").read_bytes()
    changed = whole.replace(b"\1\0\0\0e", struct.pack("<I", len(word)) + word)
    (tmp_path / "t.bin").write_bytes(changed)
    args = [tiny / "tied.bin", "--tokenizer", "t.bin", "--python", python_of("llm")]
    done = run_torchd(tmp_path, "serve", *ports, *args)
    assert (done.returncode, bool(re.search(words, done.stdout))) == (1, True), done.stdout


@full
@pytest.mark.parametrize("name", ["tied", "grouped"])
def test_llama_cpps_own_reader_finds_the_same_model_in_the_file(serve, tiny, tmp_path, name):
    files = [
        "--copy-vocab-from-model",
        tiny / "tokenizer.bin",
        "--llama2c-model",
        tiny / f"{name}.bin",
    ]
    convert = [llama_program("llama-convert-llama2c-to-ggml"), *files]
    subprocess.run([*convert, "--llama2c-output-model", tmp_path / "m.gguf"], check=True)
    server = serve(tmp_path / "m.gguf", "--python", python_of("llm"))
    for case in zoo.expected(tiny)[name]:
        # Its files do not end a text at the start mark.
        found = text_of(server, case["prompt"], max_tokens=case["max_tokens"] or 1)
        assert found.startswith(case["text"])
