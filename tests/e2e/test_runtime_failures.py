"""What ONNX Runtime and llama.cpp report or throw fails one request, under its right name."""

import pytest
import zoo
from harness import python_of
from native import models

ONES = """(int64[1] count) => (float y) {
    ones = ConstantOfShape<value = float[1] {1}>(count)
    y = ReduceSum<keepdims = 0>(ones)
}"""


def test_onnx_runtime_out_of_memory_is_a_507(serve, store):
    # ASan's `new` never throws: it ends the worker, with a report that is expected here.
    env = {"ASAN_OPTIONS": f"log_path={store}/asan"}
    server = serve(models.write_onnx(store / "ones.onnx", ONES), "--workers", 1, env=env)
    reply = server.predict("ones", json=[2**55])
    reports = [path.read_text() for path in store.glob("asan.*")]
    assert all("allocation-size-too-big" in report for report in reports)
    assert reply.status == (500 if reports else 507), reply.text
    assert server.predict("ones", json=[3]).json() == 3


@pytest.mark.full
@pytest.mark.timeout(900)
def test_text_that_the_tokenizer_throws_on_costs_no_worker(serve):
    model = zoo.made("letters_only", "gguf") / "letters.gguf"
    server = serve(model, "--python", python_of("llm"), "--chat-template", "vicuna")
    pids = server.worker_pids("letters")

    def ask(route, **fields):
        return server.infer("POST", f"/v1/{route}", json={"max_tokens": 1, **fields})

    # A long text is tokenized on a thread of its own.
    for reply in (
        ask("completions", prompt="café"),
        ask("completions", prompt="a " * 2000 + "é"),
        ask("chat/completions", messages=[{"role": "user", "content": "é"}]),
    ):
        assert reply.status == 400, reply.text
        assert "vocabulary" in reply.json()["error"]["message"]
    assert ask("completions", prompt="cafe").status == 200
    assert server.worker_pids("letters") == pids
