import argparse
import functools
import shutil
import sys
import tempfile
from pathlib import Path

from soak import report
from soak.run import soak


def main():
    parser = argparse.ArgumentParser("python -m soak", description="The soak with faults.")
    parser.add_argument("--requests", type=int, default=5_000_000, help="at least this many")
    parser.add_argument("--seconds", type=int, default=1800, help="fail if it takes longer")
    parser.add_argument("--seed", type=int, default=1, help="orders the requests and the faults")
    parser.add_argument(
        "--no-memory", action="store_true", help="do not judge memory, as under a sanitizer"
    )
    args = parser.parse_args()
    say = functools.partial(print, flush=True)
    folder = Path(tempfile.mkdtemp(prefix="torchd-soak-"))
    say(f"Seed {args.seed}. The server's log is in {folder}, which stays if the soak fails")
    outcome = soak(folder, args.requests, args.seed, args.seconds, not args.no_memory, say)
    say("\n".join(report.lines(outcome)))
    if outcome.problems:
        return 1
    shutil.rmtree(folder)
    return 0


sys.exit(main())
