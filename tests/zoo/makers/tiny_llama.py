"""Tiny llamas in llama2.c's format, trained until they write a known story.

They are trained and asked through transformers, and their text is split by SentencePiece, so the
expected answers owe nothing to torchd or to its example.
"""

import io
import json
import struct
from pathlib import Path

import sentencepiece
import torch
import transformers

STORY = (
    "Once upon a time a small robot lived by the sea. Every morning it counted the waves, and "
    "every night it counted the stars.\n"
    "One day it found a café with 3 cats 🐈 inside, and it stayed."
)
SONG = " ".join(["la"] * 255)
CONTEXT, DIM, HEADS = 256, 64, 4

# Without the characters that are to take several tokens.
lines = [STORY.encode("ascii", "ignore").decode(), "la la la"]
proto = io.BytesIO()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter("\n".join(lines).split("\n")),
    model_writer=proto,
    model_type="bpe",
    vocab_size=400,
    byte_fallback=True,
    character_coverage=1.0,
    normalization_rule_name="identity",
    remove_extra_whitespaces=False,
    minloglevel=2,
)
pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
texts = [pieces.id_to_piece(i).replace("\u2581", " ").encode() for i in range(len(pieces))]
texts[1:3] = b"\n<s>\n", b"\n</s>\n"
records = [struct.pack("<fI", pieces.get_score(i), len(t)) + t for i, t in enumerate(texts)]
Path("tokenizer.bin").write_bytes(struct.pack("<I", max(map(len, texts))) + b"".join(records))


def train(kv_heads, tied):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(pieces),
        hidden_size=DIM,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=HEADS,
        num_key_value_heads=kv_heads,
        max_position_embeddings=CONTEXT,
        rms_norm_eps=1e-5,
        tie_word_embeddings=tied,
    )
    model = transformers.LlamaForCausalLM(config)
    lessons = [
        torch.tensor([ids]) for ids in ([1, *pieces.encode(STORY), 1], [1, *pieces.encode(SONG)])
    ]
    optimizer = torch.optim.AdamW(model.parameters(), 4e-3)
    for _ in range(150):
        optimizer.zero_grad()
        sum(model(ids, labels=ids).loss for ids in lessons).backward()
        optimizer.step()
    return model.eval()


def write_checkpoint(model, path):
    config, layers, head = model.config, model.model.layers, DIM // HEADS

    def paired(weight):
        """transformers rotates a head's two halves, and llama2.c its neighbours."""
        return weight.view(-1, 2, head // 2, DIM).transpose(1, 2)

    angles = torch.outer(torch.arange(CONTEXT), 10000 ** -(torch.arange(0, head, 2) / head))
    tensors = [
        model.model.embed_tokens.weight,
        *(layer.input_layernorm.weight for layer in layers),
        *(paired(layer.self_attn.q_proj.weight) for layer in layers),
        *(paired(layer.self_attn.k_proj.weight) for layer in layers),
        *(layer.self_attn.v_proj.weight for layer in layers),
        *(layer.self_attn.o_proj.weight for layer in layers),
        *(layer.post_attention_layernorm.weight for layer in layers),
        *(layer.mlp.gate_proj.weight for layer in layers),
        *(layer.mlp.down_proj.weight for layer in layers),
        *(layer.mlp.up_proj.weight for layer in layers),
        model.model.norm.weight,
        angles.cos(),
        angles.sin(),
        *([] if config.tie_word_embeddings else [model.lm_head.weight]),
    ]
    vocabulary = len(pieces) if config.tie_word_embeddings else -len(pieces)
    sizes = DIM, 96, len(layers), HEADS, config.num_key_value_heads, vocabulary, CONTEXT
    weights = b"".join(tensor.detach().numpy().tobytes() for tensor in tensors)
    Path(path).write_bytes(struct.pack("<7i", *sizes) + weights)


def go_on(model, prompt, most):
    """The greedy continuation, up to the first token that another nearly beats."""
    ids, text = [1, *pieces.encode(prompt)], b""
    start = len(ids)
    while len(ids) < start + most:
        best = model(torch.tensor([ids])).logits[0, -1].topk(2)
        token = int(best.indices[0])
        if token < 3 or best.values[0] - best.values[1] < 0.05:
            break
        ids.append(token)
        text += bytes([token - 3]) if token < 259 else texts[token]
    return {
        "prompt": prompt,
        "max_tokens": len(ids) - start + (token < 3),
        "text": text.decode(errors="replace"),
    }


expected = {"story": STORY}
for name, model in {"tied": train(HEADS, True), "grouped": train(2, False)}.items():
    write_checkpoint(model, f"{name}.bin")
    # What it never saw shows a wrong weight sooner than what it knows by heart.
    prompts = ["Once upon a time", "Every night the cats counted", "stars sea robot and it"]
    expected[name] = [
        go_on(model, prompt, 120 if i == 0 else 12) for i, prompt in enumerate(prompts)
    ]
    assert prompts[0] + expected[name][0]["text"] == STORY, expected[name][0]
tricky = [STORY, " two  spaces ", "countedcounted the thethe", "\tZ\n", "日本語 é", "a" * 99]
expected["tokens"] = {text: [1, *pieces.encode(text)] for text in tricky}
Path("expected.json").write_text(json.dumps(expected))
