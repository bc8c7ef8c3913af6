"""Python workers that are forked from a template, with or without its weights."""

import os
import signal
import subprocess

import psutil
import pytest
from harness import python_of, together, wait_until, write_model
from harness.puppet import is_alive

# Each process that imports it leaves a line, so lines count the processes that were not forked.
LIBRARY = """
import os, pathlib, time
HERE = pathlib.Path(__file__).parent
with open(HERE / "imports", "a") as journal:
    print(os.getpid(), file=journal)
while (HERE / "hold").exists():
    time.sleep(0.01)
if (HERE / "broken").exists():
    raise RuntimeError("the library is broken")
"""
HANDLER = """
import json, os, random, sys
import library
print("the handler runs in", os.getpid())
class Handler:
    def initialize(self, context):
        self.loaded_in = os.getpid()
        if (library.HERE / "refuse").exists():
            raise RuntimeError("not now")
    def handle(self, rows, context):
        print("serving in", os.getpid(), file=sys.stderr)
        if rows[0]["body"] == b"spawn":
            os.system("sleep 200 &")
        return [{"pid": os.getpid(), "loaded_in": self.loaded_in, "input": sys.stdin.read(),
                 "random": random.random(), "threads": os.environ["OMP_NUM_THREADS"]}]
"""


class Library:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.env = {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        self.write("")

    def write(self, more):
        (self.folder / "library.py").write_text(LIBRARY + more)

    @property
    def imports(self):
        path = self.folder / "imports"
        return [int(line) for line in path.read_text().split()] if path.exists() else []


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "site")


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m", HANDLER)


def answers_of_all(server, count):
    """The first from each worker."""
    wait_until(lambda: len(server.worker_pids("m")) == count, f"{count} workers", timeout=50)
    answers = {}

    def all_have_answered():

        for reply in together(lambda _: server.predict("m", b"x"), range(4 * count)):
            answers.setdefault(reply.json()["pid"], reply.json())
        return len(answers) == count

    wait_until(all_have_answered, "an answer from each worker")
    return answers


def templates_of(server):
    children = psutil.Process(server.process.pid).children()
    found = []
    for child in children:
        try:
            if "template" in child.cmdline():
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def replace_worker(server, pid):
    before = set(server.worker_pids("m"))
    os.kill(pid, signal.SIGKILL)
    return wait_until(lambda: set(server.worker_pids("m")) - before, "a new worker", 50).pop()


def test_libraries_are_imported_once_and_each_worker_initializes(serve, library, model):
    server = serve(model, "--workers", 3, env=library.env)
    answers = answers_of_all(server, 3)
    assert len(library.imports) == 1
    assert all(a["loaded_in"] == pid and a["input"] == "" for pid, a in answers.items())
    assert len({a["random"] for a in answers.values()}) == 3
    for worker in server.describe("m")["workers"]:
        pid, label = worker["pid"], f"W-{worker['id']}-m_1.0"
        process = psutil.Process(pid)
        assert (process.ppid(), os.getpgid(pid)) == (server.process.pid, pid)
        assert process.cmdline()[-1] == label
        for text in (f"the handler runs in {pid}", f"serving in {pid}"):
            server.wait_log(text)
            assert all(label in line for line in server.log.splitlines() if text in line)


def test_killed_workers_are_replaced_with_no_import_and_nothing_is_left(serve, library, model):
    server = serve(model, env=library.env)
    root = psutil.Process(server.process.pid)
    pid = replace_worker(server, server.worker_pids("m")[0])
    counts = []
    for _ in range(4):
        assert server.predict("m", b"spawn").json()["pid"] == pid
        counts.append((psutil.Process(pid).num_fds(), templates_of(server)[0].num_fds()))
        pid = replace_worker(server, pid)
    assert len(library.imports) == 1
    assert len(set(counts)) == 1
    assert "was killed by SIGKILL" in server.log
    wait_until(lambda: "sleep" not in [p.name() for p in root.children()], "the orphans' end")


def test_shared_weights_are_initialized_once(serve, library, model):
    server = serve(model, "--workers", 3, "--share-weights", env=library.env)
    replace_worker(server, library.imports[0])
    assert {a["loaded_in"] for a in answers_of_all(server, 3).values()} == {library.imports[0]}


def test_torchserves_start_forks_only_if_asked_and_says_where_it_would_help(start, store, library):
    library.write("time.sleep(1)")
    write_model(store / "m", HANDLER)
    write_model(store / "n", HANDLER, config="forkWorkers: true\nminWorkers: 2\n")
    server = start("--models", "m", "n", env=library.env)
    server.wait_ready()
    wait_until(lambda: len(server.worker_pids("n")) == 2, "n's workers")
    assert len(library.imports) == 2
    replace_worker(server, server.worker_pids("m")[0])
    assert len(library.imports) == 3
    server.wait_log("with fork_workers=true it would skip its imports")


