"""Which GPU each worker is told to use, with a stand-in for nvidia-smi."""

import os

import pytest
from harness import wait_until, write_model

REPORT = """
import os
def handle(data, context):
    print(f"{os.getpid()} has {context.system_properties['gpu_id']}.")
"""
THREE = "printf 'index\\n0\\n1\\n2\\n'"


@pytest.mark.parametrize(
    ("smi", "visible", "config", "yaml", "ids", "warning"),
    [
        (THREE, None, "", "", [1, 2, 0], None),
        (THREE, None, "number_of_gpu=2", "", [1, 0], None),
        (THREE, None, "", "deviceIds: [2, 0]", [2, 0, 2], None),
        (THREE, None, "", "deviceIds: [3]", [1, 2, 0], "expected numbers from 0 to 2"),
        (THREE, None, "", "deviceType: CPU\nminWorkers: 1", [None], None),
        (THREE, "GPU-1f, 5,-1,6", "", "", [1, 0], None),
        (THREE, "", "", "deviceType: gpu\nminWorkers: 1", [None], "deviceType of m is ignored"),
        ("echo 0; exit 9", None, "", "minWorkers: 1", [None], "nvidia-smi exited with status 9"),
    ],
)
def test_workers_take_gpus_in_turn(
    start, store, tmp_path, smi, visible, config, yaml, ids, warning
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{smi}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    write_model(store / "m", REPORT, config=yaml)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": visible}
    server = start("--models", "m", config=f"default_workers_per_model=0\n{config}", env=env)
    wait_until(lambda: len(server.worker_pids("m")) == len(ids))
    for worker, gpu_id in zip(server.describe("m")["workers"], ids, strict=True):
        server.wait_log(f"{worker['pid']} has {gpu_id}.")
        assert worker["gpu"] == (gpu_id is not None)
    assert warning in server.log if warning else "WARN" not in server.log
