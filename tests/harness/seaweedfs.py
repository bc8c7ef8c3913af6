"""A real S3-compatible store."""

import contextlib
import datetime
import hashlib
import json
import shutil

from bench import ports
from bench.processes import Command, ProcessTree
from bench.programs import conda_program
from harness.client import request, wait_until
from harness.origin import s3_authorization

KEYS = {"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "very/secret"}


def find_weed():
    return shutil.which("weed") or conda_program("seaweedfs", "weed")


def put_object(port, path, body):
    headers = {
        "host": f"127.0.0.1:{port}",
        "x-amz-date": datetime.datetime.now(datetime.timezone.utc).strftime("%Y%m%dT%H%M%SZ"),
        "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
    }
    signature = s3_authorization("PUT", path, headers, *KEYS.values(), "us-east-1")
    try:
        return request(port, "PUT", path, body, headers={**headers, "Authorization": signature})
    except ConnectionError:
        return None


@contextlib.contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Its port. It wants KEYS, and has a bucket named models. `host` is for isolated tests."""
    port = ports.free_ports(9)
    folder.mkdir()
    credentials = dict(zip(["accessKey", "secretKey"], KEYS.values(), strict=True))
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    args = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 "
    args += f"-s3.config=s3.json -s3.ip.bind={host} -master.volumeSizeLimitMB=16 -s3.port.iceberg=0"
    for i, part in enumerate(["s3", "master", "volume", "filer"]):
        args += f" -{part}.port={port + 2 * i} -{part}.port.grpc={port + 2 * i + 1}"
    with ProcessTree(Command([find_weed(), *args.split()]), folder, grace_s=1) as weed:

        def has_bucket():
            assert not weed.has_exited(), weed.log_tail()
            reply = put_object(port, "/models", b"")
            return reply and reply.status == 200

        wait_until(has_bucket, "SeaweedFS", timeout=120)
        yield port
