"""How the native worker runs a language model, shown on a plug-in whose answers are known."""

import contextlib
import http.client
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, run_torchd, together, wait_until
from native.language import complete, metric, open_stream, text_of, write_parrot


@pytest.fixture
def parrot(serve, store):
    return lambda *flags, config="": serve(write_parrot(store / "m", config), *flags)


def cached(server, prompt):
    answer = complete(server, prompt)
    assert answer["choices"][0]["text"] == prompt
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_request_joins_and_leaves_while_another_runs(parrot):
    server = parrot()
    with open_stream(server, "~"):
        assert text_of(server, "short") == "short"
        assert metric(server, "slots_busy") == 1


def test_client_that_leaves_frees_its_slot(parrot, later):
    server = parrot("--slots", 1)
    with open_stream(server, "~"):
        waiting = later(text_of, server, "next")
        wait_until(lambda: metric(server, "queue_depth") == 1)
    assert waiting.result(10) == "next"
    assert metric(server, "generated_tokens_total") < 1500
    assert server.describe("m")["workers"][0]["restarts"] == 0


def test_prefix_is_reused_from_ended_and_from_running_requests(parrot):
    server = parrot(config="promptChunk: 16")
    start = "~" + "A long system prompt. " * 9
    assert cached(server, start[1:] + "one") == 0
    assert cached(server, start[1:] + "two") == len(start) - 1
    assert cached(server, start[1:] + "one more") == len(start) + 2
    with open_stream(server, start):
        usage = complete(server, start + "x", max_tokens=1)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == len(start)


def test_full_cache_makes_requests_wait_and_loses_nothing(parrot):
    server = parrot("--context-size", 200, "--cache-size", 200)
    prompts = ["~" + letter * 20 for letter in "abcdef"] + [letter * 90 for letter in "uvwxyz"]
    texts = together(lambda prompt: text_of(server, prompt, max_tokens=120), prompts)
    assert texts == ["." * 120] * 6 + prompts[6:]
    assert metric(server, "preemptions_total") > 0
    assert metric(server, "cache_tokens_used") <= 200


def test_metrics_follow_the_work(parrot):
    server = parrot("--slots", 4, "--context-size", 2000)
    assert [text_of(server, "abc"), text_of(server, "abcd")] == ["abc", "abcd"]
    wanted = {
        "prompt_tokens_total": 9,
        "cached_prompt_tokens_total": 3,
        "generated_tokens_total": 9,
        "time_to_first_token_seconds_count": 2,
        "slots": 4,
        "slots_busy": 0,
        "cache_tokens": 8000,
        "cache_tokens_busy": 0,
        "cache_tokens_used": 13,
        "tokens_per_second": 0,
    }
    assert {name: metric(server, name) for name in wanted} == wanted
    assert server.describe("m")["language"] == {"slots": 4, "contextSize": 2000, "cacheSize": 8000}
    with open_stream(server, "~"):
        wait_until(lambda: metric(server, "cache_tokens_busy") > 50)
        assert 0 < metric(server, "tokens_per_second") < 500  # a step sleeps for 2 ms
    wait_until(lambda: metric(server, "slots_busy") == metric(server, "tokens_per_second") == 0)


def test_sampling_follows_its_parameters(parrot):
    server = parrot()

    def letters(**options):
        return text_of(server, "?", **{"temperature": 1, "max_tokens": 300, **options})

    assert letters(seed=1) == letters(seed=1) != letters(seed=2)
    assert letters() != letters()
    assert len(set(letters())) > 15
    assert set(letters(top_k=3)) == set("abc")
    assert set(letters(top_p=0.15)) == set("ab")
    assert set(letters(min_p=0.7)) == set("abcd")
    assert set(letters(temperature=0)) == {"a"}
    assert set(letters(logit_bias={str(ord("z")): 100})) == {"z"}
    assert letters(temperature=0, max_tokens=4, presence_penalty=0.25) == "abca"
    assert letters(temperature=0, max_tokens=6, frequency_penalty=0.13) == "abacba"
    assert letters(temperature=0, max_tokens=3, repetition_penalty=2) == "abc"
    assert complete(server, "ab", ignore_eos=True, max_tokens=9)["usage"]["completion_tokens"] == 9


def test_prompt_may_be_tokens_and_an_answer_may_end_inside_a_character(parrot):
    server = parrot()
    assert text_of(server, [104, 0xFF, 105, 257]) == "h\ufffdi"
    assert text_of(server, "a😀", max_tokens=4) == "a\ufffd"
    reply = server.infer("POST", "/v1/completions", json={"prompt": [258]})
    assert (reply.status, "from 0 to 257" in reply.text) == (400, True)


def test_huge_prompt_is_refused_unread(parrot):
    server = parrot()
    for size, words in [(300_000, "300000 bytes, and the model's context"), (9 << 20, "the limit")]:
        reply = server.infer("POST", "/v1/completions", json={"prompt": "x" * size})
        assert (reply.status, words in reply.text) == (400, True)


def test_failed_step_costs_only_the_request_at_fault(parrot):
    server = parrot()
    with open_stream(server, "~", max_tokens=400) as stream:
        reply = server.infer("POST", "/v1/completions", json={"prompt": "!"})
        assert (reply.status, reply.json()["error"]["message"]) == (500, "a bang")
        assert stream.read().count(b'"text":"."') == 399


