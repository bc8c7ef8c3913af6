"""The suite itself must fail on a sanitizer's report that no log and no answer shows.

The faulty code here is compiled with a sanitizer of its own, so this holds for every build.
"""

import os
import subprocess
import sys

from harness import BUILD, ROOT

# An overflow that it survives, with the right answer.
PLUGIN = """
#include <limits.h>
#include <torchd/plugin.h>

static volatile int most = INT_MAX;

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    td_tensor_spec spec = {.size = sizeof spec, .name = "x", .dtype = TD_INT32};
    host->declare_input(host, &spec);
    host->declare_output(host, &spec);
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    most += *(const int *)args->inputs[0]->data;
    args->outputs[0]->data = args->inputs[0]->data;
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {sizeof(td_plugin), TD_PLUGIN_ABI_MAJOR, "sum", load, run, NULL};
"""
HELPER = """
#include <stdlib.h>

int main(int argc, char **argv) {
    char *bytes = malloc(1);
    free(bytes);
    return bytes[argc - 1];
}
"""
TESTS = """
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def test_worker_with_overflow(serve):
    server = serve(HERE / "sum.so", "--log-level", "error")
    assert server.predict("sum", b"1").json() == 1


def test_helper_whose_output_is_lost():
    subprocess.run([HERE / "helper"], stderr=subprocess.DEVNULL)


def test_worker_without(serve):
    assert serve(HERE / "sum.so").predict("sum", b"0").json() == 0
"""


def test_report_from_any_process_fails_the_test_that_caused_it(tmp_path):
    def build(source, *flags):
        subprocess.run(["cc", "-xc", "-", *flags], input=source.encode(), cwd=tmp_path, check=True)

    build(PLUGIN, "-fsanitize=undefined", "-shared", "-fPIC", f"-I{ROOT}/include", "-osum.so")
    build(HELPER, "-fsanitize=address", "-w", "-ohelper")
    (tmp_path / "test_inner.py").write_text(TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "conftest", "-rE", "--basetemp=inner"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": f"{ROOT}/tests:{ROOT}", "TORCHD_BUILD": str(BUILD)},
        capture_output=True,
        text=True,
    )
    said = done.stdout
    assert done.returncode == 1 and "3 passed, 2 errors" in said, said
    assert "ERROR test_inner.py::test_worker_with_overflow" in said
    assert "report.torchd-worker" in said and "signed-integer-overflow" in said
    assert "ERROR test_inner.py::test_helper_whose_output_is_lost" in said
    assert "report.helper" in said and "heap-use-after-free" in said
