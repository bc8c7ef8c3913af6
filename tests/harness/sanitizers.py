"""Fails a test during which any process, however far from it, made a sanitizer's report.

A log is not enough: a worker's output may be filtered or go to a file, a daemon's and a helper's
go nowhere, and a worker that dies is replaced. So the options that every process inherits send
reports to files in one folder, which is looked at after each test and its fixtures.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

# Beside ASan, GCC's UBSan writes only its summary to the file, and the rest to standard error.
OPTIONS = {
    "ASAN_OPTIONS": "log_path='{}/report':log_exe_name=1",
    "UBSAN_OPTIONS": "log_path='{}/report':log_exe_name=1:print_summary=1:report_error_type=1"
    ":print_stacktrace=1",
}
# The files get notices too, such as that a thread ended while leaks were looked for.
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|runtime error: |CHECK failed")
FOLDER = pytest.StashKey[Path]()


def pytest_configure(config):
    folder = config.stash[FOLDER] = Path(tempfile.mkdtemp(prefix="torchd-reports-"))
    folder.chmod(0o1777)  # some tests run a server as another user
    config.add_cleanup(lambda: shutil.rmtree(folder))
    for name, options in OPTIONS.items():
        os.environ[name] = f"{os.environ.get(name, '')}:{options.format(folder)}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    try:
        return (yield)
    finally:
        reports = []
        for path in sorted(item.config.stash[FOLDER].iterdir()):
            if SANITIZER_REPORT.search(text := path.read_text(errors="replace")):
                reports.append(f"A sanitizer wrote {path.name}:\n{text}")
                path.unlink()
        if reports:
            pytest.fail("\n".join(reports), pytrace=False)
