"""Archives as file managers and shells make them, and what is saved in their place."""

import io
import json
import lzma
import struct
import tarfile
import unicodedata
import zipfile

import pytest
from harness import TORCHD, run_torchd, write_mar
from harness.commands import run_ours, run_program
from harness.files import model_files
from harness.saving import LFS_POINTER, WEB_PAGE

APPLE_DOUBLE = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        "
HANDLER = """
    import pathlib

    def handle(data, context):
        weights = pathlib.Path(context.manifest["model"]["serializedFile"]).read_text()
        files = sorted(str(path) for path in pathlib.Path().rglob("*") if path.is_file())
        return data and [{"weights": weights, "files": files}]
"""
FILES = model_files(
    "m", HANDLER, files={"données/été.txt": "x", "café.bin": "w"}, serializedFile="café.bin"
)


def decomposed(text):
    return unicodedata.normalize("NFD", text)


class RawName(zipfile.ZipInfo):
    """Written in `encoding` without the flag for UTF-8, as most file managers do."""

    encoding = "utf-8"

    def _encodeFilenameFlags(self):
        return self.filename.encode(self.encoding), self.flag_bits


class Pipe(io.BytesIO):
    """A zip that is written to it has its sizes in data descriptors."""

    def seek(self, *args):
        raise OSError


def zipped(files, encoding=None, dos=False, output=io.BytesIO):
    data = output()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            info = RawName(name) if encoding else zipfile.ZipInfo(name)
            if encoding:
                info.encoding = encoding
            info.create_system = 0 if dos else 3
            info.external_attr = 0x20 if dos else 0o100644 << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files, form):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", format=form) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def under(folder, files=FILES):
    return {f"{folder}/{name}": content for name, content in files.items()}


def as_on_macos(notes_folder):
    """In a folder, with the notes on each file beside it or under `notes_folder`."""
    files = {decomposed(name): content for name, content in under("model").items()}
    notes = {
        f"{notes_folder}{folder}/._{name}": APPLE_DOUBLE
        for folder, _, name in (path.rpartition("/") for path in files)
    }
    return {f"{notes_folder}._model": APPLE_DOUBLE, "model/.DS_Store": b"\0", **files, **notes}


def backslashed(files):
    return {name.replace("/", "\\"): content for name, content in files.items()}


def with_manifest_naming(weights):
    manifest = FILES["MAR-INF/MANIFEST.json"].replace(
        b"caf\\u00e9.bin", json.dumps(weights)[1:-1].encode()
    )
    return {**FILES, "MAR-INF/MANIFEST.json": manifest}


ARCHIVES = {
    "clean.mar": zipped(FILES),
    "finder.mar.zip": zipped(as_on_macos("__MACOSX/"), "utf-8", output=Pipe),
    "macos-pax.tar.gz": tarred(as_on_macos(""), tarfile.PAX_FORMAT),
    "macos-ustar.tgz": tarred(as_on_macos(""), tarfile.USTAR_FORMAT),
    "Explorer.MAR": zipped({**under("model"), "desktop.ini": b""}, "cp437", dos=True),
    "zipped-again.zip": zipped({**under("m/m"), "m/Thumbs.db": b""}, "cp437", dos=True),
    "compress-archive.mar": zipped({"m\\données\\": b"", **backslashed(under("m"))}, dos=True),
    "dotnet.mar": zipped({"données\\": b"", **backslashed(FILES)}, "cp437", dos=True),
    "both-slashes.mar": zipped(under("m", backslashed(FILES)), dos=True),
    "manifest-case.mar": zipped(with_manifest_naming("Café.BIN")),
    "manifest-accents.mar": zipped(with_manifest_naming(decomposed("café.bin"))),
    "manifest-path.mar": zipped(with_manifest_naming(".\\café.bin")),
}


def test_archives_give_the_handler_the_same_files(serve, tmp_path):
    for name, data in ARCHIVES.items():
        (tmp_path / name).write_bytes(data)
    server = serve(*(f"m{i}={name}" for i, name in enumerate(ARCHIVES)), "--workers", 1)
    found = {name: server.predict(f"m{i}").json() for i, name in enumerate(ARCHIVES)}
    assert found == {name: {"weights": "w", "files": sorted(FILES)} for name in ARCHIVES}


def test_workflow_zipped_by_hand_runs(serve, tmp_path):
    workflow = {"SpecFile": "specs\\Café.yaml", "handler": "F.py"}
    files = {
        "war-inf/manifest.json": json.dumps({"workflow": workflow}),
        decomposed("café.yaml"): "dag: {first: []}",
        "f.py": "def first(data, context): return data and ['ran']",
    }
    data = zipped({**under("flow", files), "__MACOSX/flow/._f.py": APPLE_DOUBLE}, "utf-8")
    (tmp_path / "flow.war").write_bytes(data)
    assert serve("flow.war").infer("POST", "/wfpredict/flow", "x").text == "ran"


