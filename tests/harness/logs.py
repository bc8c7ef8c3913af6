"""The shapes of TorchServe's log lines, as a log shipper would match them, and ways to read."""

import re

from prometheus_client.parser import text_string_to_metric_families

from harness.client import wait_until

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{3}"
LONG = (
    rf"{TIME} \[(?P<level>DEBUG|INFO |WARN |ERROR)\] (?P<thread>\S+) (?P<logger>\S+) - (?P<text>.*)"
)
_METRIC = (
    rf"{TIME} - (?P<name>\w+)\.(?P<unit>\w+):(?P<value>-?\d+\.\d+(E-?\d+)?)"
    r"\|#(?P<dimensions>[^|]*)\|#hostname:(?P<host>[^,]+),"
)
SHAPES = {
    "ts_log": LONG,
    "model_log": LONG,
    "access_log": rf'{TIME} - /127\.0\.0\.1:\d+ "(?P<request>\S+ \S+ HTTP/1\.[01])" '
    r"(?P<status>\d{3}) \d+",
    "ts_metrics": _METRIC + r"timestamp:\d{10}",
    "model_metrics": _METRIC + r"requestID:(?P<ids>[^:]+),timestamp:\d{10}",
}


def read_log(folder, name):
    """The named parts of each whole line of one of the five files. All must have their shape."""
    path = folder / f"{name}.log"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    matches = [re.fullmatch(SHAPES[name], line) for line in lines]
    assert all(matches), lines[matches.index(None)]
    return [match.groupdict() for match in matches]


def logged(folder, file, /, **parts):
    """Waits for lines that have these parts, and returns them."""
    return wait_until(
        lambda: [line for line in read_log(folder, file) if parts.items() <= line.items()],
        f"{parts} in {file}.log",
    )


def families(text):
    """Those of a /metrics page, as Prometheus's own parser reads them, by the name on the page."""
    names = re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)
    assert len(set(names)) == len(names)
    return dict(zip(names, text_string_to_metric_families(text), strict=True))
