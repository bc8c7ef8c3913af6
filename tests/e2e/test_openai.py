"""The OpenAI API through the official client. A plug-in and Python handlers must agree on it."""

import http.client
import json
import re

import openai
import pytest
from harness import ROOT, Server, free_ports, together, wait_until
from native.language import client_of, metric, open_stream, text_of, write_parrot

HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module", params=["native", "python", "stepped"])
def server(request, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("openai"), free_ports()
    models = [
        write_parrot(folder / "m", kind=request.param),
        write_parrot(folder / "e", "embeds: true", request.param),
        f"echo={ROOT}/examples/echo/handler.py",
    ]
    server = Server(folder, ["serve", "--port", port, *models], port)
    server.kind = request.param
    try:
        server.wait_ready()
        yield server
    finally:
        server.stop()


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


def test_models_are_those_that_speak_it(client):
    assert [(m.id, m.object) for m in client.models.list()] == [("e", "model"), ("m", "model")]
    assert client.models.retrieve("m").created > 1.7e9
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("absent")


def test_completion_ends_by_itself_or_at_its_limit(client):
    done = client.completions.create(model="m", prompt='a "b"\n', temperature=0)
    assert (done.object, done.model, done.id[:5]) == ("text_completion", "m", "cmpl-")
    assert (done.choices[0].text, done.choices[0].finish_reason) == ('a "b"\n', "stop")
    usage = done.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (7, 7, 14)
    cut = client.completions.create(model="m", prompt=["x" * 30]).choices[0]
    assert (cut.text, cut.finish_reason) == ("x" * 16, "length")


def test_chat_goes_on_from_its_own_answer(client):
    system = {"role": "developer", "content": [{"type": "text", "text": t} for t in "AB"]}
    first = client.chat.completions.create(model="m", messages=[system, *HELLO])
    message = first.choices[0].message
    assert (first.object, message.role, message.content) == (
        "chat.completion",
        "assistant",
        "s:A\nBu:Hi",
    )
    again = client.chat.completions.create(
        model="m", messages=[message.model_dump(), *HELLO], max_completion_tokens=5
    )
    assert (again.choices[0].message.content, again.choices[0].finish_reason) == ("a:s:A", "length")


def test_chat_streams_with_its_role_first_and_usage_last(client):
    usage = {"include_usage": True}
    *chunks, last = client.chat.completions.create(
        model="m", messages=HELLO, stream=True, stream_options=usage
    )
    choices = [chunk.choices[0] for chunk in chunks]
    assert [c.delta.content for c in choices] == ["u", ":", "H", "i", ""]
    assert [c.delta.role for c in choices] == ["assistant", None, None, None, None]
    assert [c.finish_reason for c in choices] == [None] * 4 + ["stop"]
    assert (last.choices, last.usage.total_tokens) == ([], 10)
    assert {(c.id, c.object) for c in chunks} == {(last.id, "chat.completion.chunk")}
    with client.chat.completions.stream(model="m", messages=HELLO) as stream:
        assert stream.get_final_completion().choices[0].message.content == "u:Hi"


@pytest.mark.parametrize(
    ("prompt", "stop", "text"),
    [
        ("one two three", "two", "one "),
        ("aaab aab", ["aab", ""], "a"),
        ("ab abc abcd!", ["abcd", "zzz"], "ab abc "),
        ("no stop: abc", ["abcd"], "no stop: abc"),
        ("é€😀 中文", "中", "é€😀 "),
        ("é€😀 \0 end", None, "é€😀 \0 end"),
    ],
)
def test_stops_and_characters_span_tokens(client, prompt, stop, text):
    ask = {"model": "m", "prompt": prompt, "stop": stop, "max_tokens": 100}
    whole = client.completions.create(**ask).choices[0]
    assert (whole.text, whole.finish_reason) == (text, "stop")
    pieces = [chunk.choices[0].text for chunk in client.completions.create(**ask, stream=True)]
    assert "".join(pieces) == text
    assert len(text) < 3 or len(pieces) > 2


def test_events_are_what_a_plain_reader_expects(server):
    body = '\ufeff{"metadata": {"model": "x"}, "prompt": "a", "stream": true, "model" : "\\u006d"}'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.infer("POST", "/v1/completions", body, headers=form)
    assert reply.headers["Content-Type"] == "text/event-stream", reply.text
    *events, done, rest = reply.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert [json.loads(event[6:])["choices"][0]["text"] for event in events] == ["a", ""]


@pytest.mark.parametrize("encoding", [openai.omit, "float"])
def test_embeddings_keep_their_order(client, encoding):
    texts = ["aaabbbb", "b", *["a"] * 40]
    done = client.embeddings.create(model="e", input=texts, encoding_format=encoding)
    assert [each.index for each in done.data] == list(range(42))
    assert done.data[0].embedding == pytest.approx([0.6, 0.8])
    assert [each.embedding for each in done.data[1:]] == [[0, 1], *[[1, 0]] * 40]
    assert done.usage.prompt_tokens == 90


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"n": 2}, "'n' is not supported"),
        ({"logprobs": True}, "'logprobs' is not supported"),
        ({"tools": [{"type": "function"}]}, "'tools' is not supported"),
        ({"response_format": {"type": "json_object"}}, "'response_format' is not supported"),
        ({"mirostat": 1}, "'mirostat' is not supported"),
        ({"prompt": "a"}, "'prompt' is not supported"),
        ({"stream_options": {"other": True}}, "'other'"),
        ({"temperature": 2.5}, "from 0 to 2"),
        ({"temperature": "1"}, "a number"),
        ({"max_tokens": 0}, "a whole number"),
        ({"max_tokens": 1.5}, "a whole number"),
        ({"stream": "yes"}, "true or false"),
        ({"stop": ["a"] * 17}, "up to 16"),
        ({"stop": [1]}, "a text"),
        ({"messages": None}, "required"),
        ({"messages": []}, "1 to 4096"),
        ({"messages": ["Hi"]}, "messages[0]: 'role'"),
        ({"messages": [*HELLO, {"role": "tool", "content": ""}]}, "messages[1]: 'role'"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "'content'"),
        ({"messages": [{"role": "user"}]}, "'content'"),
        ({"messages": [{**HELLO[0], "tool_calls": [{}]}]}, "not tool_calls"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(server, given, words):
    body = {"model": "m", "messages": HELLO, **given}
    reply = server.infer("POST", "/v1/chat/completions", json=body)
    error = reply.json()["error"]
    assert (reply.status, error["type"], error["param"]) == (400, "invalid_request_error", *given)
    assert words in error["message"]


def test_defaults_that_clients_send_are_taken(client):
    usual = {"n": 1, "logprobs": False, "tools": [], "user": "u", "top_p": 1, "seed": None}
    usual |= {"logit_bias": {}, "frequency_penalty": 0.0, "response_format": {"type": "text"}}
    extra = {"min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1.0, "ignore_eos": False}
    done = client.chat.completions.create(model="m", messages=HELLO, **usual, extra_body=extra)
    assert done.choices[0].message.content == "u:Hi"


def test_prompt_that_is_too_long_gets_both_lengths(client):
    with pytest.raises(openai.BadRequestError, match=r"3001 tokens.* 2048 tokens") as caught:
        client.completions.create(model="m", prompt="x" * 3000, stream=True)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "prompt")
    full = client.completions.create(model="m", prompt="x" * 2044, max_tokens=99).choices[0]
    assert (full.text, full.finish_reason) == ("xxx", "length")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"model": "gpt-4", "prompt": "a"}', 404, "models here: e, m"),
        ('{"model": "echo", "prompt": "a"}', 400, "is no language model"),
        ('{"prompt": "a"}', 400, "with a 'model'"),
        ("", 400, "JSON object"),
        ('{"model": "m", "prompt": ', 400, "JSON object"),
        ('{"model": "m", "prompt": ["a", "b"]}', 400, "one text"),
    ],
)
def test_mistakes_are_named(server, body, status, words):
    reply = server.infer("POST", "/v1/completions", body)
    assert (reply.status, words in reply.json()["error"]["message"]) == (status, True), reply.text


