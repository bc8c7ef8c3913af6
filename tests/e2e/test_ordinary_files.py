"""Each text file that torchd reads, as Windows, macOS and editors save it."""

import json
import re
import ssl
import urllib.request

import pytest
from harness import TORCHD, free_ports, python_of, run_torchd, write_mar, write_model
from harness.commands import run_program
from harness.keys import make_identity, openssl
from harness.origin import NO_AWS, NO_PROXY, Origin, s3_authorization
from harness.saving import HARMLESS, JSON_SLIPS, RUINOUS
from harness.workflows import write_war
from native import models, wire

from ts.utils.util import load_label_mapping

MANIFEST = "MAR-INF/MANIFEST.json"
ECHO = "def handle(data, context): return data and [row['body'] for row in data]\n"


def survey(folder, *args, env=None):
    """What `torchd config` prints, or None, and its log."""
    done = run_program(TORCHD, folder, ["config", "--json", *args], env)
    return json.loads(done.stdout or "null"), done.stderr


def settings_of(folder, data, env=None):
    (folder / "c.properties").write_bytes(data.encode() if isinstance(data, str) else data)
    found, log = survey(folder, "--ts-config", "c.properties", env=env)
    return found and {key: each["value"] for key, each in found["settings"].items()}, log


def open_models(folder, file, contents):
    """Opens a model for each content of `file`. Gives what was found of each, and the log."""
    for name, data in contents.items():
        write_model(folder / name, ECHO, config="", files={"other.py": ""})
        (folder / name / file).write_bytes(data.encode() if isinstance(data, str) else data)
    found, log = survey(folder, "serve", *(f"{name}={name}" for name in contents))
    return dict(zip(contents, found["models"], strict=True)), log


def causes_missing(results, table):
    return {name: results[name] for name, (_, cause) in table.items() if cause not in results[name]}


PROPERTIES = """job_queue_size=77
# Größe
cors_allowed_headers=café, \\
    €
enable_metrics_api=false
"""
PROPERTY_SAVINGS = {
    **HARMLESS,
    "no-break": lambda text: text.replace("=", "\xa0=\xa0").replace("\n", "\xa0\n").encode(),
    "no-break-indent": lambda text: text.replace("\n", "\n\xa0\u200b").encode(),
    "joined-files": lambda text: text.replace("\nenable", "\n\ufeffenable").encode("utf-8-sig"),
    "tabs": lambda text: text.replace("=", "\t=\t").replace("    ", "\t").encode(),
    "capitals": lambda text: text.replace("job_q", "Job_Q").replace("false", "FALSE").encode(),
    "escapes": lambda text: text.replace("é", "\\u00e9").replace("€", "\\u20AC").encode("latin-1"),
}


@pytest.mark.parametrize("saving", PROPERTY_SAVINGS)
def test_properties_read_alike(tmp_path, saving):
    found, log = settings_of(tmp_path, PROPERTY_SAVINGS[saving](PROPERTIES))
    keys = ("job_queue_size", "cors_allowed_headers", "enable_metrics_api")
    assert [found[key] for key in keys] == [77, "café, €", False]
    guessed = saving in ("notepad-ansi", "escapes")
    assert "read as Windows-1252, since line 2" in log if guessed else "c.properties" not in log


def test_ruined_properties_stop_the_start(tmp_path):
    results = {n: settings_of(tmp_path, save(PROPERTIES)) for n, (save, _) in RUINOUS.items()}
    assert not any(found for found, _ in results.values())
    assert not causes_missing({name: log for name, (_, log) in results.items()}, RUINOUS)


@pytest.mark.parametrize(
    ("lines", "value", "warning"),
    [
        ("{0}=a\n{0}=b", "b", "cors_allowed_headers is set twice"),
        ('{0}="a"', '"a"', "the quotes count as part of the value"),
        ("{0}=\u201ca\u201d", "\u201ca\u201d", "the quotes count as part of the value"),
        ("{0}=a # ours", "a # ours", "give a comment a line of its own"),
        ("{0}=.\\store", ".store", "cors_allowed_headers loses a backslash"),
    ],
)
def test_property_keeps_javas_meaning_with_a_warning(tmp_path, lines, value, warning):
    found, log = settings_of(tmp_path, lines.format("cors_allowed_headers"))
    assert (found["cors_allowed_headers"], warning in log) == (value, True), log


