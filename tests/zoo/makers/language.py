"""What transformers makes of some texts with SmolLM2's template and with MiniLM."""

import json
from pathlib import Path

import torch
import transformers

SMOL, MINILM = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A cat sat on the mat.", "Naïve café prices rose 3.5% in Zürich!", "x", "word " * 400]
CHAT = [
    {"role": "system", "content": "Answer briefly."},
    {"role": "user", "content": "What is the capital of France?"},
]

tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
model = transformers.AutoModel.from_pretrained(MINILM).eval()
vectors = {}
for text in TEXTS:
    mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
    vectors[text] = torch.nn.functional.normalize(mean, dim=0).tolist()

tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)
ids = tokenizer(prompt, return_tensors="pt").input_ids
model = transformers.AutoModelForCausalLM.from_pretrained(SMOL).float()
written = model.generate(ids, max_new_tokens=30, do_sample=False)[0, ids.shape[1] :]
answer = tokenizer.decode(written, skip_special_tokens=True)
chat = {"messages": CHAT, "ids": ids[0].tolist(), "answer": answer}
Path("expected.json").write_text(json.dumps({"vectors": vectors, "chat": chat}))
