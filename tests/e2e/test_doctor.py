"""torchd doctor, on real environments."""

import os
import re
import shutil
import subprocess

import onnxruntime
from harness import BUILD, python_of, run_torchd
from harness.server import torchd_env


def doctor(folder, *args, env=None):
    done = run_torchd(folder, "doctor", *args, env=env)
    print(done.stdout)
    assert done.returncode == 0
    return done.stdout


def line(report, name):
    return re.search(rf"^  {name} +(.*)", report, re.M)[1]


def test_lists_libraries_and_packages_with_their_versions(tmp_path):
    report = doctor(tmp_path, "--python", python_of("onnx"))
    assert line(report, "onnx") == f"ready: ONNX Runtime {onnxruntime.__version__}, for CPUs"
    folder = re.search(r"(/.*)/capi/libonnxruntime\.so", report)[1]
    assert os.path.samefile(folder, os.path.dirname(onnxruntime.__file__))
    assert line(report, "onnxruntime") == onnxruntime.__version__
    assert line(report, "pillow") == "missing, for image handlers: pip install pillow"
    version = subprocess.check_output([python_of("onnx"), "-V"], text=True).split()[1]
    assert line(report, "python") == version
    assert 1 <= int(line(report, "CPUs").split()[0]) <= len(os.sched_getaffinity(0))
    with open("/proc/cpuinfo") as cpus:
        assert ("avx2" in line(report, "vectors").split()) == ("avx2" in cpus.read().split())


def test_follows_the_properties_file(tmp_path):
    (tmp_path / "broken.so").write_text("no library")
    (tmp_path / "ts.properties").write_text("python=/absent\nonnxruntime_library=broken.so\n")
    report = doctor(tmp_path, "--ts-config", "ts.properties", env={"TORCHD_PYTHON": None})
    assert line(report, "onnx").startswith("missing: the setting onnxruntime_library: cannot load")
    assert "'/absent' is missing" in line(report, "python")


def test_says_what_an_installation_lacks(tmp_path):
    lib = tmp_path / "lib/torchd"
    (lib / "runtimes").mkdir(parents=True)
    shutil.copy(BUILD / "lib/torchd/torchd-doctor", lib)
    for name in ("onnx", "torchscript", "other"):
        (lib / f"runtimes/{name}.so").touch()

    def report(built_for, env):
        (lib / "runtimes/torchscript.version").write_text(f"{built_for}\n")
        command = [lib / "torchd-doctor", "torchd", "--python", python_of(env)]
        return subprocess.check_output(command, env=torchd_env(tmp_path), text=True)

    bare = report("", "bare")
    assert "Run `pip install onnxruntime`" in line(bare, "onnx")
    assert line(bare, "aoti").startswith("left out of this build")
    assert line(bare, "torchscript").startswith("left out of this build: run `make TORCH=")
    assert line(bare, "other.so") == "present, and not checked"
    other = report("2.7.0", "torch")
    version = line(other, "torch").partition("+")[0]
    assert f"built for torch 2.7.0, and found {version}" in line(other, "torchscript")
    assert line(report(version, "torch"), "torchscript").startswith(f"ready: torch {version}")


def test_lists_gpus_and_says_how_to_use_them(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho '0, Card, 8192 MiB, 550.1'\necho '1, Card, 8192 MiB, 550.1'\n")
    smi.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    report = doctor(tmp_path, env={"PATH": path, "CUDA_VISIBLE_DEVICES": None, "CXX": "absent++"})
    assert line(report, "GPUs") == "2 for workers"
    assert "1, Card, 8192 MiB" in report and "onnxruntime-gpu" in report
    assert "install absent++" in line(report, r"C\+\+ compiler")


def test_names_what_export_lacks_and_takes_no_add_on_for_onnxruntime(tmp_path):
    def report(package):
        (tmp_path / f"site/{package}.dist-info").mkdir(parents=True)
        return doctor(
            tmp_path, "--python", python_of("bare"), env={"PYTHONPATH": tmp_path / "site"}
        )

    assert line(report("onnxruntime_extensions-0.14.0"), "onnxruntime").startswith("missing")
    assert line(report("onnxruntime_gpu-1.20.1"), "onnxruntime") == "1.20.1"
    assert line(report("setuptools-70.1"), "setuptools") == "70.1"