def test_curly_quotes_in_the_models_setting_are_named(tmp_path):
    found, log = settings_of(tmp_path, "models={\u201cm\u201d: {\u201c1.0\u201d: {}}}")
    assert (found, "a curly quote" in log) == (None, True), log


def test_suffix_that_notepad_added_is_named(tmp_path):
    (tmp_path / "config.properties.txt").write_text(PROPERTIES)
    for flags in ([], ["--ts-config", "config.properties"]):
        assert "has added .txt" in survey(tmp_path, *flags)[1]
    write_model(tmp_path / "m", ECHO, configFile="c.yaml", files={"c.yaml.txt": ""})
    assert "has added .txt" in survey(tmp_path, "serve", "m")[0]["models"][0]["error"]


def test_key_in_a_variable_loses_its_line_end_and_is_never_shown(serve, tmp_path):
    key, quoted = "i" * 43, '"' + "m" * 43 + '"'
    env = {"TORCHD_INFERENCE_KEY": f"{key}\r\n", "TORCHD_MANAGEMENT_KEY": quoted}
    server = serve(write_model(tmp_path / "m", ECHO), env=env, ready=False)
    assert server.predict("m", "x", headers={"Authorization": f"Bearer {key}"}).text == "x"
    assert "TORCHD_MANAGEMENT_KEY: the quotes count" in server.log
    assert "mmmm" not in server.log


def test_cloud_keys_lose_their_line_ends(start, tmp_path):
    def guarded(request):
        given = request.headers["Authorization"]
        names = re.search("SignedHeaders=(.*?),", given)[1].split(";")
        signed = {name: request.headers[name] for name in names}
        if given == s3_authorization("GET", request.path, signed, "ID", "secret", "eu-west-3"):
            request.send_file(write_mar(tmp_path / "m.mar", ECHO).read_bytes())
        else:
            request.reply(403, b"")

    with Origin() as origin:
        origin.paths["/bucket/m.mar"] = guarded
        keys = {
            "AWS_ACCESS_KEY_ID": "ID",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_SESSION_TOKEN": "token",
            "AWS_REGION": "eu-west-3",
            "AWS_ENDPOINT_URL": origin.url,
        }
        env = {**dict.fromkeys(NO_AWS), **NO_PROXY, **{k: f"{v}\r\n" for k, v in keys.items()}}
        assert start("--models", "s3://bucket/m.mar", env=env).predict("m", "x").text == "x"


def test_requirements_that_pip_cannot_read_are_named(start, store, tmp_path):
    env = {"PIP_NO_INDEX": "1", "TORCHD_REQUIREMENTS_CACHE": tmp_path / "cache"}
    server = start(config="install_py_dep_per_model=true", env=env)
    for save in (HARMLESS["notepad-ansi"], RUINOUS["appended"][0], RUINOUS["textedit"][0]):
        files = {"r.txt": save("# Größe\n./dep.whl\n")}
        write_mar(store / "m.mar", ECHO, files=files, requirementsFile="r.txt")
        assert "r.txt is not plain text" in server.manage("POST", "/models?url=m.mar").text


YAML = """batchSize: 7
# Größe
maxBatchDelay: 1
handler:
  name: "café €"
  text: |
    line
  ratio: 0.5
"""
YAML_SAVINGS = {
    **HARMLESS,
    "trailing-blanks": lambda text: text.replace("\n", " \t\n", 5).encode(),
    "markers": lambda text: f"---\n{text}...\n---\n".encode(),
    "indented": lambda text: "".join("  " + line for line in text.splitlines(True)).encode(),
}


