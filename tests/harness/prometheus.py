"""A real Prometheus on loopback."""

import contextlib
import json
import subprocess
import urllib.parse

from harness.client import request
from harness.programs import debian_program
from harness.server import free_ports


@contextlib.contextmanager
def prometheus(folder, targets):
    """Scrapes {port: labels} each second. Yields a function that gives a query's results."""
    port = free_ports()
    statics = [{"targets": [f"127.0.0.1:{p}"], "labels": labels} for p, labels in targets.items()]
    job = {"job_name": "torchd", "scrape_interval": "1s", "static_configs": statics}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def ask(expression):
        with contextlib.suppress(ConnectionError):
            reply = request(port, "GET", "/api/v1/query?query=" + urllib.parse.quote(expression))
            if reply.status != 503:
                assert reply.status == 200, f"{expression}: {reply.text}"
                return [(r["metric"], float(r["value"][1])) for r in reply.json()["data"]["result"]]
        return []

    # Debian's defaults are the service's own files.
    command = [
        debian_program("prometheus", "usr/bin/prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield ask
        finally:
            process.terminate()
