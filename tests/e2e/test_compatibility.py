"""What CONTRIBUTING.md promises: no name goes, and what a release has stored still opens."""

import pytest
from harness import ROOT, promised

ARCHIVES = sorted((ROOT / "tests/fixtures/archives").iterdir())


def test_no_promised_name_has_gone():
    assert "setting --model-store" in promised.promised()
    assert sorted(promised.promised() - promised.current()) == []


@pytest.mark.parametrize("path", [a for a in ARCHIVES if a.suffix != ".war"], ids=lambda a: a.name)
def test_stored_model_archive_serves(serve, path):
    server = serve(path)
    assert server.predict("stored/1.5", "x").text == "kept"
    assert server.describe("stored")["batchSize"] == 3


@pytest.mark.parametrize("path", [a for a in ARCHIVES if a.suffix == ".war"], ids=lambda a: a.name)
def test_stored_workflow_archive_serves(serve, path):
    assert serve(path).infer("POST", "/wfpredict/flow", "x").text == "KEPT"
