"""The plug-in interface and the worker's side of the wire, through C plug-ins built by one line."""

import re
import struct
import subprocess

import pytest
from harness import ROOT
from native import wire

PROBE = ROOT / "tests/native/probe.c"


def build(folder, source, *flags):
    library = folder / "plugin.so"
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, source, "-o", library]
    subprocess.run(command, check=True)
    return library


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return build(tmp_path_factory.mktemp("probe"), PROBE, "-std=c99", "-Wall", "-Werror")


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:
        yield start


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_manuals_example_works(worker, tmp_path, language):
    source = tmp_path / "double.c"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[1])
    w = worker(plugin=build(tmp_path, source, "-Wall", "-Werror", "-x", language))
    assert w.answers([[1, 2, 3]], [4, 5, 6]) == [[[2, 4, 6]], [8, 10, 12]]


def test_declarations_become_the_metadata(worker, probe):
    assert worker(plugin=probe).loaded == {
        "platform": "probe",
        "inputs": [{"name": "x", "datatype": "INT32", "shape": [-1]}],
        "outputs": [{"name": "y", "datatype": "INT32", "shape": [-1]}],
    }


def test_log_lines_obey_the_level_and_choose_their_stream(worker, probe):
    w = worker(plugin=probe, threads=3, model_config={"k": 1}, settings={"log_level": "info"})
    w.close()
    assert w.out.read_text() == 'm 1.0 has 3 threads and {"k":1}\nunloaded\n'
    assert w.err.read_text() == "a warning\n"


def test_metrics_come_after_ready_and_before_their_results(worker, probe):
    w = worker(plugin=probe)
    assert w.answers([1, 2]) == [[2, 3]]
    assert w.metrics == [(1, "Loaded", "", 1, {}), (0, "Rows", "count", 2, {"Stage": "run"})]


def test_a_library_is_found_in_the_systems_folders(worker, probe):
    assert "the root of 81 is 9" in worker(plugin=probe, model_config={"library": 1}).log


def test_requests_reach_the_plug_in_as_one_tensor(worker, probe):
    w = worker(plugin=probe)
    for _ in range(5):
        w.metrics.clear()
        assert w.answers([1], [2, 3], [4]) == [[2], [3, 4], [5]]
    assert [value for _, _, _, value, _ in w.metrics] == [4]


@pytest.mark.parametrize(
    ("order", "outcome", "message"),
    [
        (-1, wire.BAD_INPUT, "-1 is bad"),
        (-2, wire.FAILED, "it broke"),
        (-3, wire.OUT_OF_MEMORY, "it is full"),
        (-4, wire.FAILED, "the plug-in failed and gave no reason"),
        (-5, wire.FAILED, "output 'y' cannot be sent: it has no data"),
        (-6, wire.FAILED, "output 'y' cannot be sent: its shape [-1] has a negative size"),
    ],
)
def test_a_failure_costs_only_its_request(worker, probe, order, outcome, message):
    culprit, bystander = worker(plugin=probe).batch([order], [7])
    assert (culprit.outcome, culprit.text) == (outcome, message)
    assert bystander.json() == [8]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-Dtorchd_plugin=other", "does not export the symbol torchd_plugin"),
        ("-DABI=2", "built for version 2 of the plug-in ABI, and this torchd has version 1"),
        ("-DSIZE=8", "its `size` is 8"),
        ("-DINPUT_TYPE=99", "input 'x' cannot be served: 99 is not a data type"),
    ],
)
def test_a_wrong_plug_in_is_a_clear_load_error(worker, tmp_path, flag, message):
    w = worker(plugin=build(tmp_path, PROBE, flag))
    assert not w.ready
    assert message in w.loaded["message"]


def test_a_missing_plug_in_is_named(worker, tmp_path):
    assert "absent.so" in worker(plugin=tmp_path / "absent.so").loaded["message"]


def test_a_load_failure_is_one_line(worker, probe):
    w = worker(plugin=probe, model_config={"refuse": 1})
    assert w.loaded == {"message": "too big for m", "out_of_memory": True}


def test_fields_past_the_size_are_not_used(worker, tmp_path):
    w = worker(plugin=build(tmp_path, PROBE, "-DSIZE=offsetof(td_plugin,unload)"))
    assert w.answers([1]) == [[2]]
    w.close()
    assert "unloaded" not in w.log


def test_a_plug_in_from_a_later_release_loads(worker, tmp_path):
    w = worker(plugin=build(tmp_path, PROBE, "-DSIZE=sizeof(td_plugin)+64"))
    assert w.answers([1]) == [[2]]


def test_a_language_model_from_a_later_release_loads(worker, tmp_path):
    source = tmp_path / "later.c"
    parrot = (ROOT / "tests/native/parrot.c").read_text()
    source.write_text(parrot.replace("= sizeof language,", "= sizeof language + 65536,"))
    assert source.read_text() != parrot
    assert worker(plugin=build(tmp_path, source)).loaded["language"]["contextSize"] == 2048


def test_no_struct_ends_in_padding():
    command = ["cc", "-fsyntax-only", "-Wpadded", "-xc", ROOT / "include/torchd/plugin.h"]
    warnings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "to align " in warnings
    assert "to alignment boundary" not in warnings


def test_recalled_batches_are_skipped_and_later_ones_run(worker, probe):
    w = worker(plugin=probe)
    struct.pack_into("=Q", w.gate, 8, 2)
    w.socket.sendall(b"".join(wire.pack_batch(n, [[n]]) for n in (1, 2, 3)))
    assert [w.receive(), w.receive()] == [(wire.SKIPPED, 1, b""), (wire.SKIPPED, 2, b"")]
    assert w.results()[0].json() == [4]
    assert struct.unpack_from("=Q", w.gate) == (3,)
    assert sum(name == "Rows" for _, name, *_ in w.metrics) == 1


def test_an_answer_over_the_limit_gives_both_sizes(worker, probe):
    w = worker(plugin=probe, settings={"max_response_size": 21})
    large, exact = w.batch([1] * 1000, [1] * 10)
    assert large.outcome == wire.TOO_LARGE
    assert large.text == "the answer is 2001 bytes, and max_response_size allows 21"
    assert exact.json() == [2] * 10


def test_the_worker_refuses_to_be_run_by_hand():
    done = subprocess.run([wire.LIB / "torchd-worker"], capture_output=True, text=True)
    assert (done.returncode, "torchd serve" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("env", "count"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "5"}, "5"), ({"OMP_WAIT_POLICY": "active"}, "none")],
)
def test_openmp_spins_briefly_unless_the_user_has_chosen(serve, tmp_path, env, count):
    source = tmp_path / "spin.c"
    source.write_text(
        f'#include "{PROBE}"\n#include <stdio.h>\n#include <stdlib.h>\n'
        "__attribute__((constructor)) static void tell(void) {\n"
        '    printf("spins: %s\\n", getenv("GOMP_SPINCOUNT") ?: "none");\n}\n'
    )
    unset = dict.fromkeys(["GOMP_SPINCOUNT", "OMP_WAIT_POLICY"])
    serve(build(tmp_path, source), env={**unset, **env}).wait_log(f"spins: {count}\n")
