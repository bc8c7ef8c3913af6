"""Past 4 GiB, where zip's sizes and offsets need Zip64."""

import zipfile

import pytest
from harness import BUILD, wait_until

from bench import archives

SIZE = (4 << 30) + 100_000_000


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("archive_format", ["default", "zip-store"])
def test_archive_past_4_gib_is_packed_and_served_whole(launch, tmp_path, ports, archive_format):
    path = archives.pack(BUILD, tmp_path, SIZE, archive_format).path
    try:
        with zipfile.ZipFile(path) as archive:
            assert archive.getinfo("weights.bin").file_size == SIZE
            assert archive.read("words.txt") == b"the end"
            if archive_format == "zip-store":
                assert archive.getinfo("words.txt").header_offset > SIZE
        server = launch(["serve", *ports, path], ports[1])
        wait_until(lambda: "is READY" in server.log, "the model", timeout=600)
        assert archives.is_whole(server.predict("big").body, SIZE)
    finally:
        path.unlink()
