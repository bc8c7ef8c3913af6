"""Usage: python check_gpu.py [--cpu] [unittest's options]

The checks that need a GPU. It runs from the folder that `make gpu-bundle` fills, with nothing but
the torch and ONNX Runtime that this Python has, and skips what they cannot do. With --cpu, the same
checks run on the CPU.
"""

import importlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
ON_CPU = "--cpu" in sys.argv
DEVICE = "cpu" if ON_CPU else "cuda"
START_LIMIT_S = 300  # TensorRT builds its engine meanwhile
CLIENT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def need(package):
    try:
        return importlib.import_module(package)
    except ImportError:
        raise unittest.SkipTest(f"{sys.executable} has no {package}") from None


def setUpModule():
    listed = shutil.which("nvidia-smi") and subprocess.getoutput("nvidia-smi -L")
    if not ON_CPU and "GPU 0" not in (listed or ""):
        raise unittest.SkipTest("there is no GPU; --cpu runs the same checks without one")


def free_port():
    """One that is free, as are the next few, which the server takes too."""
    for port in range(21000 + os.getpid() % 500 * 10, 31000, 10):
        probes = [socket.socket() for _ in range(5)]
        try:
            for offset, probe in enumerate(probes):
                probe.bind(("127.0.0.1", port + offset))
            return port
        except OSError:
            continue
        finally:
            for probe in probes:
                probe.close()
    raise RuntimeError("no free ports")


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with CLIENT.open(f"http://127.0.0.1:{self.port}{path}", data, START_LIMIT_S) as reply:
            return json.loads(reply.read() or "null")

    def stop(self, server):
        server.terminate()
        server.wait(60)

    def serve(self, file, platform, yaml=""):
        """Serves the folder, and checks that the native runtime took it, on the right device."""
        model = {"modelName": "m", "serializedFile": file, "configFile": "m.yaml"}
        (self.folder / "MAR-INF").mkdir()
        (self.folder / "MAR-INF/MANIFEST.json").write_text(
            json.dumps({"runtime": "python", "model": {**model, "modelVersion": "1"}})
        )
        device = "deviceType: cpu" if ON_CPU else "deviceType: gpu\ndeviceIds: [0]"
        (self.folder / "m.yaml").write_text(f"{device}\nminWorkers: 1\n{yaml}\n")
        self.port, log = free_port(), self.folder / "log"
        libraries = filter(None, [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")])
        command = [BUNDLE / "bin/torchd", "serve", self.folder, "--python", sys.executable]
        with log.open("w") as output:
            server = subprocess.Popen(
                [*command, "--port", str(self.port)],
                env={**os.environ, "LD_LIBRARY_PATH": ":".join(libraries)},
                stdout=output,
                stderr=output,
            )
        self.addCleanup(self.stop, server)
        deadline = time.monotonic() + START_LIMIT_S
        while not self.is_ready():
            self.assertTrue(server.poll() is None and time.monotonic() < deadline, log.read_text())
            time.sleep(0.05)
        self.assertEqual(self.call("/v2/models/m")["platform"], platform)
        self.log = log

    def is_ready(self):
        try:
            self.call("/v2/models/m/ready")
        except OSError:
            return False
        return True

    def assert_device_logged(self):
        self.assertEqual("running on GPU 0" in self.log.read_text(), not ON_CPU)


class Torch(Case):
    def setUp(self):
        super().setUp()
        self.torch = torch = need("torch")
        if not ON_CPU and not torch.cuda.is_available():
            self.skipTest(f"torch {torch.__version__} cannot use this GPU")
        torch.manual_seed(0)
        nn = torch.nn
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5)
        self.model = nn.Sequential(*layers).eval().requires_grad_(False).to(DEVICE)
        self.images = torch.randn(3, 3, 4, 4).to(DEVICE)

    def assert_agrees(self):
        for images in (self.images[:1], self.images):
            found = self.torch.tensor(self.call("/predictions/m", images.tolist()))
            self.torch.testing.assert_close(found, self.model(images).cpu(), atol=1e-2, rtol=0)
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            self.call("/predictions/m", [[1.0, 2.0]])
        self.assertEqual(refusal.exception.code, 400)
        self.assertEqual(len(self.call("/predictions/m", self.images.tolist())), 3)
        self.assert_device_logged()

    def test_aoti_package_agrees_with_python(self):
        export, inductor = need("torch.export"), need("torch._inductor")
        if not hasattr(inductor, "aoti_load_package"):
            self.skipTest(f"torch {self.torch.__version__} cannot make .pt2 packages")
        shapes = ({0: export.Dim("rows", max=64)},)
        program = export.export(self.model, (self.images,), dynamic_shapes=shapes)
        inductor.aoti_compile_and_package(program, package_path=str(self.folder / "m.pt2"))
        self.serve("m.pt2", "pytorch_aoti")
        self.assert_agrees()

    def test_torchscript_agrees_with_python(self):
        built_for = (BUNDLE / "lib/torchd/runtimes/torchscript.version").read_text().strip()
        if not built_for or not self.torch.__version__.startswith(built_for):
            self.skipTest(f"the TorchScript shim is built for torch {built_for or '(none)'}")
        need("torch.jit._script").script(self.model).save(str(self.folder / "m.pt"))
        self.serve("m.pt", "pytorch_torchscript")
        self.assert_agrees()


class Onnx(Case):
    def classify(self, provider, yaml):
        if not ON_CPU and provider not in need("onnxruntime").get_available_providers():
            self.skipTest(f"this ONNX Runtime has no {provider}")
        need("onnxruntime")
        shutil.copy(BUNDLE / "digits.onnx", self.folder)
        self.serve("digits.onnx", "onnxruntime_onnx", "" if ON_CPU else yaml)
        answer = self.call("/predictions/m", json.loads((BUNDLE / "seven.json").read_text()))
        self.assertIn(answer["label"], (7, [7]))
        self.assert_device_logged()

    def test_cuda_provider_reads_a_seven(self):
        self.classify("CUDAExecutionProvider", "")

    @unittest.skipIf(ON_CPU, "TensorRT has no CPU mode")
    def test_tensorrt_provider_reads_a_seven_and_keeps_its_engine(self):
        need("tensorrt")
        yaml = "onnx: {provider: tensorrt, fp16: true, engine_cache: engines}"
        self.classify("TensorrtExecutionProvider", yaml)
        self.assertTrue(list(self.folder.glob("engines/*.engine")))


if __name__ == "__main__":
    unittest.main(argv=[each for each in sys.argv if each != "--cpu"], verbosity=2)