def surveyed(folder, archives):
    for name, data in archives.items():
        (folder / name).write_bytes(data)
    done = run_program(TORCHD, folder, ["config", "--json", "serve", *archives])
    return dict(zip(archives, json.loads(done.stdout)["models"], strict=True)), done.stderr


def test_zip_that_kept_both_suffixes_is_named_without_them(tmp_path):
    found, _ = surveyed(tmp_path, {"echo.mar.zip": zipped({"handler.py": b""})})
    assert found["echo.mar.zip"]["name"] == "echo"


def test_zip_that_the_store_passes_over_is_named(tmp_path, store):
    (store / "m.mar.zip").write_bytes(zipped(FILES))
    done = run_torchd(tmp_path, "config", "--model-store", store, "--models", "all")
    assert "m.mar.zip in the model store is not loaded" in done.stdout


def patched(data, field, value):
    """Sets a 16-bit field of a lone entry in both its headers. Its flags are 0, its method 1."""
    data = bytearray(data)
    for start, at in ((b"PK\3\4", 6), (b"PK\1\2", 8)):
        struct.pack_into("<H", data, data.index(start) + at + 2 * field, value)
    return bytes(data)


def test_what_is_no_archive_is_named(tmp_path):
    lone = zipped({"handler.py": b"x" * 100})
    table = {
        "lfs.mar": (LFS_POINTER, "run 'git lfs pull'"),
        "page.mar": (WEB_PAGE, "is a web page"),
        "s3.mar": (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied', "storage service's error"),
        "alias.mar": (b"book\0\0\0\0mark\0\0\0\0", "is a shortcut"),
        "._notes.mar": (APPLE_DOUBLE, "macOS's notes"),
        "7z.mar": (b"7z\xbc\xaf\x27\x1c\0\4", "7-Zip's own format"),
        "xz.mar": (lzma.compress(lone), "is packed with xz"),
        "redirected.mar": (lone.decode("cp437").encode("utf-16"), "PowerShell's > has turned"),
        "deflate64.mar": (patched(lone, 1, 9), "Deflate64, as Windows Explorer"),
        "password.mar": (patched(lone, 0, 1), "has a password"),
        "outer.zip": (zipped({"m.mar": lone, "__MACOSX/._m.mar": b""}), "wraps the archive m.mar"),
        "flow.mar": (zipped({"war-inf/manifest.json": b"{}", "f.py": b""}), "is a workflow"),
        "climbs.mar": (zipped({"a/..\\..\\x.py": b""}, dos=True), "points outside"),
    }
    found, _ = surveyed(tmp_path, {name: data for name, (data, _) in table.items()})
    errors = {name: model.get("error", "") for name, model in found.items()}
    assert not {
        name: errors[name] for name, (_, cause) in table.items() if cause not in errors[name]
    }


@pytest.mark.parametrize(("data", "cause"), [(LFS_POINTER, "Git LFS"), (WEB_PAGE, "web page")])
def test_weights_that_never_arrived_are_named(tmp_path, data, cause):
    write_mar(tmp_path / "m.mar", "", files={"w.pth": data}, serializedFile="w.pth")
    (tmp_path / "m.onnx").write_bytes(data)
    (tmp_path / "h.py").write_text("")
    assert f"w.pth of m.mar is a {cause}" in run_torchd(tmp_path, "config", "serve", "m.mar").stdout
    assert f"is a {cause}" in run_torchd(tmp_path, "check", "m.onnx").stdout
    line = "torch-model-archiver --model-name n -v 1 --handler h.py --serialized-file m.onnx"
    assert f"WARNING - m.onnx is a {cause}" in run_ours(tmp_path, line).stderr


def test_archiver_takes_a_folder_from_macos_and_a_list_with_spaces(serve, tmp_path):
    extras = {
        "extra/a.txt": b"",
        "extra/.DS_Store": b"",
        "extra/._a.txt": APPLE_DOUBLE,
        "b.txt": b"",
    }
    weights = decomposed("café.bin")
    (tmp_path / "extra").mkdir()
    for name, data in {**extras, weights: b"w", "h.py": FILES["handler.py"]}.items():
        (tmp_path / name).write_bytes(data)
    line = f"torch-model-archiver --model-name m -v 1 --handler h.py --serialized-file {weights}"
    assert run_ours(tmp_path, f"{line} --extra-files 'extra, b.txt'").stderr == ""
    with zipfile.ZipFile(tmp_path / "m.mar") as archive:
        assert len(archive.namelist()) == 5
    files = ["MAR-INF/MANIFEST.json", "a.txt", "b.txt", "café.bin", "h.py"]
    assert serve("m.mar").predict("m").json() == {"weights": "w", "files": files}


@pytest.mark.parametrize(
    ("path", "cause"), [("c.yaml\r", "save the script with LF"), (".\\c.yaml", "a path with /")]
)
def test_archiver_names_what_windows_did_to_a_path(tmp_path, path, cause):
    (tmp_path / "c.yaml").write_text("")
    line = f"torch-model-archiver --model-name m -v 1 --handler base_handler -c '{path}'"
    assert cause in run_ours(tmp_path, line).stderr
