"""Usage: python check_gpu.py [--cpu] [unittest's options]

The checks that need a GPU. It runs from the folder that `make gpu-bundle` fills, with nothing but
the torch and ONNX Runtime that this Python has, and skips what they cannot do. With --cpu, the same
checks run on the CPU.
"""

import importlib
import json
import os
import re
import shutil
import signal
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
LIBRARIES = filter(None, [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")])
ENVIRONMENT = {**os.environ, "LD_LIBRARY_PATH": ":".join(LIBRARIES)}

HANDLER = """
import os, json, torch
from ts.torch_handler.base_handler import BaseHandler

class Handler(BaseHandler):
    def handle(self, rows, context):
        body = rows[0]["body"]
        body = json.loads(body) if isinstance(body, bytearray) else body
        if body == "too much":
            torch.empty(1 << 42, device=self.device)
        scores = self.inference(torch.tensor(body))
        return [{"device": str(scores.device), "scores": scores.tolist(), "pid": os.getpid(),
                 "torch_at": id(torch)}]
"""
RANK = """
import json, torch, torch.distributed as group

class Handler:
    def initialize(self, context):
        gpu = context.system_properties["gpu_id"]
        self.device = torch.device("cpu" if gpu is None else f"cuda:{gpu}")
        group.init_process_group("gloo" if gpu is None else "nccl")

    def handle(self, rows, context):
        total = torch.tensor(int(rows[0]["body"]), device=self.device)
        group.all_reduce(total)
        return [[total.item(), str(total.device)]]
"""


def shim_fits(torch):
    built_for = (BUNDLE / "lib/torchd/runtimes/torchscript.version").read_text().strip()
    return built_for and torch.__version__.startswith(built_for)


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

    def fetch(self, port, path, data=None):
        with CLIENT.open(f"http://127.0.0.1:{port}{path}", data, START_LIMIT_S) as reply:
            return reply.read()

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        return json.loads(self.fetch(self.port, path, data) or "null")

    def until(self, condition):
        deadline = time.monotonic() + START_LIMIT_S
        while not (found := condition()):
            is_running = self.server.poll() is None
            self.assertTrue(is_running and time.monotonic() < deadline, self.log.read_text())
            time.sleep(0.05)
        return found

    def stop(self, server):
        server.terminate()
        server.wait(60)

    def serve(self, file, platform, yaml="", handler=None, flags=()):
        """Serves the folder, and checks that the right runtime took it."""
        model = {"modelName": "m", "serializedFile": file, "configFile": "m.yaml"}
        if handler:
            model["handler"] = handler
        (self.folder / "MAR-INF").mkdir(exist_ok=True)
        (self.folder / "MAR-INF/MANIFEST.json").write_text(
            json.dumps({"runtime": "python", "model": {**model, "modelVersion": "1"}})
        )
        device = "deviceType: cpu" if ON_CPU else "deviceType: gpu\ndeviceIds: [0]"
        (self.folder / "m.yaml").write_text(f"{device}\nminWorkers: 1\n{yaml}\n")
        self.port, self.log = free_port(), self.folder / "log"
        command = [BUNDLE / "bin/torchd", "serve", self.folder, "--python", sys.executable]
        with self.log.open("w") as output:
            self.server = subprocess.Popen(
                [*command, "--port", str(self.port), *flags],
                env=ENVIRONMENT,
                stdout=output,
                stderr=output,
            )
        self.addCleanup(self.stop, self.server)
        self.until(self.is_ready)
        self.assertEqual(self.call("/v2/models/m")["platform"], platform)

    def is_ready(self):
        try:
            self.call("/v2/models/m/ready")
        except OSError:
            return False
        return True

    def assert_device_logged(self):
        self.assertEqual("running on GPU 0" in self.log.read_text(), not ON_CPU)


class WithTorch(Case):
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


class Native(WithTorch):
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
        if not shim_fits(self.torch):
            self.skipTest(f"the TorchScript shim is not built for torch {self.torch.__version__}")
        need("torch.jit._script").script(self.model).save(str(self.folder / "m.pt"))
        self.serve("m.pt", "pytorch_torchscript")
        self.assert_agrees()


class Handlers(WithTorch):
    def serve_handler(self, source, yaml="", flags=()):
        need("torch.jit._script").script(self.model).save(str(self.folder / "m.pt"))
        (self.folder / "handler.py").write_text(source)
        self.serve("m.pt", "python", yaml, "handler.py", flags)

    def ready_workers(self):
        workers = json.loads(self.fetch(self.port + 1, "/models/m"))[0]["workers"]
        return [worker for worker in workers if worker["status"] == "READY"]

    def replace(self, pid):
        os.kill(pid, signal.SIGKILL)
        self.until(lambda: [worker for worker in self.ready_workers() if worker["pid"] != pid])

    def assert_agrees(self):
        answer = self.call("/predictions/m", self.images.tolist())
        self.assertEqual(answer["device"], "cpu" if ON_CPU else "cuda:0")
        found, expected = self.torch.tensor(answer["scores"]), self.model(self.images).cpu()
        self.torch.testing.assert_close(found, expected, atol=1e-2, rtol=0)
        return answer

    def test_killed_worker_is_forked_again_onto_its_device(self):
        self.serve_handler(HANDLER)
        first = self.assert_agrees()
        self.assertEqual([worker["gpu"] for worker in self.ready_workers()], [not ON_CPU])
        self.replace(first["pid"])
        # A fresh process would have its objects at other addresses.
        self.assertEqual(self.assert_agrees()["torch_at"], first["torch_at"])

    @unittest.skipIf(ON_CPU, "weights are shared on the CPU")
    def test_weights_are_not_shared_and_the_log_says_so(self):
        self.serve_handler(HANDLER, "shareWeights: true", ["--workers=2"])
        self.until(lambda: len(self.ready_workers()) == 2)
        for _ in range(4):
            self.assert_agrees()
        self.assertRegex(self.log.read_text(), "WARN.*GPU")

    @unittest.skipIf(ON_CPU, "it starts CUDA")
    def test_library_that_starts_cuda_at_import_leaves_replacements_working(self):
        (self.folder / "early.py").write_text("import torch\ntorch.zeros(1).cuda()\n")
        self.serve_handler("import early\n" + HANDLER)
        self.replace(self.assert_agrees()["pid"])
        self.assert_agrees()

    @unittest.skipIf(ON_CPU, "it fills a GPU")
    def test_full_gpu_fails_one_request_and_spares_the_worker(self):
        self.serve_handler(HANDLER)
        before = self.assert_agrees()["pid"]
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            self.call("/predictions/m", "too much")
        self.assertEqual(refusal.exception.code, 507)
        self.assertEqual(self.assert_agrees()["pid"], before)

    def test_rank_under_torchrun_joins_its_group(self):
        self.serve_handler(RANK, "parallelType: tp\ntorchrun: {nproc-per-node: 1}")
        self.assertEqual(self.call("/predictions/m", 3), [3, "cpu" if ON_CPU else "cuda:0"])

    def test_image_classifier_agrees_in_python_and_natively(self):
        torch, nn, vision = self.torch, self.torch.nn, need("torchvision")
        layers = nn.Conv2d(3, 8, 7, 4), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 5)
        model = nn.Sequential(*layers).eval().requires_grad_(False)
        need("torch.jit._script").script(model).save(str(self.folder / "m.pt"))
        image = need("PIL.Image").radial_gradient("L").convert("RGB")
        image.save(self.folder / "image.png")
        pixels = vision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()(image)
        expected = model(pixels[None])[0].softmax(0)
        ways = {"python": ["--native-handlers=false"]}
        if shim_fits(torch):
            ways["pytorch_torchscript"] = []
        for platform, flags in ways.items():
            self.serve("m.pt", platform, handler="image_classifier", flags=flags)
            png = (self.folder / "image.png").read_bytes()
            answer = json.loads(self.fetch(self.port, "/predictions/m", png))
            found = torch.tensor([answer[str(label)] for label in range(5)])
            torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
            self.assertEqual([worker["gpu"] for worker in self.ready_workers()], [not ON_CPU])

    @unittest.skipIf(ON_CPU, "it reads a GPU's figures")
    def test_metrics_show_the_gpus_memory(self):
        self.serve_handler(HANDLER)
        pattern = r'^GPUMemoryUsed{[^}]*DeviceId="0"[^}]*} (\S+)'
        used = self.until(
            lambda: re.search(pattern, self.fetch(self.port + 2, "/metrics").decode(), re.M)
        )
        self.assertGreater(float(used[1]), 100)  # this process's own CUDA context takes more


class Doctor(unittest.TestCase):
    @unittest.skipIf(ON_CPU, "it looks for a GPU")
    def test_names_the_gpu(self):
        name = subprocess.getoutput("nvidia-smi -i 0 --query-gpu=name --format=csv,noheader")
        command = [BUNDLE / "bin/torchd", "doctor", "--python", sys.executable]
        report = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        self.assertIn(name, report.stdout, report.stderr)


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
