"""A tiny Gemma 3 of random weights that writes letters, with what SmolLM2 lacks.

Its attention has a sliding window. Its tokenizer splits by std::regex, and adds an end mark.
"""

import gguf
import numpy as np

DIM = 64
NORMS = "attn_norm post_attention_norm attn_q_norm attn_k_norm ffn_norm post_ffw_norm"
MATRICES = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"

random = np.random.default_rng(0)
tokens = ["<s>", "</s>", *gguf.vocab.bytes_to_unicode().values(), "zz"]
writer = gguf.GGUFWriter("sliding.gguf", "gemma3")
writer.add_context_length(256)
writer.add_embedding_length(DIM)
writer.add_feed_forward_length(DIM)
writer.add_block_count(2)
writer.add_head_count(1)
writer.add_layer_norm_rms_eps(1e-6)
writer.add_sliding_window(16)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("tekken")
writer.add_vocab_size(len(tokens))
writer.add_token_list(tokens)
writer.add_token_types([3, 3] + [1] * (len(tokens) - 2))
writer.add_token_merges(["z z"])
writer.add_bos_token_id(0)
writer.add_eos_token_id(1)
writer.add_add_bos_token(True)
writer.add_add_eos_token(True)
writer.add_chat_template("chatml")
letters = np.array([[len(token) == 1 and "a" <= token <= "z"] for token in tokens])
tensors = {
    "token_embd": random.normal(size=(len(tokens), DIM)) / 8,
    "output": random.normal(size=(len(tokens), DIM)) * letters,
    "output_norm": np.ones(DIM),
}
for layer in range(2):
    tensors |= {f"blk.{layer}.{name}": np.ones(DIM) for name in NORMS.split()}
    tensors |= {f"blk.{layer}.{n}": random.normal(size=(DIM, DIM)) for n in MATRICES.split()}
for name, tensor in tensors.items():
    writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
