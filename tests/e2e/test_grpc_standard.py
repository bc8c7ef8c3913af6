"""gRPC's own services, health and reflection, through their standard clients."""

import json
import signal
import subprocess

import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import ROOT
from harness.keys import make_identity
from harness.rpc import Code, channel, failure, grpc, grpc_port

from bench.programs import conda_program

SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING
OPEN = {"Ping", "ServerLive", "ServerReady", "ModelReady", "Check", "Watch", "ServerReflectionInfo"}


def reflected(port):
    database = ProtoReflectionDescriptorDatabase(channel(port))
    pool = DescriptorPool(database)
    return {name: pool.FindServiceByName(name) for name in database.get_services()}


def test_health_follows_readiness_and_needs_no_key(start, puppet):
    puppet.set("hold-load")
    server = start("--models", "puppet", flags=[])
    stub = HealthStub(channel(grpc_port(server)))

    def check(service):
        return stub.Check(HealthCheckRequest(service=service)).status

    names = ["", "puppet", "puppet/1.0", "inference.GRPCInferenceService", "readiness"]
    assert {check(name) for name in names} == {NOT_SERVING}
    assert check("liveness") == SERVING
    assert failure(check, "absent")[0] == Code.NOT_FOUND
    unknown = stub.Watch(HealthCheckRequest(service="absent"))
    assert next(unknown).status == HealthCheckResponse.SERVICE_UNKNOWN

    watch = stub.Watch(HealthCheckRequest(), timeout=30)
    assert next(watch).status == NOT_SERVING
    puppet.set("load")
    assert next(watch).status == SERVING
    assert {check(name) for name in names} == {SERVING}
    server.process.send_signal(signal.SIGTERM)
    assert next(watch).status == NOT_SERVING
    assert failure(list, watch)[0] == Code.UNAVAILABLE
    assert server.process.wait(20) == 0


def test_every_reflected_method_is_served_and_needs_a_key_unless_listed(start):
    server = start(flags=["--enable-model-api"])
    outcomes = {}
    for port in (grpc_port(server), grpc_port(server) + 1):
        for name, service in reflected(port).items():
            for method in service.methods:
                call = channel(port).stream_stream(f"/{name}/{method.name}")(iter([b""]))
                try:
                    next(call)
                    code = Code.OK
                except grpc.RpcError as error:
                    code = error.code()
                if code != Code.UNIMPLEMENTED:
                    outcomes[name, method.name] = code
                outcomes.setdefault((name, method.name), Code.UNIMPLEMENTED)
    assert len(outcomes) == 32 and Code.UNIMPLEMENTED not in outcomes.values()
    assert {name for (_, name), code in outcomes.items() if code != Code.PERMISSION_DENIED} == OPEN


def test_reflection_says_when_it_knows_no_such_name(start):
    database = ProtoReflectionDescriptorDatabase(channel(grpc_port(start())))
    assert database.FindFileContainingSymbol("inference.ModelInferRequest.InferInputTensor").name
    for symbol in ("inference.Absent", "inference", "x"):
        with pytest.raises(KeyError):
            database.FindFileContainingSymbol(symbol)


@pytest.mark.full
@pytest.mark.timeout(400)
def test_grpcurl(serve_grpc, tmp_path):
    make_identity(tmp_path)
    config = tmp_path / "tls.properties"
    config.write_text("enable_grpc_ssl=true\nprivate_key_file=a.key\ncertificate_file=a.crt")
    server = serve_grpc(ROOT / "examples/digits/digits.onnx", "--ts-config", config)

    def grpcurl(*args, body=None, port=grpc_port(server)):  # noqa: B008
        flags = ["-cacert", tmp_path / "a.crt", *(["-d", json.dumps(body)] if body else [])]
        command = [conda_program("grpcurl", "grpcurl"), *flags, f"127.0.0.1:{port}", *args]
        return subprocess.check_output(command, text=True)

    assert "org.pytorch.serve.grpc.inference.InferenceAPIsService" in grpcurl("list")
    assert "rpc ModelStreamInfer ( stream" in grpcurl("describe")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    [spec] = json.loads(
        grpcurl("inference.GRPCInferenceService/ModelMetadata", body={"name": "digits"})
    )["inputs"]
    [pixels] = json.loads((ROOT / "examples/digits/seven.json").read_text())
    tensor = {**spec, "shape": [1, 64], "contents": {"fp32_contents": pixels}}
    method = "org.pytorch.serve.grpc.openinference.GRPCInferenceService/ModelInfer"
    answer = json.loads(grpcurl(method, body={"model_name": "digits", "inputs": [tensor]}))
    assert answer["outputs"][0]["contents"] == {"int64Contents": ["7"]}
    method = "org.pytorch.serve.grpc.management.ManagementAPIsService/ListModels"
    assert "digits" in grpcurl(method, port=grpc_port(server) + 1)
