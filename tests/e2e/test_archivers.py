"""The two archivers: beside the originals, on their own, and with a server behind them."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import tarfile
import zipfile

import pytest
from harness import BUILD, request, wait_until
from harness.commands import run_original, run_ours

from bench import torchserve
from bench.ports import free_ports
from bench.processes import ProcessTree

MODEL = "torch-model-archiver --model-name m -v 1.5 --handler handler.py"
WORKFLOW = "torch-workflow-archiver --workflow-name w --spec-file flow.yaml --handler handler.py"
SUFFIXES = {"default": ".mar", "zip-store": ".mar", "tgz": ".tar.gz", "no-archive": ""}
HANDLER = """\
def handle(batch, context):
    if batch:
        with open(context.system_properties["model_dir"] + "/deep/word.txt") as file:
            return [file.read()]
"""
PLAIN_FILES = (
    "weights.pt net.py needs.txt flow.yaml a/vocab.txt b/vocab.txt b/deep b/naïve.txt "
    "code/other.py code/other.so "
    "assets/.env assets/.git/HEAD assets/__pycache__/x.pyc assets/__MACOSX/x clash/weights.pt "
    "clash/net.py clash/handler.py clash/needs.txt clash/model.yaml"
)


def write_project(folder):
    files = {name: f"this is {name}" for name in PLAIN_FILES.split()}
    files.update(
        {"handler.py": HANDLER, "model.yaml": "batchSize: 1", "assets/deep/word.txt": "packed"}
    )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "assets/linked").symlink_to("../weights.pt")
    (folder / "out").mkdir()
    return folder


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project")


def pack(folder, line, **options):
    done = run_ours(folder, line, **options)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done


def members(path):
    if path.is_dir():
        return {str(p.relative_to(path)): p.read_bytes() for p in path.rglob("*") if p.is_file()}
    if path.suffix == ".gz":
        with tarfile.open(path) as tar:
            return {m.name: tar.extractfile(m).read() for m in tar}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def take_output(project):
    """The name and members of what is in out/, which is then empty again."""
    (path,) = (project / "out").iterdir()
    found = members(path)
    (name,) = (name for name in found if name.endswith("-INF/MANIFEST.json"))
    found[name] = json.loads(found[name])
    del found[name]["createdOn"]
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return path.name, found


EVERY_FILE = "--serialized-file weights.pt --model-file net.py -r needs.txt -c model.yaml"


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{MODEL} {EVERY_FILE} --extra-files 'assets,b/na*,' --archive-format {name}"
            for name in SUFFIXES
        ),
        "torch-model-archiver --model-n=m -fv2 --hand code/other:run --ru python3 --ser net.py",
        f"{MODEL} --handler code/other --extra-files 'none*,assets/*' --runtime LSP",
        f"{MODEL} --handler image_classifier --version '-a é' --serialized-file ''",
        f"{MODEL} {EVERY_FILE} --extra-files a/vocab.txt,b/vocab.txt,clash",
        f"{WORKFLOW} --extra a/vocab.txt,net.py",
    ],
)
def test_archive_holds_what_the_originals_does(project, line):
    line += " --export-path out"
    original = run_original(project, line)
    assert original.returncode == 0, original.stderr
    expected = take_output(project)
    assert original.stderr in pack(project, line).stderr
    assert take_output(project) == expected


@pytest.mark.parametrize(
    "line",
    [
        "torch-model-archiver",
        f"{MODEL} --model x",
        f"{MODEL} --runtime java",
        f"{MODEL} -c",
        f"{MODEL} --force=yes",
        f"{MODEL} --unknown x",
        f"{MODEL} --model-name taken",
        f"{MODEL} --model-name a/b",
        f"{MODEL} --export-path none",
        "torch-workflow-archiver -f",
        f"{WORKFLOW} --workflow-name taken",
        f"{WORKFLOW} --workflow-name _w",
    ],
)
def test_mistake_gets_the_originals_status_and_words(project, line):
    for name in ("taken.mar", "taken.war"):
        (project / name).write_text("old")
    original, ours = run_original(project, line), run_ours(project, line)
    assert (ours.returncode, ours.stdout) == (original.returncode, original.stdout)
    if ours.returncode == 2:
        assert ours.stderr.splitlines()[-1] == original.stderr.splitlines()[-1]
    else:
        assert ours.stderr == original.stderr.split("Traceback")[0] != ""
    assert [path.read_text() for path in project.glob("*.?ar")] == ["old", "old"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{MODEL} --extra-files none", "File does not exist: none"),
        (f"{MODEL} --handler handler.py:handle", "FILE:FUNCTION without the .py"),
        (f"{MODEL} --serialized-file assets", "assets is a directory"),
        (f"{MODEL} --extra-files assets,b", "deep would be both a file (b/deep) and the folder"),
        (f"{MODEL} --extra-files ../project/a --keep-paths", "cannot keep ../project/a"),
        (f"{MODEL} --extra-files a", "a/loop links to a folder that holds it"),
        (f"{MODEL} --extra-files code", "code/pipe is a pipe"),
        (f"{MODEL} --extra-files clash", "is not UTF-8; rename it"),
        ("torch-workflow-archiver --workflow-name w --spec-file flow.yaml", "a --handler"),
    ],
)
def test_input_that_cannot_be_packed_is_named(project, line, message):
    (project / "a/loop").symlink_to(".")
    os.mkfifo(project / "code/pipe")
    (project / "clash" / os.fsdecode(b"\xff")).touch()
    done = run_ours(project, f"{line} --export-path out")
    assert done.returncode == 1
    assert done.stderr.startswith("ERROR - ")
    assert message in done.stderr
    assert not os.listdir(project / "out")


@pytest.mark.parametrize("line", [MODEL, WORKFLOW])
def test_help_lists_every_flag_of_the_original(project, line):
    theirs = run_original(project, f"{line} -h").stdout.split("\n\n")[0]
    ours = run_ours(project, f"{line} -h")
    assert ours.returncode == 0
    flags = {word.strip("[]") for word in theirs.split() if word.lstrip("[").startswith("-")}
    assert flags - set(ours.stdout.replace(",", " ").split()) == {"-h"}


def test_files_of_one_name_are_reported_and_keep_paths_keeps_both(project):
    line = f"{MODEL} --export-path out --extra-files a/vocab.txt,./b,handler.py"
    (warning,) = pack(project, line).stderr.splitlines()
    assert warning.startswith("WARNING - a/vocab.txt is left out: ./b/vocab.txt has the same name")
    assert take_output(project)[1]["vocab.txt"] == b"this is b/vocab.txt"
    assert pack(project, f"{line} --keep-paths").stderr == ""
    assert {"a/vocab.txt", "b/vocab.txt", "handler.py"} < set(take_output(project)[1])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (MODEL, "m.mar"),
        (f"{MODEL} --archive-format zip-store", "m.mar"),
        (f"{MODEL} --archive-format tgz", "m.tar.gz"),
        (WORKFLOW, "w.war"),
    ],
)
def test_same_files_give_the_same_bytes(project, tmp_path, line, name):
    other = write_project(tmp_path / "elsewhere")
    os.utime(other / "handler.py", (1e9, 1e9))
    (other / "handler.py").chmod(0o600)
    pack(project, f"{line} --extra-files assets,b/naïve.txt")
    pack(other, f"{line} --extra-files b/naïve.txt,assets", env={"TZ": "JST-9", "LC_ALL": "C"})
    content = (project / name).read_bytes()
    assert content == (other / name).read_bytes()
    assert list(members(project / name)) == sorted(members(project / name))
    if name.endswith(".gz"):
        assert content[4:8] == bytes(4), "gzip's own time"


@pytest.mark.parametrize(
    ("epoch", "created", "date_time"),
    [
        (None, "01/01/1980 00:00:00", (1980, 1, 1, 0, 0, 0)),
        (0, "01/01/1980 00:00:00", (1980, 1, 1, 0, 0, 0)),
        (1700000000, "14/11/2023 22:13:20", (2023, 11, 14, 22, 13, 20)),
    ],
)
def test_times_come_from_source_date_epoch(project, epoch, created, date_time):
    pack(project, MODEL, env={"SOURCE_DATE_EPOCH": epoch})
    with zipfile.ZipFile(project / "m.mar") as archive:
        assert {entry.date_time for entry in archive.infolist()} == {date_time}
        assert json.loads(archive.read("MAR-INF/MANIFEST.json"))["createdOn"] == created


def test_malformed_source_date_epoch_is_refused(project):
    done = run_ours(project, MODEL, env={"SOURCE_DATE_EPOCH": "today"})
    assert done.returncode == 1
    assert "SOURCE_DATE_EPOCH is 'today'" in done.stderr


def test_zip_store_does_not_compress(project):
    (project / "weights.pt").write_bytes(bytes(1 << 20))
    sizes = []
    for name in ("default", "zip-store"):
        pack(project, f"{MODEL} -f --serialized-file weights.pt --archive-format {name}")
        sizes.append((project / "m.mar").stat().st_size)
    assert sizes[0] < 10_000 < 1 << 20 < sizes[1]


@pytest.mark.parametrize("name", ["default", "no-archive"])
def test_force_replaces_the_archive_and_does_not_pack_it(project, name):
    line = f"{MODEL} -f --archive-format {name} --export-path out --extra-files out"
    pack(project, f"{line},net.py")
    assert pack(project, line).stderr == f"WARNING - Overwriting out/m{SUFFIXES[name]} ...\n"
    assert set(take_output(project)[1]) == {"MAR-INF/MANIFEST.json", "handler.py"}


def test_force_deletes_no_folder_of_sources(project):
    line = f"{MODEL} -f --archive-format no-archive"
    pack(project, line)
    for flags, folder, message in [
        ("--model-name code", "code", "a folder that no archiver made"),
        ("--handler m/handler.py", "m", "would delete the input m/handler.py"),
    ]:
        before = members(project / folder)
        done = run_ours(project, f"{line} {flags}")
        assert done.returncode == 1
        assert message in done.stderr
        assert members(project / folder) == before


@pytest.mark.parametrize("name", SUFFIXES)
def test_failed_write_keeps_the_old_archive_and_leaves_nothing(project, name):
    line = f"{MODEL} -f --archive-format {name} --export-path out"
    pack(project, line)
    (project / "weights.pt").write_bytes(os.urandom(1 << 20))
    done = run_ours(
        project,
        f"{line} --serialized-file weights.pt",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16)),
    )
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "weights.pt" not in take_output(project)[1]
    assert not os.listdir(project / "tmp")


@contextlib.contextmanager
def packing(project, size, flags=""):
    """An archiver that has begun to write."""
    os.truncate(project / "weights.pt", size)
    name, *args = f"{MODEL} --serialized-file weights.pt --export-path out {flags}".split()
    with subprocess.Popen([BUILD / "bin" / name, *args], cwd=project) as process:
        try:
            wait_until(lambda: os.listdir(project / "out"), "the draft")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["default", "tgz"])
def test_interrupted_run_leaves_nothing(project, name):
    with packing(project, 1 << 36, f"--archive-format {name}") as process:
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM
    assert not os.listdir(project / "out")


def test_archive_that_appears_meanwhile_is_not_overwritten(project):
    with packing(project, 1 << 26) as process:
        with (project / "out/m.mar").open("x") as rival:
            rival.write("first")
        assert process.wait(30) == 1
    assert members(project / "out") == {"m.mar": b"first"}


@pytest.mark.parametrize("name", ["zip-store", pytest.param("default", marks=pytest.mark.full)])
def test_over_65535_entries_make_a_zip64(project, name):
    # 256 links to one folder of 256 files.
    for folder in ("few", "many"):
        (project / folder).mkdir()
    for i in range(256):
        (project / f"few/{i}").touch()
        (project / f"many/{i}").symlink_to("../few")
    pack(project, f"{MODEL} --extra-files many --archive-format {name}")
    assert b"PK\x06\x06" in (project / "m.mar").read_bytes()[-200:]
    with zipfile.ZipFile(project / "m.mar") as archive:
        assert len(archive.namelist()) == 65538
        assert archive.read("handler.py").decode() == HANDLER


def pack_every_format(run, project):
    for name in SUFFIXES:
        flags = f"--model-name {name} --archive-format {name} --extra-files assets,b/naïve.txt"
        done = run(project, f"{MODEL} {flags} -c model.yaml --export-path out")
        assert done.returncode == 0, done.stderr
    return [name + suffix for name, suffix in SUFFIXES.items()]


@pytest.mark.parametrize("run", [run_ours, run_original])
def test_torchd_serves_every_format(serve, project, run):
    server = serve(*(project / "out" / name for name in pack_every_format(run, project)))
    assert [server.predict(f"{name}/1.5", "x").text for name in SUFFIXES] == ["packed"] * 4


@contextlib.contextmanager
def original_server(project, archives):
    """Gives a function that asks a model of pip's TorchServe."""
    port = free_ports(torchserve.PORT_COUNT)
    args = torchserve.start_args(project, port, project / "out", {"default_workers_per_model": 1})
    command = torchserve.quiet_command(project, [*args, "--models", *archives], {"LANG": "C.UTF-8"})

    def listening():
        with contextlib.suppress(ConnectionError):
            return request(port, "GET", "/ping")

    with ProcessTree(command, project):
        wait_until(listening, "TorchServe", timeout=200)
        yield lambda name: request(port, "POST", f"/predictions/{name}/1.5", "x", timeout=100).text


@pytest.mark.full
@pytest.mark.timeout(300)
def test_torchserve_serves_every_format(project):
    with original_server(project, pack_every_format(run_ours, project)) as ask:
        assert [ask(name) for name in SUFFIXES] == ["packed"] * 4


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["zip-store", "default"])
def test_both_servers_serve_an_archive_over_4_gib(serve, project, name):
    """The large file sorts first, so that the others lie past 4 GiB in the stored archive."""
    with (project / "big").open("wb") as big:
        big.truncate((1 << 32) + 1)
    pack(project, f"{MODEL} --extra-files big,assets --archive-format {name} --export-path out")
    try:
        server = serve(project / "out/m.mar")
        assert server.predict("m", "x").text == "packed"
        server.stop()
        with original_server(project, ["m.mar"]) as ask:
            assert ask("m") == "packed"
    finally:
        shutil.rmtree(project)
