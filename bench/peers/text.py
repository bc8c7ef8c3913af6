"""For the peers that carry no binary bodies."""

import base64
import os
from collections.abc import Callable, Sequence

from bench.peers.work import Work

IN_BASE_64 = ("jpeg", "npy")


def around(work: Work) -> Callable[[Sequence[str]], list[str]]:
    read = base64.b64decode if os.environ["BENCH_WORK"] in IN_BASE_64 else str.encode
    return lambda bodies: [answer.decode() for answer in work([read(body) for body in bodies])]