def test_crash_ends_the_running_requests_and_the_worker_comes_back(parrot):
    server = parrot()
    with open_stream(server, "~") as stream:
        assert server.infer("POST", "/v1/completions", json={"prompt": "#abcd"}).status == 500
        with pytest.raises(http.client.IncompleteRead) as caught:
            stream.read()
    assert b'data: {"error":{"message":"Worker died.' in caught.value.partial
    assert text_of(server, "again") == "again"
    assert metric(server, "slots_busy") == 0


def test_long_answer_that_is_not_streamed_outlasts_the_response_timeout(parrot):
    assert text_of(parrot("--response-timeout", 1), "~", max_tokens=800) == "." * 800


def test_request_that_runs_out_of_time_frees_its_slot(parrot):
    server = parrot("--slots", 1, config="clientTimeoutInMills: 500")
    assert (
        server.infer("POST", "/v1/completions", json={"prompt": "~", "max_tokens": 2000}).status
        == 504
    )
    assert text_of(server, "next") == "next"


def test_stop_lets_a_stream_finish(parrot):
    server = parrot()
    with open_stream(server, "~", max_tokens=200) as stream:
        server.process.terminate()
        assert stream.read().endswith(b"data: [DONE]\n\n")


def test_requests_that_came_before_it_loaded_are_served(serve, store):
    server = serve(write_parrot(store / "m"), "--workers", 2, "--batch-size", 8, ready=False)
    assert together(lambda prompt: text_of(server, prompt), "abcdefghij") == list("abcdefghij")
    server.wait_log("batchSize of m is ignored: a language model has slots")


def test_bare_prompt_gets_bare_text(parrot, serve, store):
    server = parrot()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.predict("m", "Once upon a timé", headers=form)
    assert (reply.text, reply.headers["Content-Type"]) == (
        "Once upon a timé",
        "text/plain; charset=utf-8",
    )
    assert server.predict("m", json={"prompt": "ab"}).json()["choices"][0]["text"] == "ab"
    assert "not UTF-8" in server.predict("m", b"\xff").text
    assert "no input" in server.predict("m", "a=b", headers=form).text
    assert "only writes text" in server.infer("POST", "/v2/models/m/infer", json={}).text
    assert "only writes text" in server.infer("POST", "/v1/embeddings", json={"input": "a"}).text


def test_embedding_model_takes_bare_text_and_a_bad_input_fails_alone(parrot):
    server = parrot(config="embeds: true")
    assert server.predict("m", "aaabbbb").json() == pytest.approx([0.6, 0.8])
    assert "only embeds" in server.infer("POST", "/v1/completions", json={"prompt": "a"}).text
    inputs = [["a"] * 500, ["b", "!"], ["b"] * 3, "x" * 2048]
    replies = together(
        lambda each: server.infer("POST", "/v1/embeddings", json={"input": each}), inputs
    )
    assert [reply.status for reply in replies] == [200, 500, 200, 400]
    assert "An input has 2049 tokens" in replies[3].text


def test_system_prompt_stands_in_for_a_missing_one(parrot):
    server = parrot("--system-prompt", "Be brief")
    for roles, text in [(["user"], "s:Be briefu:x"), (["system", "user"], "s:xu:x")]:
        messages = [{"role": role, "content": "x"} for role in roles]
        reply = server.infer("POST", "/v1/chat/completions", json={"messages": messages})
        assert reply.json()["choices"][0]["message"]["content"] == text


def test_its_settings_are_reported_as_ignored_for_other_models(serve):
    server = serve(ROOT / "examples/echo/handler.py", "--slots", 2)
    server.wait_log("slots of handler is ignored: it is for native language models")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("cacheSize: 10", "its cache must hold one context"),
        ("postprocess: {argmax: true}", "a language model takes no"),
    ],
)
def test_what_cannot_be_served_fails_the_load(tmp_path, ports, config, words):
    done = run_torchd(tmp_path, "serve", *ports, write_parrot(tmp_path / "m", config))
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout


def test_gguf_without_llama_cpp_says_what_to_install(tmp_path, ports):
    (tmp_path / "m.gguf").write_bytes(b"GGUF")
    done = run_torchd(tmp_path, "serve", *ports, "m.gguf", "--llama-library", "/lib")
    assert (done.returncode, "holds no libllama.so" in done.stdout) == (1, True), done.stdout
    (tmp_path / "other.c").write_text("int llama_version;")
    subprocess.run(["cc", "-shared", "other.c", "-o", "libllama.so"], cwd=tmp_path, check=True)
    done = run_torchd(tmp_path, "serve", *ports, "m.gguf", "--llama-library", tmp_path)
    assert "of another version" in done.stdout and "pip install llama-cpp-python==" in done.stdout


def test_running_requests_do_not_keep_their_json(parrot):
    server = parrot()
    # Parsed, this takes some 70 MB.
    bulky = {"metadata": [1] * 1_700_000, "stop": "never"}
    with contextlib.ExitStack() as streams:
        for _ in range(4):
            streams.enter_context(open_stream(server, "~", **bulky))
        worker = server.describe("m")["workers"][0]
        # AddressSanitizer holds freed memory back.
        sanitized = "libasan" in Path(f"/proc/{worker['pid']}/maps").read_text()
        assert sanitized or worker["memoryUsage"] < 150e6
        assert text_of(server, "it never ends", **bulky) == "it "


def test_body_of_countless_objects_is_refused_unparsed(parrot):
    server = parrot()
    assert text_of(server, "a", metadata=[{}] * 65_534, user='"[{' * 70_000) == "a"
    reply = server.infer("POST", "/v1/completions", json={"prompt": "a", "metadata": [{}] * 65_535})
    assert (reply.status, "over 65536 objects and lists" in reply.text) == (400, True)
