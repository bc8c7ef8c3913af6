"""Archives that try to leave their folder, or to exhaust the server."""

import gzip
import io
import json
import os
import re
import stat
import struct
import subprocess
import tarfile
import zipfile

import pytest
from harness import ROOT, wait_until, write_mar, write_model
from harness.files import build_library, model_files
from harness.server import peak_bytes
from harness.workflows import write_war
from native import models, pytorch, wire

LISTER = """
import os, stat
def handle(data, context):
    if data is None:
        return None
    paths = [os.path.join(top, n) for top, dirs, files in os.walk(".") for n in dirs + files]
    found = {os.path.relpath(p): os.lstat(p) for p in paths if "pycache" not in p}
    return [{name: [stat.filemode(info.st_mode), info.st_size] for name, info in found.items()}]
"""
OUTSIDE = "points outside"
MIB = 1 << 20
# With room for ASan. The largest inputs below would cost more if they were read whole.
MEMORY_CAP = 200 * MIB


def entry(name, data=b"", kind=tarfile.REGTYPE, **fields):
    """Its bytes in a tar."""
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.PAX_FORMAT) + data + bytes(-len(data) % 512)


def tar(*entries):
    model = (entry(name, data) for name, data in model_files("m", LISTER).items())
    return b"".join([*model, *entries, bytes(1024)])


def zipped(*entries, method=zipfile.ZIP_STORED):
    """Each is a name, its data and its mode."""
    model = [(name, data, 0o644) for name, data in model_files("m", LISTER).items()]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data, mode in [*model, *entries]:
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            archive.writestr(info, data, method)
    return content.getvalue()


class Target:
    def __init__(self, server, store):
        self.server, self.store = server, store
        self.victim = server.folder / "victim"
        self.victim.write_text("intact")

    def refuses(self, content, words):
        """As a model and as a workflow, each with TorchServe's status."""
        before = peak_bytes(self.server.process)
        for name, route, status in [("m.mar", "models", 400), ("m.war", "workflows", 500)]:
            (self.store / name).write_bytes(content)
            reply = self.server.manage("POST", f"/{route}?url={name}")
            assert (reply.status, words in reply.text) == (status, True), reply.text
            (self.store / name).unlink()
        assert peak_bytes(self.server.process) - before < MEMORY_CAP
        assert self.victim.read_text() == "intact"

    def unpacks(self, content):
        """To these files, each with its mode and size."""
        (self.store / "m.mar").write_bytes(content)
        reply = self.server.manage("POST", "/models?url=m.mar")
        assert reply.status == 200, reply.text
        files = self.server.predict("m", "x").json()
        assert self.server.manage("DELETE", "/models/m").status == 200
        assert self.victim.read_text() == "intact"
        return files


@pytest.fixture
def target(start, store, tmp_path):
    server = start(config=f"max_unpacked_size={64 * MIB}\nmax_unpacked_files=100")
    yield Target(server, store)
    server.stop()
    assert not os.listdir(tmp_path / "tmp")


def test_no_name_leads_out(target):
    for name in ("../../victim", "a/../../../victim", "./..", str(target.victim)):
        for spelt in (name, name.replace("/", "\\"), name.replace("/", "\\", 1)):
            target.refuses(zipped((spelt, b"x", 0o644)), OUTSIDE)
            target.refuses(gzip.compress(tar(entry(spelt, b"x"))), OUTSIDE)
        target.refuses(tar(entry(name, kind=tarfile.DIRTYPE)), OUTSIDE)
        target.refuses(tar(entry("a", pax_headers={"path": name})), OUTSIDE)
        twin = entry("a", kind=tarfile.LNKTYPE, linkname=name)
        target.refuses(tar(twin, entry("a", b"x")), OUTSIDE)


def test_nothing_is_written_through_a_link(target):
    links = {"file": str(target.victim), "folder": str(target.victim.parent)}
    through = ["file", "folder/victim"]
    in_tar = [entry(name, kind=tarfile.SYMTYPE, linkname=to) for name, to in links.items()]
    in_zip = [(name, to, stat.S_IFLNK | 0o777) for name, to in links.items()]
    with pytest.warns(UserWarning, match="Duplicate name"):
        as_zip = zipped(*in_zip, *((name, b"x", 0o644) for name in through))
    for content in (tar(*in_tar, *(entry(name, b"x") for name in through)), as_zip):
        files = target.unpacks(content)
        assert files["file"] == files["folder/victim"] == ["-rw-r--r--", 1]
    twin = entry("twin", kind=tarfile.LNKTYPE, linkname="file")
    target.refuses(tar(*in_tar, twin), "which is no file that comes before it")


