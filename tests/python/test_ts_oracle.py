"""The less common parts of `ts` behave as TorchServe's own, which is run as a black box."""

import json
import os
import subprocess

import pytest
from harness import ROOT, environment, python_of
from test_ts_names import NAMES

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

BEHAVIOURS = (
    "classes_by_name timing micro_batches otf_requests loaded_service legacy_service "
    "mock_contexts streamed_text"
)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """TorchServe's and ours, from one interpreter that has transformers."""

    def probe(home):
        folder = tmp_path_factory.mktemp("probe")
        names = [f"{module}:{name}" for module in NAMES for name in NAMES[module].split()]
        subprocess.run(
            [python_of("models"), "-B", ROOT / "tests/python/ts_probe.py", folder, *names],
            env={**os.environ, "PYTHONPATH": str(home), "CUDA_VISIBLE_DEVICES": ""},
            check=True,
            timeout=200,
        )
        report = json.loads((folder / "report.json").read_text())
        assert report["home"] == str(home / "ts/__init__.py")
        return report

    site_packages = next(environment("torchserve").glob("lib/*/site-packages"))
    return probe(site_packages), probe(ROOT / "python")


@pytest.mark.parametrize("name", BEHAVIOURS.split())
def test_it_behaves_as_torchserves_does(reports, name):
    theirs, ours = reports
    assert ours[name] == theirs[name]


def test_every_call_that_torchserve_takes_fits_our_signatures(reports):
    theirs, ours = (report["signatures"] for report in reports)
    assert len(theirs) > 40
    for name, parameters in theirs.items():
        # We may have a default where TorchServe has none.
        lenient = [
            our[: len(their)] for their, our in zip(parameters, ours.get(name, []), strict=False)
        ]
        assert (name, lenient, len(ours.get(name, []))) == (name, parameters, len(parameters))
