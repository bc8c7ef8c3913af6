"""What the tests of language models share: two parrots, the official client, and metrics."""

import contextlib
import functools
import http.client
import json
import tempfile

import openai
from harness import ROOT, write_model
from harness.files import build_library
from prometheus_client.parser import text_string_to_metric_families

# As parrot.c, but its tokens are characters.
PYTHON_PARROT = """
import itertools, time
from ts.openai import OpenAIHandler

class Parrot(OpenAIHandler):
    context_size = 2048

    def tokenize(self, request):
        chat = "".join(f"{m['role'][0]}:{m['content']}" for m in request.messages)
        return [*map(ord, chat or request.texts[0]), 0]

    def generate(self, tokens, request):
        said = itertools.repeat(ord(".")) if tokens[0] == ord("~") else tokens[:-1]
        for count, token in enumerate(said):
            if tokens[0] == ord("%") and count == 3:
                raise ValueError("the logits are not numbers")
            time.sleep(0.002 * (tokens[0] == ord("~")))
            yield chr(token)

    def embed(self, texts):
        counts = [complex(text.count("a"), text.count("b")) for text in texts]
        counts = [complex("nan") if t[0] == "%" else c for t, c in zip(texts, counts)]
        return [[c.real / abs(c), c.imag / abs(c)] for c in counts], sum(len(t) + 1 for t in texts)
"""


@functools.cache
def _parrot_library():
    with tempfile.NamedTemporaryFile() as library:
        build_library(library.name, ROOT / "tests/native/parrot.c", "-Wall", "-Werror")
        with open(library.name, "rb") as built:
            return built.read()


def write_parrot(folder, config="", kind="native"):
    if kind == "native":
        files = {"parrot.so": _parrot_library()}
        return write_model(folder, None, config=config, files=files, serializedFile="parrot.so")
    stepped = "continuousBatching: true\n" if kind == "stepped" else ""
    return write_model(folder, PYTHON_PARROT, config=f"batchSize: 4\n{stepped}{config}")


def client_of(server, key="none", path="/v1"):
    url = f"http://127.0.0.1:{server.port}{path}"
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=50)


@contextlib.contextmanager
def open_stream(server, prompt, **options):
    """The response, once its first event has come. Leaving hangs up."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    body = {"prompt": prompt, "stream": True, "max_tokens": 10**6, **options}
    with contextlib.closing(connection):
        connection.request("POST", "/v1/completions", json.dumps(body))
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            assert response.readline().startswith(b"data: ")
            yield response


def complete(server, prompt, **options):
    """The whole answer, greedy unless the options say otherwise."""
    body = {"prompt": prompt, "max_tokens": 10**6, "temperature": 0, **options}
    reply = server.infer("POST", "/v1/completions", json=body)
    assert reply.status == 200, reply.text
    return reply.json()


def text_of(server, prompt, **options):
    return complete(server, prompt, **options)["choices"][0]["text"]


def metric(server, name):
    """Its sum over all labels."""
    families = text_string_to_metric_families(server.metrics())
    values = [s.value for family in families for s in family.samples if s.name == f"torchd_{name}"]
    assert values, f"there is no torchd_{name}"
    return sum(values)
