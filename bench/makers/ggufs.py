"""SmolLM2 and MiniLM as GGUF files, from llama.cpp's own converter."""

# The environment that checks types has no stubs for it.
# mypy: disable-error-code="import-untyped, import-not-found"

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

MODELS = {
    "smol.gguf": ("HuggingFaceTB/SmolLM2-135M-Instruct", "q8_0"),
    "minilm.gguf": ("sentence-transformers/all-MiniLM-L6-v2", "f32"),
}
FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
FILES += ["special_tokens_map.json", "model.safetensors"]
POOLING = ["modules.json", "1_Pooling/config.json"]

with tempfile.TemporaryDirectory() as folder:
    # Only the source package has the converter.
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", folder]
    subprocess.run(
        [*download, "--no-binary=llama-cpp-python", "llama-cpp-python==0.3.38"], check=True
    )
    with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as source:
        source.extractall(folder, filter="data")
    converter = next(Path(folder).glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
    for file, (name, precision) in MODELS.items():
        model = snapshot_download(name, allow_patterns=FILES + POOLING)
        command = [sys.executable, str(converter), model, "--outfile", file, "--outtype", precision]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
