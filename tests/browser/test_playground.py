"""The console's playground, with each kind of request and of answer."""

import json
import re

import pytest
from harness import ROOT, wait_until, write_model
from harness.puppet import metric
from native.language import write_parrot

from browser.chromium import Keys

pytestmark = pytest.mark.timeout(180)

SEVEN = ROOT / "examples/mnist/seven.png"
# Answers with the body, under the type that its first line names.
MIRROR = """
def handle(rows, context):
    if rows is None:
        return None
    body = rows[0]["body"]
    if isinstance(body, dict):
        return [body]
    if body[:1] == b"\\x89":
        return [bytes(body)]
    kind, _, rest = (body if isinstance(body, str) else body.decode()).partition(" ")
    context.set_response_content_type(0, kind)
    return [rest]
"""
PAGES = {
    "text/html": "<h1>mine</h1><script>document.title='ran'</script><img src=x onerror=alert(1)>",
    "image/svg+xml": "<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>",
}


def send(page, text):
    page.fill("textarea", text, Keys.CONTROL, Keys.ENTER)


def test_json_goes_to_a_native_model(serve, page):
    page.open(serve(ROOT / "examples/digits/digits.onnx"), "#/playground")
    page.click("Fill in an example")
    page.wait(lambda: page.find("textarea").get_attribute("value").count("0") == 64, "an example")
    page.click("Send")
    page.see(re.compile(r"200 OK\s+[\d.]+ .?s · .* · application/json"), ".summary")

    send(page, json.dumps(json.loads((ROOT / "examples/digits/seven.json").read_text())))
    page.see(re.compile(r'"label": \[?7'), "pre")
    send(page, "[1,")
    page.see("That is not JSON")
    page.expect_error("predictions/digits.* 400")
    send(page, "[1]")
    page.see("400 Bad Request", ".summary")
    assert page.see("64", ".answer .notice")


def test_a_picture_is_shown_and_a_page_is_not(serve, tmp_path, page):
    (tmp_path / "p").write_text("max_request_size=1000\n")
    page.open(serve(write_model(tmp_path / "mirror", MIRROR), "--ts-config=p"), "#/playground")
    send(page, '{"cat": 0.25, "<b>dog</b>": 0.75}')
    page.see(re.compile(r"<b>dog</b>\s+75.0%\s+cat\s+25.0%"), ".scores")
    send(page, '{"id": 12345678901234567891}')
    page.see("12345678901234567891", "pre")

    page.click("Image")
    page.find("[type=file]").send_keys(str(SEVEN))
    page.see("seven.png")
    page.click("Send")
    page.wait(lambda: page.find(".answer img").get_attribute("naturalWidth") == "28", "a picture")
    page.find("[type=file]").send_keys(str(ROOT / "examples/mnist/weights.bin"))
    page.see("weights.bin")
    page.click("Send")
    page.see("max_request_size is 1,000 B")

    page.click("Text")
    for kind, source in PAGES.items():
        send(page, f"{kind} {source}")
        page.see(kind, ".summary")
        assert page.see(source, "pre") == source
        assert page.texts(".answer :is(img, svg, h1, iframe)") == []


def test_an_answer_cannot_run_even_as_a_page_of_its_own(serve, tmp_path, page):
    page.open(serve(write_model(tmp_path / "mirror", MIRROR)), "../models")
    page.expect_error("Blocked script execution|Content Security Policy|favicon")
    page.run(
        """const form = document.body.appendChild(document.createElement("form"));
        Object.assign(form, {method: "post", enctype: "text/plain",
                             action: "/console/predictions/mirror/1.0"});
        form.appendChild(document.createElement("input")).name = arguments[0];
        form.submit()""",
        f"text/html {PAGES['text/html']}",
    )
    page.see("mine", "h1")
    assert (page.driver.title, page.run("return origin")) == ("", "null")


def test_a_stream_shows_as_it_comes_and_its_failure_is_told(serve, puppet, page):
    page.open(serve(puppet.path), "#/playground")
    send(page, '{"chunks": ["so far"], "hold": "go", "exit": 3}')
    page.see("so far", "pre")
    page.see("running", ".summary")
    page.expect_error("ERR_INCOMPLETE_CHUNKED_ENCODING")
    puppet.set("go")
    page.see("The answer was cut off")


@pytest.mark.parametrize("kind", ["native", "stepped"])
def test_a_chat_streams_and_keeps_its_history(serve, tmp_path, page, kind):
    page.open(serve(write_parrot(tmp_path / "parrot", kind=kind)), "#/playground")
    page.fill("#message", "<b>é</b>", Keys.ENTER)
    page.see(re.compile(r"200 OK.* first token .* \d+ tokens · .* tokens/s", re.S), ".summary")
    first = page.see("<b>é</b>", ".reply")
    page.fill("#message", "again", Keys.ENTER)
    assert first in page.see("again", ".reply").removeprefix(first)

    page.click("New chat")
    page.fill("[name=max_tokens]", "3")
    page.fill("#message", "abcdef", Keys.ENTER)
    page.see(re.compile("3 tokens .* reached the token limit"), ".summary")
    assert len(page.texts(".reply")) == 1


ENDLESS = """
import time
from ts.openai import OpenAIHandler

class Endless(OpenAIHandler):
    parameters = ()

    def tokenize(self, request):
        return [len(request.messages[-1]["content"])]

    def generate(self, tokens, request):
        yield "la"
        while tokens[0] > 1:
            time.sleep(0.02)
            yield " la"
        raise ValueError("the logits are not numbers")
"""


def test_a_chat_can_be_stopped_and_tells_of_errors(serve, tmp_path, page):
    server = serve(write_model(tmp_path / "singer", ENDLESS, config="continuousBatching: true"))
    page.open(server, "#/playground")
    page.fill("#message", "sing", Keys.ENTER)
    page.see("la la la", ".reply")
    page.click("Stop")
    page.see("stopped", ".summary")
    wait_until(lambda: metric(server, "torchd_requests_total", outcome="cancelled") == 1)

    page.expect_error("chat/completions.* (400|net::ERR_INCOMPLETE_CHUNKED_ENCODING)")
    page.fill("#message", "!", Keys.ENTER)
    page.see(re.compile("the logits are not numbers|cut off"), ".turn .notice")
    page.fill("[name=temperature]", "0.5")
    page.fill("#message", "warm", Keys.ENTER)
    page.see("temperature", ".turn .notice")
    page.wait(lambda: page.find("#message").get_attribute("value") == "warm", "the message back")