def test_code_before_an_import_still_runs_before_it(serve, library, tmp_path):
    library.write("assert os.environ['CHOICE'] == 'mine'")
    files = {"helper.py": "import os\nos.environ['CHOICE'] = 'mine'\n"}
    model = write_model(tmp_path / "m", f"import helper\n{HANDLER}", files=files)
    server = serve(model, "--workers", 2, env=library.env)
    answers_of_all(server, 2)
    assert len(library.imports) == 2
    assert not templates_of(server)
    assert "afresh" not in server.log


def test_libraries_at_the_head_of_the_models_own_module_count(serve, library, tmp_path):
    files = {"helper.py": '"""Text."""\nimport library\nprint("the helper runs")\n'}
    model = write_model(tmp_path / "m", f"import helper\n{HANDLER}", files=files)
    server = serve(model, "--workers", 2, env=library.env)
    answers_of_all(server, 2)
    assert len(library.imports) == 1
    assert server.log.count("the helper runs") == 2


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            "import threading\n"
            "threading.Thread(target=time.sleep, args=[99], name='beat', daemon=True).start()",
            "the thread 'beat' is running",
        ),
        (
            "import ctypes\nc = ctypes.CDLL(None)\n"
            "c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)",
            "a library has started threads",
        ),
        ("kept = open(__file__)", "library.py is open"),
        ("import socket\nkept = socket.socketpair()", "socket:["),
        ("import mmap\nkept = mmap.mmap(-1, 4096)", "is mapped for writing"),
        ("import subprocess\nkept = subprocess.Popen(['sleep', '99'])", "has started a process"),
    ],
    ids=["thread", "c-thread", "file", "socket", "memory", "process"],
)
@pytest.mark.parametrize("sharing", [False, True])
def test_what_a_fork_would_lose_or_share_prevents_it(serve, library, model, code, reason, sharing):
    library.write(code)
    server = serve(model, "--workers", 2, *["--share-weights"] * sharing, env=library.env)
    assert all(a["loaded_in"] == pid for pid, a in answers_of_all(server, 2).items())
    assert len(library.imports) == 2
    said = "share_weights is ignored" if sharing else "starts each worker afresh"
    assert [reason in line for line in server.log.splitlines() if said in line] == [True]
    wait_until(lambda: not templates_of(server), "the end of the copy")


def test_what_python_opened_at_its_start_prevents_it_too(serve, library, model):
    (library.folder / "sitecustomize.py").write_text("import socket\nkept = socket.socket()")
    server = serve(model, env=library.env)
    assert "starts each worker afresh, since socket:[" in server.log


def test_a_librarys_temporary_folder_outlasts_a_worker(start, store, library, tmp_path):
    library.write("import tempfile\nkept = tempfile.TemporaryDirectory(prefix='kept')")
    write_model(store / "m", HANDLER, config="forkWorkers: true\nminWorkers: 2")
    server = start("--models", "m", env=library.env)
    answers_of_all(server, 2)
    assert server.manage("PUT", "/models/m?min_worker=1&synchronous=true").status == 200
    assert len(server.describe("m")["workers"]) == len(list(tmp_path.glob("tmp/kept*"))) == 1


def test_the_models_own_package_is_no_library(serve, library, tmp_path):
    files = {"own/__init__.py": "", "own/part.py": "print('the part runs')"}
    files["own/entry.py"] = f"import library\nfrom own import part\n{HANDLER}"
    model = write_model(tmp_path / "m", None, files=files, handler="own.entry")
    server = serve(model, "--workers", 2, env=library.env)
    answers_of_all(server, 2)
    assert (len(library.imports), server.log.count("the part runs")) == (1, 2)