def test_failure_in_a_stream_reaches_the_client(server, client):
    stream = client.completions.create(model="m", prompt="%abcdef", stream=True)
    assert [next(stream).choices[0].text for _ in range(3)] == list("%ab")
    with pytest.raises(openai.APIError, match="not numbers"):
        next(stream)
    with pytest.raises(http.client.IncompleteRead):
        server.infer(
            "POST", "/v1/completions", json={"model": "m", "prompt": "%abc", "stream": True}
        )


def test_requests_at_once_get_their_own_answers(client):
    prompts = [f"request {number} " * (number % 5 + 1) for number in range(24)]

    def ask(prompt):
        chunks = client.completions.create(model="m", prompt=prompt, max_tokens=99, stream=True)
        return "".join(chunk.choices[0].text for chunk in chunks)

    assert together(ask, prompts) == prompts


def test_it_is_under_predictions_too_as_torchserves_vllm_handler_has_it(server):
    with client_of(server, path="/predictions/m/1.0/v1") as client:
        assert client.completions.create(model="any", prompt="ab").choices[0].text == "ab"


def test_stepped_handler_serves_others_beside_a_stream_and_drops_it_with_its_client(serve, store):
    server = serve(write_parrot(store / "m", kind="stepped"))
    with open_stream(server, "~"):
        reply = server.infer("POST", "/v1/completions", json={"prompt": "ab"})
        assert reply.json()["choices"][0]["text"] == "ab"
    wait_until(lambda: metric(server, "batch_size_count") == 2, "both batches' end", timeout=2)