def test_only_plain_files_and_folders_with_plain_modes_are_made(target):
    kinds = (tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE) * 20
    devices = [entry(f"device{i}", kind=kind) for i, kind in enumerate(kinds)]
    folder = entry("d", kind=tarfile.DIRTYPE, mode=0o3000)
    files = target.unpacks(tar(*devices, entry("suid", mode=0o6777), folder))
    assert not [name for name in files if "device" in name]
    assert (files["suid"][0], files["d"][0]) == ("-rwxr-xr-x", "drwxr-xr-x")
    assert target.unpacks(zipped(("suid", b"", 0o104777)))["suid"][0] == "-rwxr-xr-x"
    assert target.server.log.count("is left out") == 10


def test_later_of_two_entries_stays_and_a_clash_is_named(target):
    twin = entry("twin", kind=tarfile.LNKTYPE, linkname="a")
    files = target.unpacks(tar(entry("a", b"first"), twin, entry("a", b"2")))
    assert (files["a"][1], files["twin"][1]) == (1, 5)
    for names in (["a", "a/b"], ["a/b", "a"], ["a", "a/b/c"]):
        target.refuses(tar(*map(entry, names)), "both a file and a folder")


@pytest.mark.parametrize("start_of_path", ["/", "../" * 20], ids=["absolute", "climbing"])
def test_files_outside_are_read_and_left_alone(target, store, tmp_path, start_of_path):
    source = """
        def handle(data, context):
            return data and [open(context.manifest["model"]["serializedFile"]).read()]
    """
    onnx = models.write_onnx(tmp_path / "m.onnx", models.identity("float"))
    plugin = build_library(tmp_path / "m.so", ROOT / "tests/native/probe.c")
    (tmp_path / "c.yaml").write_text("batchSize: 7")
    config = f"{start_of_path}{str(tmp_path)[1:]}/c.yaml"
    for handler, file in [(source, target.victim), (None, onnx), (None, plugin)]:
        before = file.read_bytes()
        path = start_of_path + str(file)[1:]
        write_mar(store / "m.mar", handler, serializedFile=path, configFile=config)
        reply = target.server.manage("POST", "/models?url=m.mar&initial_workers=1")
        assert reply.status == 200, reply.text
        assert target.server.describe("m")["batchSize"] == 7
        if handler:
            assert target.server.predict("m", "x").text == "intact"
        assert target.server.manage("DELETE", "/models/m").status == 200
        wait_until(lambda: not any(tmp_path.glob("tmp/torchd-model-*")), "the unpacked files to go")
        assert file.read_bytes() == before


def test_names_and_workflows_lead_to_no_path_outside(target, store, tmp_path):
    def refusal(route, url):
        reply = target.server.manage("POST", f"/{route}?url={url}")
        assert reply.status >= 400, reply.text
        return reply.text

    outside = tmp_path / "outside.py"
    outside.write_text(f"open({str(target.victim)!r}, 'w')")
    for path in ("../../outside.py", str(outside)):
        for field in ("modelName", "modelVersion"):
            write_mar(store / "m.mar", LISTER, **{field: path})
            assert "no '/'" in refusal("models", "m.mar")
        for field in ("specFile", "handler"):
            workflow = {"workflowName": "w", "specFile": "spec.yaml", field: path}
            manifest = {"WAR-INF/MANIFEST.json": json.dumps({"workflow": workflow})}
            write_war(store / "w.war", "models: {}\ndag: {f: []}", files=manifest)
            assert "which is missing" in refusal("workflows", "w.war")
        write_war(store / "w.war", f"models: {{m: {{url: '{path}'}}}}\ndag: {{m: []}}")
        reply = target.server.manage("POST", "/workflows?url=w.war")
        assert re.search("Relative path is not allowed|Model not found", reply.text)
    assert target.victim.read_text() == "intact"