def test_workers_with_gpus_of_their_own_are_not_forked(serve, library, tmp_path):
    source = f"{HANDLER}\nprint('sees', os.environ['CUDA_VISIBLE_DEVICES'], 'only')"
    model = write_model(tmp_path / "m", source, config="parallelType: custom\nparallelLevel: 2")
    server = serve(model, "--workers", 2, env={**library.env, "CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    server.wait_log("sees 0,1 only")
    server.wait_log("sees 2,3 only")


def test_forks_get_their_own_gpu_and_only_they_start_cuda(serve, library, tmp_path):
    (library.folder / "torch.py").write_text(
        "import os, socket, types\n"
        "cuda = types.SimpleNamespace(get_device_capability=lambda: (8, 0))\n"
        "cuda.is_available = lambda: vars(cuda).setdefault('driver', socket.socket())\n"
        "set_float32_matmul_precision = lambda name: print('precision', name)\n"
    )
    source = """
    import torch, library, ts.torch_handler.base_handler
    def handle(rows, context):
        print("uses GPU", context.system_properties["gpu_id"])
    """
    model = write_model(tmp_path / "m", source)
    server = serve(model, "--workers", 2, env={**library.env, "CUDA_VISIBLE_DEVICES": "0,1"})
    server.wait_log("uses GPU 0")
    server.wait_log("uses GPU 1")
    assert (len(library.imports), server.log.count("precision high")) == (1, 2)


def test_garbage_from_the_load_is_not_kept(serve, library, model):
    library.write(
        "class Cycle:\n    def __del__(self): print('collected')\n"
        "cycle = Cycle()\ncycle.me = cycle\ndel cycle"
    )
    serve(model, env=library.env).wait_log("collected")


def test_a_python_that_gets_no_standard_input_starts_each_worker(serve, library, model, tmp_path):
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\nexec {python_of("bare")} "$@" </dev/null\n')
    script.chmod(0o755)
    answers_of_all(serve(model, "--workers", 2, "--python", script, env=library.env), 2)
    assert len(library.imports) == 2


def test_a_worker_that_keeps_dying_starts_afresh(serve, library, model):
    server = serve(model, "--share-weights", env=library.env)
    pids = server.worker_pids("m")
    for _ in range(3):
        pids.append(replace_worker(server, pids[-1]))
    assert library.imports == [pids[0], pids[3]]


def test_a_model_that_was_given_up_keeps_no_template(serve, library, tmp_path):
    model = write_model(tmp_path / "m", HANDLER, config="maxRetryTimeoutInSec: 0")
    server = serve(model, "--share-weights", env=library.env)
    os.kill(server.worker_pids("m")[0], signal.SIGKILL)
    server.wait_log("is not started again")
    assert server.manage("PUT", "/models/m?min_worker=1&synchronous=true").status == 200
    assert server.predict("m", b"x").json()["loaded_in"] == library.imports[1]


def test_a_log_file_may_be_shared(serve, library, model):
    library.write("kept = open(HERE / 'log', 'a')")
    answers_of_all(serve(model, "--workers", 2, env=library.env), 2)
    assert len(library.imports) == 1


def test_share_weights_is_named_where_it_cannot_work(serve, library, tmp_path):
    config = "shareWeights: true\nasyncCommunication: true\n"
    server = serve(write_model(tmp_path / "m", HANDLER, config=config), env=library.env)
    assert "share_weights is ignored, since the model's batches overlap" in server.log


def test_a_library_that_fails_shows_the_handlers_line(serve, library, model):
    (library.folder / "broken").touch()
    server = serve(model, "--workers", 3, env=library.env, ready=False)
    assert server.process.wait(30) == 1
    assert "RuntimeError: the library is broken" in server.log
    assert 'handler.py", line 3' in server.log


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_workers_start_without_a_template_that_is_lost(serve, library, model, fault):
    server = serve(model, env=library.env)
    template = wait_until(lambda: templates_of(server), "the template")[0]
    template.send_signal(fault)
    pid = replace_worker(server, server.worker_pids("m")[0])
    assert server.predict("m", b"x").json()["pid"] == pid
    assert "lost the process that its workers fork from" in server.log
    wait_until(lambda: not is_alive(template.pid), "the template's end")
    # By now there is a new one.
    pid = replace_worker(server, pid)
    assert replace_worker(server, pid) not in library.imports


def test_a_failed_load_is_tried_again_in_a_fresh_process(serve, library, model):
    server = serve(model, env=library.env)
    (library.folder / "refuse").touch()
    os.kill(server.worker_pids("m")[0], signal.SIGKILL)
    server.wait_log("RuntimeError: not now")
    (library.folder / "refuse").unlink()
    assert wait_until(lambda: server.worker_pids("m"), "a worker") == library.imports[-1:]


def test_workers_that_wait_for_the_template_can_be_scaled_away(start, store, library):
    (library.folder / "hold").touch()
    write_model(store / "m", HANDLER, config="forkWorkers: true\nminWorkers: 4\nworkerThreads: 1")
    server = start("--models", "m", env=library.env)
    wait_until(lambda: library.imports, "the first worker")
    assert server.manage("PUT", "/models/m?min_worker=2").status == 202
    (library.folder / "hold").unlink()
    answers_of_all(server, 2)
    assert len(library.imports) == 1
    template = templates_of(server)[0]
    assert server.manage("DELETE", "/models/m").status == 200
    assert not is_alive(template.pid)


def test_a_killed_seed_leaves_no_worker_waiting(start, store, library):
    (library.folder / "hold").touch()
    write_model(store / "m", HANDLER, config="forkWorkers: true\nminWorkers: 3")
    server = start("--models", "m", env=library.env)
    os.kill(wait_until(lambda: library.imports, "the first worker")[0], signal.SIGKILL)
    (library.folder / "hold").unlink()
    answers_of_all(server, 3)


def test_new_workers_get_their_new_share_of_the_cores(start, store, library):
    cores = len(os.sched_getaffinity(0))
    write_model(store / "m", HANDLER, config="forkWorkers: true")
    server = start("--models", "m", env=library.env)
    [(first, alone)] = answers_of_all(server, 1).items()
    assert server.manage("PUT", "/models/m?min_worker=3&synchronous=true").status == 200
    shares = {a["threads"] for pid, a in answers_of_all(server, 3).items() if pid != first}
    assert int(alone["threads"]) <= cores
    assert shares == {str(max(1, int(alone["threads"]) // 3))}


def test_an_idle_model_keeps_no_template(serve, library, model):
    server = serve(model, "--idle-unload", 1, env=library.env)
    wait_until(lambda: not server.describe("m")["workers"], "the unloading")
    wait_until(lambda: not templates_of(server), "the template's end")
    assert server.predict("m", b"x").status == 200


@pytest.mark.parametrize("stopped", [False, True])
def test_no_fork_outlives_a_killed_server(serve, library, model, stopped):
    server = serve(model, env=library.env)
    replace_worker(server, server.worker_pids("m")[0])
    server.predict("m", b"spawn")
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert len(family) >= 3
    for process in family * stopped:
        process.suspend()
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not any(is_alive(p.pid) for p in family), "all of them to end")


TORCH_HANDLER = """
import os
import numpy, numpy.random
import torch
class Handler:
    def initialize(self, context):
        self.weights = torch.ones(5000, 5000) * 2  # 100 MB, filled on OpenMP's threads
        self.loaded_in = os.getpid()
    def handle(self, rows, context):
        square = numpy.ones((600, 600))
        return [{"pid": os.getpid(), "loaded_in": self.loaded_in,
                 "sums": [self.weights.sum(1)[0].item(), (square @ square)[0, 0]],
                 "threads": torch.get_num_threads(),
                 "torch": torch.rand(1).item(), "numpy": numpy.random.rand()}]
"""


@pytest.mark.parametrize("sharing", [False, True])
def test_pips_numpy_and_torch_are_forked_with_two_threads_each(serve, tmp_path, sharing):
    model = write_model(tmp_path / "m", TORCH_HANDLER)
    flags = ["--threads", 2, "--python", python_of("models"), *["--share-weights"] * sharing]
    server = serve(model, *flags)
    answers = [server.predict("m", b"x").json()]
    for _ in range(2):
        replace_worker(server, answers[-1]["pid"])
        answers.append(server.predict("m", b"x").json())
    assert len(templates_of(server)) == 1
    assert "afresh" not in server.log
    assert len({a["loaded_in"] for a in answers}) == (1 if sharing else 3)
    assert all(a["sums"] == [10000, 600] and a["threads"] == 2 for a in answers)
    assert len({a[library] for a in answers for library in ("torch", "numpy")}) == 6
    private_mb = psutil.Process(answers[-1]["pid"]).memory_full_info().uss / 1e6
    assert (private_mb < 100) == sharing


@pytest.mark.parametrize("config", ["", "shareWeights: false"])
def test_a_built_in_handler_shares_its_weights_unless_told_not_to(serve, tmp_path, config):
    fields = {"handler": "base_handler", "serializedFile": "m.pt"}
    model = write_model(tmp_path / "m", None, config=config, **fields)
    save = "import sys, torch; torch.jit.script(getattr(torch.nn, sys.argv[1])()).save('m.pt')"
    subprocess.run([python_of("torch"), "-c", save, "ReLU"], cwd=model, check=True)
    server = serve(model, "--python", python_of("torch"))
    subprocess.run([python_of("torch"), "-c", save, "Identity"], cwd=model, check=True)
    replace_worker(server, server.worker_pids("m")[0])
    assert server.predict("m", json=[-1.0, 2.0]).json() == [-1 if config else 0, 2]
    assert len(templates_of(server)) == 1
