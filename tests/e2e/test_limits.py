"""Each limit on input, at its boundary and far past it, where memory must stay low."""

import base64
import contextlib
import gzip
import struct
import zlib

import psutil
import pytest
from harness import python_of, write_model
from harness.puppet import connect, read_reply
from harness.rpc import INFERENCE, Bare, ask, framed, grpc_port
from harness.server import peak_bytes
from native import models

MB = 1 << 20
JSON = {"Content-Type": "application/json"}
KIND = "def handle(rows, context): return rows and [[type(v).__name__ for v in rows[0].values()]]"


@contextlib.contextmanager
def memory_cap(server, most=64 * MB):
    """Neither the server nor a worker may grow by more, even for a moment, nor end.

    By the kernel's record of the peak, since ASan does not start under RLIMIT_AS.
    """
    main = psutil.Process(server.process.pid)
    before = {process: peak_bytes(process) for process in (main, *main.children())}
    yield
    assert max(peak_bytes(process) - was for process, was in before.items()) < most


def nested(depth, inner="1"):
    return "[" * depth + inner + "]" * depth


def refusal(reply, status=400):
    assert reply.status == status, reply.text[:500]
    return reply.text


def aliased(first, fanouts):
    """YAML in which each line is a list of aliases of the line before."""
    lines = [f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * n)}]" for i, n in enumerate(fanouts)]
    return "\n".join([f"a0: &a0 {first}", *lines])


def test_yaml_depth_values_and_text(start, store):
    server = start()

    def register(config):
        name = f"m{len(list(store.iterdir()))}"
        write_model(store / name, KIND, config=config)
        return server.manage("POST", f"/models?url={name}")

    def of_values(count):
        """The map and its keys; a list; 1,000 aliases, each with that list; and the rest."""
        rest = count - (4 + 997 + (1 + 1000 * 998) + 1)
        return f"{aliased([1] * 996, [1000])}\nb: {[1] * rest}"

    def of_text(size):
        return f"{aliased('x' * 16384, [1022])}\nb: {'x' * (size - 1023 * 16384 - 5)}"

    for config in (f"a: {nested(63)}", of_values(1_000_000), of_text(16 * MB)):
        assert register(config).status == 200
    with memory_cap(server):
        for config in (
            *(f"a: {nested(depth)}" for depth in (64, 1_000_000)),
            aliased(1, [1] * 64),
            of_values(1_000_001),
            aliased(1, [10] * 12),
        ):
            assert "64 levels and a million values" in refusal(register(config))
        large = aliased("x" * MB, [10] * 3)
        for config in (of_text(16 * MB + 1), large, f"{large}\n? *a3\n: 1"):
            assert "16 MiB of text" in refusal(register(config))


@pytest.mark.parametrize("path", ["/models", "/workflows"])
def test_json_of_a_registration(start, path):
    server = start()

    def register(value, size=0):
        return server.manage("POST", path, f'{{"a": {value}}}'.ljust(size), headers=JSON)

    with memory_cap(server):
        assert "url" in refusal(register(nested(2046), 65536))
        assert "limit of 2048 levels" in refusal(register(nested(2047)))
        assert "may have 65536" in refusal(register(1, 65537), 413)
        assert "may have 65536" in refusal(register(str([{}] * 1_500_000)), 413)


def test_json_depth_for_a_native_model(serve, tmp_path):
    server = serve(models.write_onnx(tmp_path / "m.onnx", models.identity("float")))
    tensor = '{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}'

    def infer(depth):
        body = f'{{"timeout": 0, "other": {nested(depth - 1, "")}, "inputs": [{tensor}]}}'
        return server.infer("POST", "/v2/models/m/infer", body)

    assert infer(64).status == 200
    with memory_cap(server):
        for depth in (65, 5000, 2_000_000):
            assert "64 levels" in refusal(infer(depth))
        for path in ("/predictions/m", "/v1/models/m:predict"):
            assert "64 levels" in refusal(server.infer("POST", path, "[" * MB + "]", headers=JSON))


