"""examples/mnist, built by its README's line. test_manual_commands.py runs the whole page."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import BUILD, ROOT, wait_until
from native import wire

EXAMPLE = ROOT / "examples/mnist"
SEVEN = (EXAMPLE / "seven.png").read_bytes()
CONFIG = {
    "preprocess": {"color": "grey", "resize": [28, 28]},
    "postprocess": {"softmax": True, "top_k": 3},
}


def run_from_readme(program, folder, flags=""):
    text = (EXAMPLE / "README.md").read_text().replace("\\\n", "")
    line = re.search(rf"^{program} .*", text, re.M)[0]
    prelude = f'TORCHD="{ROOT}"; PATH="{BUILD}/bin:$PATH"'
    subprocess.run(["sh", "-c", f"{prelude}; {line} {flags}"], cwd=folder, check=True)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "mnist")


@pytest.fixture
def worker(folder):
    with wire.workers(folder) as start:

        def run(flags="-Wall -Wextra -Werror", **options):
            run_from_readme("cc", folder, flags)
            return start(plugin=folder / "libmnist.so", runtime="plugin", **options)

        yield run


def test_it_reads_a_seven_logs_and_counts(worker):
    w = worker(model_config=CONFIG)
    (answer,) = w.answers(SEVEN)
    assert (next(iter(answer)), len(answer)) == ("7", 3)
    assert answer["7"] > 0.9
    assert "m has 38170 weights" in w.log
    assert w.metrics == [(0, "DigitsRead", "count", 1, {"Digit": "7"})]


def test_without_its_yaml_it_takes_tensors_and_refuses_a_bad_one_alone(worker):
    stroke = np.zeros((28, 28))
    stroke[4:24, 13:16] = 1
    one, bad = worker().batch(stroke.tolist(), (stroke * 255).tolist())
    assert np.argmax(one.json()) == 1
    assert bad.outcome == wire.BAD_INPUT
    assert bad.text == "pixels go from 0 (paper) to 1 (ink), but one is 255"


def test_damaged_weights_fail_the_load(worker, folder):
    (folder / "weights.bin").write_bytes(b"short")
    assert worker().loaded == {"message": "weights.bin must have 152680 bytes"}


def test_a_library_without_the_symbol_is_a_clear_load_error(worker):
    message = worker("-Dtorchd_plugin=allocatorMnistHandler").loaded["message"]
    assert "libmnist.so: it does not export the symbol torchd_plugin" in message


def test_a_library_built_on_another_abi_is_a_clear_load_error(worker, folder):
    source = folder / "mnist.c"
    source.write_text(source.read_text().replace("TD_PLUGIN_ABI_MAJOR", "0"))
    message = worker().loaded["message"]
    assert "built for version 0 of the plug-in ABI, and this torchd has version 1; build" in message


def test_the_archive_is_served_and_reads_a_seven(serve, folder, tmp_path):
    run_from_readme("cc", folder)
    run_from_readme("torchd archive", folder)
    archive = shutil.move(folder / "mnist.mar", tmp_path)
    shutil.rmtree(folder)
    server = serve(archive)
    answer = server.predict("mnist", SEVEN).json()
    assert (next(iter(answer)), len(answer)) == ("7", 3)
    assert answer["7"] > 0.9
    server.wait_log("mnist has 38170 weights")
    wait_until(lambda: re.search(r'^DigitsRead\{.*Digit="7".*\} 1', server.metrics(), re.M))


def test_the_library_alone_is_served_from_tensors(serve, folder):
    run_from_readme("cc", folder)
    stroke = np.zeros((28, 28))
    stroke[4:24, 13:16] = 1
    server = serve(folder / "libmnist.so")
    assert np.argmax(server.predict("libmnist", json=stroke.tolist()).json()) == 1
