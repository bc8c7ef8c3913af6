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


def test_device_of_one_model_is_changed_with_no_repacking(start, store):
    write_model(store / "m", REPORT, config="deviceIds: [0]")
    entry = '{"a": {"1.0": {"deviceIds": [2], "overrideYaml": true}}}'
    server = start(
        "--models", "a=m", config=f"models={entry}", env={"CUDA_VISIBLE_DEVICES": "0,1,2"}
    )
    server.wait_ready()
    query = "url=m&model_name=b&deviceType=cpu&initial_workers=1"
    assert server.manage("POST", f"/models?{query}").status == 200
    for name, gpu_id in [("a", 2), ("b", None)]:
        server.wait_log(f"{server.worker_pids(name)[0]} has {gpu_id}.")


SLICE = """
import os
def handle(data, context):
    gpu_id = context.system_properties["gpu_id"]
    print(f"sees {os.environ['CUDA_VISIBLE_DEVICES']} and uses {gpu_id}.")
"""


@pytest.mark.parametrize(
    ("yaml", "slices"),
    [("", ["7,GPU-a", "3,4"]), ("deviceIds: [4, 0, 2]", ["5,7"])],
)
def test_parallel_workers_each_see_their_own_gpus_and_no_more_start_than_fit(
    start, store, yaml, slices
):
    config = f"parallelType: custom\nparallelLevel: 2\nminWorkers: 3\n{yaml}"
    write_model(store / "m", SLICE, config=config)
    server = start("--models", "m", env={"CUDA_VISIBLE_DEVICES": "7,GPU-a,3,4,5"})
    for devices in slices:
        server.wait_log(f"sees {devices} and uses 0.")
    assert len(server.describe("m")["workers"]) == len(slices)
    assert "not 3: each needs 2 of its" in server.log


def test_parallel_model_with_too_few_gpus_fails_to_register(start, store):
    write_model(store / "m", SLICE, config="parallelType: custom\nparallelLevel: 2")
    reply = start(env={"CUDA_VISIBLE_DEVICES": "0"}).manage("POST", "/models?url=m")
    assert reply.status == 500
    assert "No enough gpu devices for model:m parallelLevel:2" in reply.text