def test_size_past_the_limit_is_refused_however_it_is_stated(target):
    limit = "max_unpacked_size"
    # These have no data at all, so any other refusal would be for that.
    for kind in (tarfile.REGTYPE, b"Z"):
        target.refuses(gzip.compress(tar(entry("huge", kind=kind, size=1 << 40))), limit)
    hole = {"GNU.sparse.size": str(1 << 40), "GNU.sparse.map": "0,0", "GNU.sparse.numblocks": "1"}
    target.refuses(tar(entry("hole", pax_headers=hole)), limit)
    honest = zipped(("zeros", bytes(65 * MIB), 0o644), method=zipfile.ZIP_DEFLATED)
    target.refuses(honest, limit)
    target.refuses(honest.replace(struct.pack("<I", 65 * MIB), struct.pack("<I", 1)), limit)
    target.refuses(gzip.compress(gzip.compress(tar())), "is damaged")


def test_entries_past_the_limit_are_refused(target):
    limit = "max_unpacked_files, 100"
    model_entries = 3  # two files, and the manifest's folder
    assert len(target.unpacks(tar(*(entry(f"f{i}") for i in range(100 - model_entries))))) == 100
    target.refuses(tar(*(entry(f"f{i}") for i in range(101 - model_entries))), limit)
    target.refuses(tar(entry("d/" * 100 + "f")), limit)
    target.refuses(tar(entry(("d" * 250 + "/") * 20 + "f")), "over the limit of 1024 bytes")
    # Two million records, and an end that says that there is one.
    directory = struct.pack("<4s24xH16x1s", b"PK\1\2", 1, b"f") * 2_000_000
    end = struct.pack("<4s4xHHIIH", b"PK\5\6", 1, 1, len(directory), 31, 0)
    target.refuses(struct.pack("<4s22xHH1s", b"PK\3\4", 1, 0, b"f") + directory + end, limit)


def test_header_past_the_limit_is_refused(target):
    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "1"}
    start = entry("map", size=80 * MIB, pax_headers=sparse) + b"%d\n" % (20 * MIB)
    target.refuses(gzip.compress(start) + gzip.compress(b"0\n0\n" * MIB) * 20, "limit of 4 MiB")


def test_tar_that_is_damaged_or_cut_is_refused(target):
    for content in (b"", b"P", b"\x1f\x8b", bytes(range(256)) * 4):
        target.refuses(content, "store/m.")
    plain = tar(entry("weights", b"w" * 1024))
    packed = gzip.compress(plain, compresslevel=0)
    target.refuses(packed.replace(b"w" * 100, b"w" * 99 + b"x", 1), "checksum is wrong")
    target.refuses(packed[:-4], "ends early")
    target.refuses(plain[: -1024 - 1536], "lacks a tar's end mark")


def test_sparse_file_keeps_the_hole_at_its_end(target, tmp_path):
    folder = write_model(tmp_path / "sparse", LISTER, name="m", files={"a": "", "b": "b" * MIB})
    for name in "ab":
        os.truncate(folder / name, 3 * MIB)
    files = target.unpacks(subprocess.check_output(["tar", "--sparse", "-cz", "-C", folder, "."]))
    assert files["a"][1] == files["b"][1] == 3 * MIB


def test_member_of_a_compiled_package_stays_in_its_folder(tmp_path):
    stem = "m/data/aotinductor/model"
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as package:
        package.writestr(f"{stem}/x.so", (wire.LIB / "runtimes/onnx.so").read_bytes())
        package.writestr(f"{stem}/{'../' * 20}{tmp_path}/out.cubin", "kernel")
        package.writestr(f"{stem}/x_weights.blob", "weights")
    whole = (tmp_path / "m.pt2").read_bytes()
    last = whole.rindex(b"PK\3\4")
    (tmp_path / "cut.pt2").write_bytes(whole[:last] + b"XX" + whole[last + 2 :])
    with wire.workers(tmp_path) as worker:
        for name, words, unsupported in [("m", "did not make it", True), ("cut", "damaged", False)]:
            started = pytorch.start(worker, "aoti", tmp_path / f"{name}.pt2")
            pytorch.assert_not_loaded(started, words, unsupported=unsupported)
    assert not (tmp_path / "out.cubin").exists()