def test_model_yaml_reads_alike_in_the_server_and_in_python(serve, tmp_path):
    # One worker reads every file with PyYAML, which takes no tab; the server reads one for each.
    names = {name: f"{name}.yaml" for name in HARMLESS if name != "trailing-blanks"}
    source = f"""
        def handle(data, context):
            if data and data[0]["body"]:
                from ts.utils.util import get_yaml_config
                return [{{name: get_yaml_config(file) for name, file in {names}.items()}}]
            return data and [context.model_yaml_config]
    """
    files = {file: HARMLESS[name](YAML) for name, file in names.items()}
    folders = [
        write_model(tmp_path / name, source, config=save(YAML), files=files)
        for name, save in YAML_SAVINGS.items()
    ]
    server = serve(*folders, "--workers", 1, "--python", python_of("ts-clients"))
    handler = {"name": "café €", "text": "line\n", "ratio": 0.5}
    meant = {"batchSize": 7, "maxBatchDelay": 1, "handler": handler}
    for name in YAML_SAVINGS:
        assert (server.predict(name).json(), server.describe(name)["batchSize"]) == (meant, 7), name
    assert server.predict("clean", "all").json() == dict.fromkeys(names, meant)
    assert "In model-config.yaml" not in server.log


def test_ruined_model_yaml_is_refused(tmp_path):
    table = {
        **RUINOUS,
        "tab": (lambda text: text.replace("  name", "\tname"), "line 5, column 1: a tab"),
        "no-break": (lambda text: text.replace(": ", ":\xa0", 1), "line 1 has a no-break"),
        "lone-no-break": (lambda text: "batchSize:\xa07", "line 1 has a no-break"),
        "first-indented": (lambda text: " " + text, "is an earlier line indented too far?"),
        "path": (lambda text: text.replace("café", "C:\\models"), "use single quotes"),
        "user-path": (lambda text: text.replace("café", "C:\\Users"), "use single quotes"),
        "control": (lambda text: text + "\x1a", "line 9, column 1: control characters"),
    }
    found, _ = open_models(tmp_path, "model-config.yaml", {n: r[0](YAML) for n, r in table.items()})
    assert not causes_missing({name: each.get("error", "") for name, each in found.items()}, table)


def test_yaml_that_is_valid_but_not_meant_gets_a_warning(tmp_path):
    table = {
        "indent": ("handler:\n\xa0\xa0name: a", "line 2 has a no-break or invisible space"),
        "colon": ("handler:\n  name:\xa0a", "line 2 has a no-break or invisible space"),
        "dash": ("labels:\n  -\xa0a", "line 2 has a no-break or invisible space"),
        "curly": ("name: \u201ca\u201d", "line 1 has a curly quote"),
        "twice": ("batchSize: 2\nbatchSize: 7", "line 2 repeats the key batchSize"),
        "second": ("a: 1\n---\nbatchSize: 7", "all from line 3 on is ignored"),
    }
    meant = "a: &a {x: 1}\nb: {<<: *a, x: 2}\nc: 10\xa0km\nd: '\u201ca\u201d'\ne: it\u2019s"
    contents = {"meant": meant, **{name: text for name, (text, _) in table.items()}}
    found, log = open_models(tmp_path, "model-config.yaml", contents)
    for name, (_, warning) in table.items():
        assert f"In model-config.yaml of {name}, {warning}" in log
    assert "of meant" not in log
    assert found["twice"]["settings"]["batchSize"]["value"] == 7


MANIFEST_TEXT = """{
  "runtime": "python",
  "model": {"modelVersion": "1.10", "handler": "handler.py", "requirementsFile": "café €.txt"}
}
"""


def test_manifests_read_alike(tmp_path):
    contents = {name: save(MANIFEST_TEXT) for name, save in HARMLESS.items()}
    contents |= {
        "unquoted": MANIFEST_TEXT.replace('"1.10"', "1.10"),
        "capitals": MANIFEST_TEXT.replace('"model', '"Model').replace("sFile", "sfile"),
        "file-case": MANIFEST_TEXT.replace("handler.py", "Handler.PY"),
        "spaces": MANIFEST_TEXT.replace("handler.py", " handler.py\xa0"),
        "twice": MANIFEST_TEXT.replace('{"modelV', '{"handler": "other.py", "modelV'),
    }
    found, log = open_models(tmp_path, MANIFEST, contents)
    for name, model in found.items():
        fields = [model.get(key) for key in ("version", "handler", "requirements")]
        assert fields == ["1.10", "handler.py", "café €.txt"], (name, model)
    assert f"twice/{MANIFEST}, line 3 repeats a key" in log


