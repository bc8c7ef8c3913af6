"""MLflow's TorchServe client: the calls that it makes, and the real one."""

import json
import os

import pytest
from harness import BUILD, python_of
from harness.commands import run_ours, run_program

HANDLER = """
def handle(data, context):
    if data:
        weights = open(context.manifest["model"]["serializedFile"], "rb").read()
        rows = [{name: bytes(value).decode() for name, value in row.items()} for row in data]
        return [[context.manifest["model"]["modelVersion"], len(weights), row] for row in rows]
"""

TORCH_HANDLER = """
import json, torch
class Handler:
    def initialize(self, context):
        self.weight = torch.load(context.manifest["model"]["serializedFile"])["weight"]
    def handle(self, data, context):
        [row] = data
        numbers = json.loads(row["body"])["data"] if "body" in row else [float(row["x"])]
        return [(torch.tensor(numbers) * self.weight).tolist()]
"""

CLIENT = """
import json, pandas, torch
from mlflow.deployments import get_deploy_client

client = get_deploy_client("torchserve")
def describe(name):
    return json.loads(client.get_deployment(name)["deploy"])

for factor in (2.0, 3.0):
    torch.save({"weight": torch.tensor(factor)}, "weights.pt")
    created = client.create_deployment("scale", "weights.pt", config={"HANDLER": "handler.py"})
    assert created["name"] == f"scale/{factor - 1}", created
assert [list(entry) for entry in client.list_deployments()] == [["scale"]]
assert [model["modelVersion"] for model in describe("scale/all")] == ["1.0", "2.0"]

assert json.loads(client.predict("scale", torch.tensor([1.0, 2.0]))) == [2, 4]
assert json.loads(client.predict("scale/2.0", '{"x": 4}')) == [12]
client.update_deployment("scale/2.0", config={"set-default": "true"})
assert json.loads(client.predict("scale", pandas.DataFrame({"x": [5]}))) == [15]
client.update_deployment("scale/2.0", config={"min_worker": 2})
assert describe("scale")[0]["minWorkers"] == 2

client.delete_deployment("scale/1.0")
client.delete_deployment("scale/2.0")
assert client.list_deployments() == []
try:
    client.get_deployment("scale")
except ValueError as error:
    print(error)
"""


def test_a_second_version_is_packed_over_the_first_which_goes_on_serving(start, store, tmp_path):
    server = start()
    (tmp_path / "handler.py").write_text(HANDLER)
    assert server.manage("GET", "/models/m/all").status == 404
    for version in (1, 2):
        (tmp_path / "w.pt").write_bytes(bytes(version))
        packed = run_ours(
            tmp_path,
            f"torch-model-archiver --force --model-name m --version {version}.0 "
            f"--serialized-file w.pt --handler handler.py --export-path {store}",
        )
        assert packed.returncode == 0, packed.stderr
        assert server.manage("POST", f"/models?url={store}/m.mar&initial_workers=1").status == 200
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.predict("m", "x=4", headers=form).json() == ["1.0", 1, {"x": "4"}]
    tensor = json.dumps({"data": [1]})
    assert server.predict("m/2.0", tensor).json() == ["2.0", 2, {"body": tensor}]
    assert "nextPageToken" not in server.manage("GET", "/models?limit=100&next_page_token=0").json()


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_real_client_creates_updates_lists_gets_predicts_and_deletes(start, store, tmp_path):
    server = start(env={"TORCHD_PYTHON": python_of("torch")})
    (tmp_path / "handler.py").write_text(TORCH_HANDLER)
    env = {
        "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
        "CONFIG_PROPERTIES": tmp_path / f"{server.port}.properties",
        "EXPORT_PATH": store,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "no_proxy": "*",
    }
    done = run_program(python_of("mlflow"), tmp_path, ["-c", CLIENT], env)
    assert done.returncode == 0, done.stderr
    assert "status code 404" in done.stdout