def test_json_depth_for_a_python_handler(serve, store):
    """Past the interpreter's limit on recursion a body counts as no JSON."""
    fields = write_model(store / "fields", KIND)
    enveloped = write_model(store / "enveloped", KIND, config="serviceEnvelope: kserve")
    server = serve(fields, enveloped, "--workers", 1)
    assert server.predict("fields", nested(900), headers=JSON).json() == ["list"]
    body = f'{{"inputs": {nested(1_000_000)}}}'
    binary = {"Inference-Header-Content-Length": str(len(body))}
    with memory_cap(server):
        assert server.predict("fields", body, headers=JSON).json() == ["bytearray"]
        assert "recursion" in refusal(server.predict("enveloped", body, headers=JSON))
        reply = server.infer("POST", "/v2/models/fields/infer", body, headers=binary)
        assert "recursion" in refusal(reply)


def test_tensor_shapes(serve, tmp_path, store):
    native = models.write_onnx(tmp_path / "native.onnx", models.identity("float", "N, M"))
    server = serve(native, write_model(store / "python", KIND), "--workers", 1)

    def infer(model, shape, data=()):
        tensor = {"name": "x", "datatype": "FP32", "shape": shape, "data": data}
        return server.infer("POST", f"/v2/models/{model}/infer", json={"inputs": [tensor]})

    def npy(shape):
        head = str({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
        return server.predict("native", b"\x93NUMPY\1\0" + struct.pack("<H", len(head)) + head)

    with memory_cap(server):
        for model in ("native", "python"):
            assert infer(model, [0, MB]).status == 200
            assert "limit of 1048576" in refusal(infer(model, [0, MB + 1]))
            assert "16" in refusal(infer(model, [1] * 17, [1]))
            for shape in ([1 << 14, 1 << 14], [1 << 32, 1 << 32], [(1 << 63) - 1, 2], [-2, -2]):
                assert "shape" in refusal(infer(model, shape, [1] * 4))
        assert infer("python", [1] * 16, [1]).status == 200
        for send in (lambda shape: infer("native", shape, [1]), npy):
            assert "limit" not in refusal(send((1, 1 << 28)))
            assert "limit of 268435456" in refusal(send((1, (1 << 28) + 1)))


def test_size_and_count_of_headers(serve_grpc, store):
    server = serve_grpc(write_model(store / "m", KIND))
    limit = 7168

    def over_http(size, count):
        """Each header counts 64 bytes more."""
        head = "GET /ping HTTP/1.1\r\n" + "a:b\r\n" * (count - 1) + "Host:{}\r\n\r\n"
        with connect(server) as client:
            client.sendall(head.format("x" * (size - len(head) + 2 - 64 * count)).encode())
            reply = read_reply(client)
            return reply.status, f"max_head_size is {limit}" in reply.read().decode()

    def over_grpc(size, count):
        """And here 32. HTTP/2 compresses a repeated header to one byte."""
        method = INFERENCE + "Ping"
        head = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", method)]
        head += [("content-type", "application/grpc"), *[("a", "b" * 20)] * count]
        head.append(("z", "x" * (size - 33 - sum(len(k) + len(v) + 32 for k, v in head))))
        with Bare(grpc_port(server)) as client:
            client.h2.send_headers(1, head)
            client.send(1, framed(b""), end=True)
            ending = client.result(1)[0]
        return ending["grpc-status"], f"max_head_size is {limit}" in ending.get("grpc-message", "")

    with memory_cap(server):
        for count in (1, 100):
            assert over_http(limit, count) == (200, False)
            assert over_http(limit + 1, count) == (431, True)
            assert over_grpc(limit, count) == ("0", False)
            assert over_grpc(limit + 1, count) == ("8", True)
        assert over_http(0, 110) == (431, True)
        assert over_grpc(0, 500) == ("8", True)


def test_decompressed_size(serve_grpc, store):
    limit = 2 * MB
    server = serve_grpc(write_model(store / "m", KIND), "--max-request-size", limit)
    gigabyte = gzip.compress(bytes(MB)) * 1024

    def over_http(body):
        return server.infer(
            "POST", "/v2/models/m/infer", body, headers={"Content-Encoding": "gzip"}
        )

    def over_grpc(body):
        with Bare(grpc_port(server)) as client:
            stream = client.call(INFERENCE + "Predictions", end=False, grpc_encoding="gzip")
            client.upload(stream, framed(body, flag=1))
            return client.result(stream)[0].get("grpc-message", "")

    def message(size):
        spare = ask("m", bytes(size)).ByteSize() - size
        return gzip.compress(ask("m", bytes(size - spare)).SerializeToString())

    assert over_http(gzip.compress(bytes(limit))).status == 200
    assert over_grpc(message(limit - 100)) == ""
    with memory_cap(server):
        for body in (gzip.compress(bytes(limit + 1)), gigabyte):
            assert f"max_request_size, {limit}" in refusal(over_http(body), 413)
        for body in (message(limit + 100), gigabyte[:60_000]):
            assert f"max_request_size is {limit}" in over_grpc(body)


def test_fields_of_a_form(serve, store):
    server = serve(write_model(store / "m", KIND))

    def forms(count):
        names = [f"f{number}" for number in range(count)]
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        yield server.predict("m", **models.multipart(**dict.fromkeys(names, b"1")))
        yield server.predict("m", "=1&".join(names) + "=1", headers=kind)

    assert [len(reply.json()) for reply in forms(1024)] == [1024] * 2
    with memory_cap(server):
        for reply in (*forms(1025), *forms(100_000)):
            assert "limit of 1024 fields" in refusal(reply)


def png(width, height, rows=1):
    """Black, of one bit a pixel, with the data of only that many rows."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((1 + (width + 7) // 8) * rows), 1))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


def jpeg(scans):
    """Grey, progressive and of 8 x 8 pixels, with its first scan repeated."""

    def segment(marker, data):
        return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data

    frame = segment(0xC2, struct.pack(">BHHBBBB", 8, 8, 8, 1, 1, 0x11, 0))
    tables = segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC4, b"\0\1" + bytes(16))
    scan = segment(0xDA, bytes([1, 1, 0, 0, 0, 0])) + b"\x7f"
    return b"\xff\xd8" + frame + tables + scan * scans + b"\xff\xd9"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("runtime", ["native", "python"])
def test_pixels_and_scans_of_an_image(start, store, runtime):
    folder = write_model(store / "m", None, handler="image_classifier", serializedFile="m.onnx")
    models.write_onnx(folder / "m.onnx", models.COLOURS)
    config = f"native_handlers={runtime == 'native'}"
    server = start("--models", "m", config=config, env={"TORCHD_PYTHON": python_of("onnx-images")})
    server.wait_ready()
    [worker] = server.worker_pids("m")
    assert psutil.Process(worker).exe().endswith("torchd-worker") == (runtime == "native")

    assert server.predict("m", png(8, 8, rows=8)).status == 200
    assert server.predict("m", jpeg(500)).status == 200
    assert 12470 * 14351 == 178_956_970
    assert "limit" not in refusal(server.predict("m", png(12470, 14351)[:-20]))
    with memory_cap(server):
        bomb = png(30000, 30000, rows=3000)
        for image in (png(12470, 14352), bomb):
            assert "limit of 178956970" in refusal(server.predict("m", image))
        as_text = {"body": base64.b64encode(bomb), "headers": {"Content-Type": "text/plain"}}
        assert "limit of 178956970" in refusal(server.predict("m", **as_text))
        for scans in (501, 100_000):
            assert "more than 500 scans" in refusal(server.predict("m", jpeg(scans)))
