"""The commands of the README, the examples and the manual's first pages, from the Markdown itself.

harness/reader.py tells how a page is read. Every shell block of these pages runs, but for EXEMPT.
"""

import re
import subprocess

import pytest
import zoo
from harness import ROOT, TORCHD, environment, markdown, python_of
from harness.reader import follow

from bench.language import made_gguf

full = pytest.mark.full
slow = pytest.mark.timeout(1800)

# A page, and the environment that has the packages which it asks for.
PAGES = {
    "README.md": "onnx",
    "examples/digits/README.md": "onnx",
    "examples/echo/README.md": "bare",
    "examples/mnist/README.md": "bare",
    "examples/workflow/README.md": "onnx",
    "docs/apis.md": "test",
    "docs/handlers.md": "bare",
    "docs/native.md": "onnx",
    "docs/operations.md": "onnx",
    "docs/plugins.md": "bare",
    "docs/settings.md": "bare",
}
# These need more, and have tests of their own below.
SLOW_EXAMPLES = {"examples/llama/README.md", "examples/transformers/README.md"}

# The first words of the blocks that do not run, and why.
EXEMPT = {
    "README.md": {
        "sudo apt-get": "changes the machine; a test below checks its list",
        "python3 -m venv": "compiles for minutes; a slow test below runs it",
        "make test": "is what runs this test",
    },
    "examples/transformers/README.md": {
        "pip install": "takes gigabytes; the environment `models` has those packages",
    },
    "docs/migration.md": {
        "pip install": "compiles for minutes; the build under test stands in",
    },
    "docs/native.md": {
        "mkdir fast": "needs the reader's own model; test_export.py exports such archives",
    },
}


def follow_page(page, folder, name, **options):
    text = (ROOT / page).read_text()
    return follow(text, folder, environment(name), EXEMPT.get(page, ()), **options)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.mark.timeout(180)
@pytest.mark.parametrize("page", PAGES)
def test_page_runs_as_written(page, tmp_path):
    follow_page(page, tmp_path, PAGES[page], env={"TORCHD": ROOT})


def test_every_example_has_a_readme_that_runs():
    folders = (f for f in (ROOT / "examples").iterdir() if f.is_dir())
    assert {f"examples/{f.name}/README.md" for f in folders} <= PAGES.keys() | SLOW_EXAMPLES


def readme_block(start):
    blocks = markdown.blocks((ROOT / "README.md").read_text())
    [text] = (block.text for block in blocks if block.text.startswith(start))
    return text


def test_the_readme_names_every_system_package_of_the_build():
    as_printed = readme_block("sudo apt-get").replace("sudo apt-get install", "echo")
    named = subprocess.check_output(["bash", "-c", as_printed], text=True).split()
    needed = re.findall(r"^(?:build|python) +(\S+)", (ROOT / "scripts/deps.sh").read_text(), re.M)
    assert set(named) == {*needed, "curl", "git", "make"}


@full
@slow
def test_the_readme_runs_on_the_torchd_that_it_installs(tmp_path, work):
    copy = 'git ls-files -z | tar -c --null -T - | tar -x -C "$0"'
    subprocess.run(["bash", "-o", "pipefail", "-c", copy, work], cwd=ROOT, check=True)
    subprocess.run(["bash", "-ec", readme_block("python3 -m venv")], cwd=work, check=True)
    text, venv = (ROOT / "README.md").read_text(), work / ".venv"
    follow(text, tmp_path, venv, EXEMPT["README.md"], programs=venv / "bin")


TORCHSERVE_USER = """
"$0" -m venv .venv && . .venv/bin/activate
# Lends it torch, which takes gigabytes.
"$0" -c 'import sys; print(*sys.path, sep="\\n")' | grep site-packages \\
    >"$(echo .venv/lib/*/site-packages)/lent.pth"
pip install -q torchserve==0.12.0 torch-model-archiver==0.12.0 torch-workflow-archiver
python -c '
import torch, torchvision
from PIL import Image
torch.jit.script(torchvision.models.resnet18().eval()).save("resnet.pt")
Image.effect_mandelbrot((451, 300), (-2, -1, 1, 1), 50).convert("RGB").save("kitten.jpg")'
mkdir store
torch-model-archiver --model-name resnet --version 1.0 --serialized-file resnet.pt \\
    --handler image_classifier --export-path store
printf '%s\\n' vmargs=-Xmx1g default_workers_per_model=1 >config.properties
"""
# The page takes it that TorchServe is up by then; its `--start` returns at once.
AWAIT_TORCHSERVE = """```sh
until curl localhost:8082/metrics && grep -q WORKER_MODEL_LOADED logs/ts_log.log; do sleep 0.2; done
```
"""


@full
@slow
def test_migration_page_from_the_real_torchserve(tmp_path, work):
    subprocess.run(["bash", "-ec", TORCHSERVE_USER, python_of("models")], cwd=work, check=True)
    # As pip would leave it: torchd beside the original commands.
    (work / ".venv/bin/torchd").symlink_to(TORCHD)
    page = (ROOT / "docs/migration.md").read_text()
    text = page.replace("\n## 2. Check", f"\n{AWAIT_TORCHSERVE}\n## 2. Check")
    follow(text, tmp_path, work / ".venv", EXEMPT["docs/migration.md"], programs=work / ".venv/bin")
    assert "vmargs in config.properties is ignored" in (work / "logs/ts_log.log").read_text()


@full
@slow
def test_performance_page(tmp_path):
    follow_page("docs/performance.md", tmp_path, "onnx")


@full
@slow
def test_llama_example(tmp_path, work):
    tiny = zoo.made("tiny_llama", "gguf")
    (work / "stories15M.bin").symlink_to(tiny / "tied.bin")
    (work / "tokenizer.bin").symlink_to(tiny / "tokenizer.bin")
    follow_page("examples/llama/README.md", tmp_path, "models")


@full
@slow
def test_transformers_example(tmp_path):
    zoo.made("language")  # leaves the model in the hub's cache, since the page runs with no network
    follow_page("examples/transformers/README.md", tmp_path, "models", env={"HF_HUB_OFFLINE": 1})


@full
@slow
def test_language_models_page(tmp_path, work):
    (work / "model.gguf").symlink_to(made_gguf("smol.gguf"))
    follow_page("docs/language-models.md", tmp_path, "llm")


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\necho 1\nfalse\necho 2\n```", "this failed: false"),
        ("```sh\necho one two\n```\n```text\none ... three\n```", "but the page shows"),
        ("```sh\ntorchd serve missing.onnx\n```", "this failed: torchd serve"),
        ("```sh\ntorchd serve examples/echo\ncurl localhost:8080/x\n```", "this failed: curl"),
    ],
    ids=["status", "output", "server", "http"],
)
def test_a_wrong_page_fails(page, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow(page, tmp_path, environment("bare"))
