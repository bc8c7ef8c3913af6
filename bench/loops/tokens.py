"""Has llama.cpp decode in a loop: MODEL THREADS SEQUENCES TOKENS

Each line on standard input is a list of prompts, which run together, SEQUENCES at a time. The
answer has their texts, and the seconds in all and to each first token.
"""

# The environment that checks types does not compile it.
# mypy: disable-error-code="import-not-found"

import ctypes
import json
import sys
import time
from typing import Any

import llama_cpp as lib
import numpy

path, (threads, sequences, tokens) = sys.argv[1], map(int, sys.argv[2:])
quiet = lib.llama_log_callback(lambda level, text, data: None)
lib.llama_log_set(quiet, None)
lib.llama_backend_init()
model = lib.llama_model_load_from_file(path.encode(), lib.llama_model_default_params())
vocabulary = lib.llama_model_get_vocab(model)
size = lib.llama_vocab_n_tokens(vocabulary)
params = lib.llama_context_default_params()
params.n_threads = params.n_threads_batch = threads
params.n_seq_max, params.n_ctx = sequences, 256 * sequences
context = lib.llama_init_from_model(model, params)
batch = lib.llama_batch_init(params.n_ctx, 0, 1)


def encode(text: bytes) -> list[int]:
    ids = (lib.llama_token * 256)()
    return list(ids[: lib.llama_tokenize(vocabulary, text, len(text), ids, len(ids), True, True)])


def decode(ids: list[int]) -> str:
    text, array = ctypes.create_string_buffer(4096), (lib.llama_token * len(ids))(*ids)
    end = lib.llama_detokenize(vocabulary, array, len(ids), text, len(text), False, False)
    return text.raw[:end].decode()


def step(texts: list[list[int]], starts: list[int]) -> None:
    """Reads each text from its start, and appends the best token."""
    at, lasts = 0, []
    for sequence, (ids, start) in enumerate(zip(texts, starts, strict=True)):
        for place in range(start, len(ids)):
            batch.token[at], batch.pos[at], batch.n_seq_id[at] = ids[place], place, 1
            batch.seq_id[at][0], batch.logits[at] = sequence, place == len(ids) - 1
            at += 1
        lasts.append(at - 1)
    batch.n_tokens = at
    if lib.llama_decode(context, batch) != 0:
        sys.exit("llama_decode failed")
    for ids, last in zip(texts, lasts, strict=True):
        logits = numpy.ctypeslib.as_array(lib.llama_get_logits_ith(context, last), (size,))
        ids.append(int(logits.argmax()))


def run(prompts: list[str]) -> dict[str, Any]:
    started, written, first_s = time.monotonic(), [], []
    for at in range(0, len(prompts), sequences):
        began = time.monotonic()
        lib.llama_memory_clear(lib.llama_get_memory(context), False)
        texts = [encode(prompt.encode()) for prompt in prompts[at : at + sequences]]
        step(texts, [0] * len(texts))
        first_s.append(time.monotonic() - began)
        for _ in range(tokens - 1):
            step(texts, [len(ids) - 1 for ids in texts])
        written += [decode(ids[-tokens:]) for ids in texts]
    return {"texts": written, "seconds": time.monotonic() - started, "first_s": first_s}


for line in sys.stdin:
    print(json.dumps(run(json.loads(line))), flush=True)
