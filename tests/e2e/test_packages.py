"""The forms that a model comes in, as people really save them."""

import io
import json
import os
import subprocess
import tarfile

import pytest
from harness import TORCHD, run_torchd, write_mar, write_model
from harness.files import model_files, write_zip

HELLO = 'def handle(data, context): return data and ["hello"] * len(data)\n'


def write_tar(path, files, prefix):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(prefix + name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def test_every_form_of_model_serves_and_is_announced(serve, tmp_path):
    wrapped = {f"w/{name}": data for name, data in model_files("wrapped", HELLO).items()}
    (tmp_path / "my model.PY").write_text(HELLO)
    (tmp_path / "picked.py").write_text(HELLO.replace("handle", "second"))
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/handler.py").write_text(HELLO)
    (tmp_path / "plain/helper.py").write_text("")
    models = {
        "mar": write_mar(tmp_path / "mar.mar", HELLO, files={"données/é.txt": ""}),
        "renamed": f"renamed={tmp_path}/mar.mar",
        "tgz": write_tar(tmp_path / "a.tar.gz", model_files("tgz", HELLO), "top/"),
        "dot": write_tar(tmp_path / "b.tgz", model_files("dot", HELLO), "./"),
        "wrapped": write_zip(tmp_path / "c.MAR", {**wrapped, "__MACOSX/w/._x": b""}),
        "folder": write_model(tmp_path / "a=b", HELLO, name="folder"),
        "plain": "plain/",
        "picked": "picked.py:second",
        "my_model": "my model.PY",
    }
    server = serve(*models.values())
    for name in models:
        assert server.predict(name, "x").text == "hello"
        server.wait_log(
            f"is READY (python, 1 worker): http://127.0.0.1:{server.port}/predictions/{name}\n"
        )
    server.stop()
    assert not list((tmp_path / "tmp").iterdir())
    assert (tmp_path / "plain/handler.py").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_and_yaml_as_windows_saves_them(serve, tmp_path, encoding):
    model = {"modelName": " m ", "modelVersion": 2.0, "handler": "h.py", "configFile": "C.yaml"}
    manifest = json.dumps({"runtime": "PYTHON", "model": model}, indent=2).replace("\n", "\r\n")
    files = {
        "mar-inf\\manifest.json": manifest.encode(encoding),
        "c.YAML": "BatchSize: 7  \r\nmaxBatchDelay: 1\r\n".encode(encoding),
        "h.py": HELLO,
    }
    described = serve(write_zip(tmp_path / "x.mar", files)).describe("m")
    assert (described["modelVersion"], described["batchSize"]) == ("2.0", 7)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"../out.py": "", "handler.py": HELLO}, "'../out.py', which points outside"),
        ({"MAR-INF/MANIFEST.json": '{\n"model": }'}, "MANIFEST.json, line 2"),
        ({"MAR-INF/MANIFEST.json": "[]"}, "must hold an object"),
        ({"MAR-INF/MANIFEST.json": '{"runtime": "Ruby"}'}, "Runtime is not defined or invalid"),
        ({"a.txt": "", "b.txt": ""}, "has nothing to run"),
        (model_files("m", HELLO, config="a: [1\nb: 2"), "model-config.yaml: line 2"),
        (model_files("m", HELLO, config="a:\n\tb: 1"), "a tab; indent with spaces"),
        (model_files("m", HELLO, config="- 1"), "must be a map"),
        (model_files("m", HELLO, configFile="gone.yaml"), "gone.yaml, which is missing"),
    ],
)
def test_bad_archive_is_refused_with_its_cause(tmp_path, ports, files, message):
    done = run_torchd(tmp_path, "serve", write_zip(tmp_path / "m.mar", files), *ports)
    assert done.returncode == 1
    assert message in done.stdout.splitlines()[-1]
    assert not list((tmp_path / "tmp").iterdir())


def test_archive_with_a_flipped_bit_is_refused(tmp_path, ports):
    path = write_zip(tmp_path / "m.mar", {"handler.py": HELLO, "weights": "w" * 1000})
    path.write_bytes(path.read_bytes().replace(b"w" * 500, b"w" * 499 + b"x", 1))
    assert "is damaged" in run_torchd(tmp_path, "serve", path, *ports).stdout


def test_link_in_an_archive_is_left_out(serve, tmp_path):
    with tarfile.open(tmp_path / "m.tar.gz", "w:gz") as archive:
        archive.add(write_model(tmp_path / "m", HELLO), "m")
        link = tarfile.TarInfo("m/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("m/link/through"), io.BytesIO())
    server = serve("m.tar.gz")
    server.wait_log("'m/link' is left out")
    assert not (tmp_path / "through").exists()


def test_unpacked_size_has_a_limit(start, store):
    write_mar(store / "m.mar", HELLO, files={"zeros": bytes(2_000_000)})
    reply = start(config="max_unpacked_size=1000000").manage("POST", "/models?url=m.mar")
    assert reply.status == 400
    assert "max_unpacked_size" in reply.json()["message"]


def test_unreadable_manifest_is_not_taken_for_none(tmp_path, ports):
    (write_model(tmp_path / "m", HELLO) / "MAR-INF").chmod(0)
    # Without these capabilities, modes bind root too.
    as_mortal = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*as_mortal, TORCHD, "serve", "m", *map(str, ports)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    (tmp_path / "m/MAR-INF").chmod(0o700)
    assert done.returncode == 1
    assert "m/MAR-INF: Permission denied" in done.stderr