def test_ruined_manifests_are_refused(tmp_path):
    table = {**RUINOUS, **JSON_SLIPS, "empty": (lambda text: "", "it is empty")}
    found, _ = open_models(tmp_path, MANIFEST, {n: r[0](MANIFEST_TEXT) for n, r in table.items()})
    assert not causes_missing({name: each.get("error", "") for name, each in found.items()}, table)


@pytest.mark.parametrize("place", ["MANIFEST.json", "MAR-INF/manifest.json.txt"])
def test_manifest_in_the_wrong_place_gets_a_warning(tmp_path, place):
    (write_model(tmp_path / "m", ECHO) / MANIFEST).rename(tmp_path / "m" / place)
    if "/" not in place:
        (tmp_path / "m/MAR-INF").rmdir()
    assert f"m/{place} is not read: a manifest must be" in survey(tmp_path, "serve", "m")[1]


LABELS = '{\n"0": "café",\n"1": "€"\n}\n'


@pytest.fixture
def classifier(tmp_path):
    """Starts a native worker whose labels are in a file with that content."""
    model = models.write_onnx(tmp_path / "model.onnx", models.identity("float", "N, C"))
    with wire.workers(tmp_path) as start:

        def run(data, file="index_to_name.json"):
            (tmp_path / file).write_bytes(data.encode() if isinstance(data, str) else data)
            return start(model, model_config={"postprocess": {"argmax": True, "labels": file}})

        yield run


@pytest.mark.parametrize("saving", HARMLESS)
def test_labels_read_alike_natively_and_in_python(classifier, tmp_path, saving):
    save = HARMLESS[saving]
    assert classifier(save("café\n€\n"), "classes.txt").answers([1, 0], [0, 1]) == ["café", "€"]
    assert classifier(save(LABELS)).answers([1, 0], [0, 1]) == ["café", "€"]
    for text in (LABELS, '["café",\n"€"]\n'):
        (tmp_path / "labels.json").write_bytes(save(text))
        assert load_label_mapping(tmp_path / "labels.json") == {"0": "café", "1": "€"}


def test_ruined_labels_are_refused_natively_and_in_python(classifier, tmp_path):
    table = {**RUINOUS, **JSON_SLIPS, "empty": (lambda text: "", "it is empty")}
    native, python = {}, {}
    for name, (save, _) in table.items():
        native[name] = classifier(save(LABELS)).loaded["message"]
        with pytest.raises(ValueError, match="index_to_name") as raised:
            load_label_mapping(tmp_path / "index_to_name.json")
        python[name] = str(raised.value)
    assert (causes_missing(native, table), causes_missing(python, table)) == ({}, {})
    assert "line 2 is empty" in classifier("cat\n\ndog\n", "classes.txt").loaded["message"]


def test_repeated_class_gets_a_warning_in_python(tmp_path, caplog):
    (tmp_path / "labels.json").write_text('{"0": "cat", "0": "dog"}')
    assert load_label_mapping(tmp_path / "labels.json") == {"0": "dog"}
    assert "repeats a key, '0'" in caplog.text


SPEC = """models:
  # Größe, €
  batch-size: 3
  café:
    url: echo.mar
dag:
  café: []
"""


