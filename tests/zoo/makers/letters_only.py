"""A tiny llama of random weights, whose SentencePiece vocabulary has letters and no bytes."""

import string

import gguf
import numpy as np

DIM = 64

random = np.random.default_rng(0)
tokens = ["<unk>", "<s>", "</s>", "\u2581", "\n", *string.ascii_lowercase]
writer = gguf.GGUFWriter("letters.gguf", "llama")
writer.add_context_length(256)
writer.add_embedding_length(DIM)
writer.add_feed_forward_length(DIM)
writer.add_block_count(1)
writer.add_head_count(1)
writer.add_layer_norm_rms_eps(1e-6)
writer.add_tokenizer_model("llama")
writer.add_token_list(tokens)
writer.add_token_types([2, 3, 3] + [1] * (len(tokens) - 3))
tensors = {"token_embd": random.normal(size=(len(tokens), DIM)), "output_norm": np.ones(DIM)}
tensors |= {f"blk.0.{name}_norm": np.ones(DIM) for name in ("attn", "ffn")}
for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
    tensors[f"blk.0.{name}"] = random.normal(size=(DIM, DIM))
for name, tensor in tensors.items():
    writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