def test_keys_guard_it(serve, store):
    key = "k" * 32
    server = serve(write_parrot(store / "m"), env={"TORCHD_INFERENCE_KEY": key})
    with client_of(server) as client:
        for call in (client.models.list, lambda: client.completions.create(model="m", prompt="a")):
            with pytest.raises(openai.AuthenticationError):
                call()
    assert server.infer("GET", "/v1/models/m").json() == {"name": "m", "ready": True}
    with client_of(server, key) as client:
        assert client.completions.create(model="m", prompt="a").choices[0].text == "a"


def test_the_manuals_handler_works(serve, tmp_path):
    page = (ROOT / "docs/language-models.md").read_text().partition("\n## Python handlers\n")[2]
    (tmp_path / "shout.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    with client_of(serve("shout.py")) as client:
        done = client.chat.completions.create(model="shout", messages=HELLO)
    assert done.choices[0].message.content == "HI"


def test_failure_of_an_answer_that_is_not_streamed_has_its_status(server):
    reply = server.infer("POST", "/v1/completions", json={"model": "m", "prompt": "%abcdef"})
    assert (reply.status, "not numbers" in reply.json()["error"]["message"]) == (500, True)
    reply = server.infer("POST", "/v1/completions", json={"model": "m", "prompt": "abc"})
    assert int(reply.headers["Content-Length"]) == len(reply.text)


@pytest.mark.parametrize(
    "member",
    ['"prompt": "\\ud800"', '"prompt": "a", "stop": "\\udc00"', '"prompt": "a", "user": NaN'],
)
def test_what_only_python_takes_for_json_is_refused(server, member):
    reply = server.infer("POST", "/v1/completions", f'{{"model": "m", {member}}}')
    assert (reply.status, "must be a JSON object" in reply.text) == (400, True), reply.text


def test_text_that_cannot_fit_by_far_is_not_tokenized(server):
    text = "é" * 150_000
    for route, body in [
        ("completions", {"model": "m", "prompt": text}),
        ("chat/completions", {"model": "m", "messages": [{"role": "user", "content": text}]}),
        ("embeddings", {"model": "e", "input": ["a", text]}),
    ]:
        error = server.infer("POST", f"/v1/{route}", json=body).json()["error"]
        assert error["code"] == "context_length_exceeded"
        assert "300000 bytes, and the model's context holds 2048" in error["message"]


def test_handlers_exception_costs_only_its_own_request(serve, store):
    server = serve(write_parrot(store / "m", kind="stepped"))
    with open_stream(server, "~", max_tokens=400) as stream:
        assert server.infer("POST", "/v1/completions", json={"prompt": "%abcd"}).status == 500
        assert stream.read().count(b'"text":"."') == 399
    server.wait_log('raise ValueError("the logits are not numbers")')


def test_describing_or_explaining_a_stepped_handler_ends_no_stream(serve, store):
    server = serve(write_parrot(store / "m", kind="stepped"))
    with open_stream(server, "~", max_tokens=400) as stream:
        server.manage("GET", "/models/m?customized=true")
        reply = server.infer("POST", "/explanations/m/1.0/v1/completions", json={"prompt": "ab"})
        assert stream.read().count(b'"text":"."') == 399
    assert reply.status == 400


@pytest.mark.parametrize("encoding", ["base64", "float"])
def test_embedding_that_is_no_number_fails_and_says_so(client, encoding):
    with pytest.raises(openai.InternalServerError, match="not numbers"):
        client.embeddings.create(model="e", input=["a", "%a"], encoding_format=encoding)


def test_handler_gets_the_repetition_penalty_under_one_name(serve, tmp_path):
    (tmp_path / "m.py").write_text(
        "from ts.openai import OpenAIHandler\n"
        "class Options(OpenAIHandler):\n"
        "    parameters = ['repetition_penalty']\n"
        "    def tokenize(self, request): return [0]\n"
        "    def generate(self, tokens, request): yield str(request.options)\n"
    )
    assert text_of(serve("m.py"), "a", temperature=None, repeat_penalty=1.5) == (
        "{'repetition_penalty': 1.5}"
    )