def test_workflow_specs_read_alike_or_are_refused(start, store):
    write_mar(store / "echo.mar", ECHO)
    server = start("--workflow-store", store)

    def register(name, data):
        write_war(store / f"{name}.war", data.encode() if isinstance(data, str) else data)
        return server.manage("POST", f"/workflows?url={name}.war")

    for name, save in HARMLESS.items():
        assert register(name, save(SPEC)).status == 200, name
        assert server.describe(f"{name}__caf%C3%A9")["batchSize"] == 3
    table = {
        **RUINOUS,
        "no-break": (lambda text: text.replace("  ", "\xa0 "), "line 2 has a no-break"),
        "no-break-dag": (lambda text: text.replace("dag:", "dag\xa0:"), "line 6 has a no-break"),
    }
    replies = {name: register(name, save(SPEC)) for name, (save, _) in table.items()}
    assert not causes_missing({name: r.json()["message"] for name, r in replies.items()}, table)
    assert register("twice", SPEC + "  café: []\n").status == 200
    server.wait_log("In the spec of twice.war, line 8 repeats the key café")


METRICS = """ts_metrics:
  # Größe, €
  counter:
    - {name: Requests2XX, unit: Count, dimensions: [Tier, Box]}
"""


@pytest.mark.parametrize("saving", HARMLESS)
def test_metrics_files_read_alike(start, tmp_path, saving):
    (tmp_path / "metrics.yaml").write_bytes(HARMLESS[saving](METRICS))
    server = start(config="metrics_config=metrics.yaml\nmetrics_mode=prometheus")
    server.infer("GET", "/ping")
    assert 'Requests2XX{Tier="Host",Box=' in server.metrics()


def test_metrics_file_with_a_type_twice_gets_a_warning(start, tmp_path):
    (tmp_path / "metrics.yaml").write_text(METRICS + "  counter: []\n")
    assert "line 5 repeats the key counter" in start(config="metrics_config=metrics.yaml").log


def test_ruined_metrics_files_stop_the_start(tmp_path, ports):
    (tmp_path / "c.properties").write_text("metrics_config=metrics.yaml")
    write_model(tmp_path / "m", ECHO)
    results = {}
    for name, (save, _) in RUINOUS.items():
        (tmp_path / "metrics.yaml").write_bytes(save(METRICS))
        results[name] = run_torchd(
            tmp_path, "serve", "m", "--ts-config", "c.properties", *ports
        ).stdout
    assert not causes_missing(results, RUINOUS)


PEM = "private_key_file=saved.key\ncertificate_file=saved.crt\n"


@pytest.mark.parametrize("saving", HARMLESS)
def test_pem_files_read_alike(start, tmp_path, saving):
    make_identity(tmp_path)
    for suffix in ("key", "crt"):
        text = "Bag Attributes\n  friendlyName: café\n" + (tmp_path / f"a.{suffix}").read_text()
        (tmp_path / f"saved.{suffix}").write_bytes(HARMLESS[saving](text))
    address = f"https://127.0.0.1:{free_ports()}"
    start(config=f"{PEM}inference_address={address}")
    trusting = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=tmp_path / "a.crt")
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
    with opener.open(f"{address}/ping", timeout=30) as reply:
        assert reply.status == 200


def test_certificate_as_windows_exports_it_is_named(tmp_path):
    make_identity(tmp_path, "saved")
    openssl(tmp_path, "x509 -in saved.crt -outform DER -out saved.cer")
    lines = PEM.replace(".crt", ".cer") + f"inference_address=https://127.0.0.1:{free_ports()}"
    (tmp_path / "c.properties").write_text(lines)
    done = run_torchd(
        tmp_path, "serve", write_model(tmp_path / "m", ECHO), "--ts-config", "c.properties"
    )
    assert "saved.cer is a key or certificate in binary (DER) form" in done.stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ECHO.encode("utf-16"), "handler.py is UTF-16, which Python cannot run"),
        *((RUINOUS[n][0](ECHO), RUINOUS[n][1]) for n in ("textedit", "web-page", "appended")),
    ],
    ids=["powershell", "textedit", "web-page", "appended"],
)
def test_handler_that_is_no_python_source_is_named(tmp_path, data, cause):
    (tmp_path / "handler.py").write_bytes(data)
    done = run_torchd(tmp_path, "check", "handler.py")
    assert (done.returncode, cause in done.stdout) == (1, True), done.stdout
