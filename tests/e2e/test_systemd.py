"""The unit, as systemd reads it, and its command. No systemd runs it."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TORCHD, write_mar
from harness.isolation import isolated
from harness.pods import Container, fetch_programs

UNIT = (ROOT / "deploy/systemd/torchd.service").read_text()
FIELDS = dict(re.findall(r"^(\w+)=(.*)", UNIT, re.M))


def test_systemd_finds_no_fault_and_little_exposure(tmp_path):
    subprocess.run([ROOT / "scripts/deps.sh", "systemd"], check=True)
    unit = tmp_path / "torchd.service"
    unit.write_text(UNIT.replace("/opt/torchd/bin/torchd", str(TORCHD)))
    # A line that it does not understand is only a warning, and other units may have some too.
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
    security = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
    done = subprocess.run(security, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture
def programs():
    fetch_programs()


@pytest.mark.full
@pytest.mark.timeout(600)
@isolated()
def test_its_command_serves_with_only_the_units_folders_to_write_to(programs, tmp_path):
    Path("/opt/torchd").symlink_to(BUILD)
    Path("/etc/torchd").mkdir()
    shutil.copy(ROOT / "deploy/systemd/config.properties", "/etc/torchd")
    write_mar(tmp_path / "state/m.mar", "def handle(data, context): return data and ['yes']")
    (tmp_path / "cache").mkdir()
    mounts = {
        f"/var/lib/{FIELDS['StateDirectory']}": (tmp_path / "state", False),
        f"/var/cache/{FIELDS['CacheDirectory']}": (tmp_path / "cache", False),
    }
    env = dict(pair.split("=") for pair in FIELDS["Environment"].split())
    command = shlex.split(FIELDS["ExecStart"])
    with Container(tmp_path, command, mounts, env, FIELDS["WorkingDirectory"]) as service:
        service.wait_log("is READY")
        assert service.call_on_loopback(8080, "/predictions/m", "--data", "x") == 200
        assert service.open_ports() == set()
        service.first_process.terminate()
        assert service.process.wait(30) == 0
        assert "WARN" not in service.log
