"""Runs the targets of tests/fuzz under libFuzzer, ASan and UBSan, and fails on a finding.

A run starts from the committed corpus and from what earlier runs left in the build folder. Its
length is CPU time, so a busy machine makes it slower but no shallower.
"""

import argparse
import json
import os
import re
import signal
import string
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

ROOT = Path(__file__).resolve().parent.parent
FUZZ = ROOT / "tests/fuzz"
# Each target's parsers. Their short strings are its dictionary, and --lines counts in them.
SOURCES = {
    "properties": "src/config/properties.c src/config/keys.c src/base/text.c",
    "frames": "src/wire/wire.c src/model/frames.c src/metrics/reported.c",
    "grpc": "src/grpc/framing.c src/grpc/head.c src/grpc/status.c src/base/gzip.c",
    "oip": "src/tensor/oip_read.c",
    "npy": "src/tensor/npy.c",
    "saved": "src/saved/*",
    "checkpoint": "runtimes/llama/checkpoint.c runtimes/llama2c/*",
    "manifest": "src/archive/manifest.c src/archive/war.c src/base/json_load.c",
    "archive": "src/archive/unpack.c src/archive/names.c",
    "front": "src/net/form.c src/net/multipart.c src/base/url.c src/base/json.c src/trace/context.c"
    " src/grpc/message.c src/api/grpc_contents.c src/api/grpc_infer_*.c",
    "inputs": "src/worker/job.c src/tensor/json_read.c src/language/ask.c src/language/messages.c",
    "documents": "src/config/yaml*.c src/config/per_model.c src/config/snapshot.c"
    " src/workflow/spec.c src/metrics/catalog_file.c src/worker/labels.c"
    " runtimes/aoti/names.c runtimes/aoti/inputs.c",
}
# Where more of a target's words are.
TABLES = {
    "properties": "src/config/rows/* src/config/settings.c",
    "oip": "src/tensor/dtype.c",
    "manifest": "src/archive/runner.c",
    "front": "src/tensor/dtype.c",
    "documents": "src/config/rows/model.def",
}
GENERATED = "# The rest is written by scripts/fuzz.py --merge. Seeds and past findings go above.\n"
PLAIN = string.punctuation.replace("%", "") + " "
# fuzz.c limits CPU time. By the wall clock, any input is slow on a busy machine.
FLAGS = ["-max_len=2048", "-timeout=1200", "-report_slow_units=1200", "-rss_limit_mb=2560"]
FOR_FUZZING = "CMAKE_C_COMPILER=clang CMAKE_CXX_COMPILER=clang++ TORCHD_FUZZ=ON TORCHD_SANITIZE=ON"
FOR_LINES = "CMAKE_BUILD_TYPE=Debug CMAKE_C_FLAGS=--coverage CMAKE_EXE_LINKER_FLAGS=--coverage"
FOR_LINES += " TORCHD_TESTS=ON"
QUIET = "CMAKE_TARGET_MESSAGES=OFF CMAKE_RULE_MESSAGES=OFF"


def files_of(patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in sorted(ROOT.glob(pattern))]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def line_of(data: bytes) -> str:
    return re.sub(" $", "%20", quote_from_bytes(data, PLAIN)) + "\n"


@dataclass
class Target:
    name: str
    build: Path

    @property
    def work(self) -> Path:
        return self.build / "runs" / self.name

    @property
    def corpus(self) -> Path:
        return FUZZ / "corpus" / f"{self.name}.txt"

    def start(self, scratch: str, log: str, *args: object) -> subprocess.Popen[bytes]:
        command = [self.build / "fuzz" / self.name, *FLAGS, f"-artifact_prefix={self.work}/", *args]
        with (self.work / log).open("wb") as output:
            env = {**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"}
            return subprocess.Popen(list(map(str, command)), stderr=output, env=env)

    def unpack(self, text: str, folder: Path) -> Path:
        folder.mkdir()
        for number, line in enumerate(text.splitlines(), 1):
            if line and not line.startswith("#"):
                (folder / f"line-{number}").write_bytes(unquote_to_bytes(line))
        return folder

    def dictionary(self, path: Path) -> Path:
        words = set()
        for source in files_of(f"{SOURCES[self.name]} {TABLES.get(self.name, '')}"):
            code = re.sub(r"#include.*|'\\?\"'", "", source.read_text())
            words |= set(re.findall(r'"((?:[^"\\\n]|\\.)*)"', code))
        short = sorted(word for word in words if re.fullmatch(r"[!#$&-\[\]-~]{2,48}", word))
        path.write_text("".join(f'"{word}"\n' for word in short))
        return path

    def fuzz(self, seconds: float, scratch: str) -> bool:
        seeds = self.unpack(self.corpus.read_text(), Path(scratch, "seeds"))
        words = self.dictionary(Path(scratch, "words"))
        flags = ["-print_final_stats=1", "-print_funcs=0", "-reload=0", "-len_control=20"]
        flags += ["-entropic_scale_per_exec_time=1", f"-dict={words}"]
        process = self.start(scratch, "log", *flags, self.work / "found", seeds)
        used = 0.0
        while process.poll() is None and (used := cpu_seconds(process.pid)) < seconds:
            time.sleep(0.5)
        process.send_signal(signal.SIGUSR1)  # it ends after the input at hand
        clean = process.wait() == 0
        log = (self.work / "log").read_text(errors="replace")
        runs = re.findall(r"number_of_executed_units: (\d+)", log) or ["0"]
        edges = re.findall(r" cov: (\d+)", log) or ["0"]
        row = f"{self.name:<12}{used:>8.0f}{int(runs[0]):>14,}{int(edges[-1]):>12,}  "
        print(row + ("none" if clean else f"see {self.work / 'log'}"), flush=True)
        for culprit in re.findall(r"Test unit written to (\S+)", log):
            print(f"  for {self.corpus.name}: {line_of(Path(culprit).read_bytes())}", flush=True)
        return clean

    def show_lines(self) -> None:
        """How much of its parsers' files the committed corpus runs."""
        for counts in self.build.rglob("*.gcda"):
            counts.unlink()
        replay = [self.build / "fuzz" / self.name, self.corpus]
        subprocess.run(replay, stderr=subprocess.DEVNULL, check=True)
        sources = [str(path.relative_to(ROOT)) for path in files_of(SOURCES[self.name])]
        gcov = ["gcov", "--stdout", "--json-format", *map(str, self.build.rglob("*.gcda"))]
        hit = total = 0
        for document in subprocess.check_output(gcov).splitlines():
            for file in json.loads(document)["files"]:
                if file["file"].endswith(tuple(sources)):
                    hit += sum(line["count"] > 0 for line in file["lines"])
                    total += len(file["lines"])
        print(f"{self.name:<12}{hit:>5} of {total:>4} lines  {hit / total:4.0%}")

    def merge(self, scratch: str) -> bool:
        """Adds to the seeds the fewest and shortest inputs that reach every edge reached so far."""
        fixed, _, generated = self.corpus.read_text().partition(GENERATED)
        kept = self.unpack(fixed, Path(scratch, "kept"))
        old = self.unpack(generated, Path(scratch, "old"))
        flags = ["-set_cover_merge=1", "-use_counters=0"]
        if self.start(scratch, "merge.log", *flags, kept, old, self.work / "found").wait():
            print(f"{self.name}: cannot merge; see {self.work / 'merge.log'}")
            return False
        added = [path for path in kept.iterdir() if not path.name.startswith("line-")]
        lines = sorted(line_of(path.read_bytes()) for path in added)
        self.corpus.write_text(
            fixed + GENERATED + "".join(line for line in lines if line[0] != "#")
        )
        return True


def compile_targets(build: Path, names: list[str], jobs: int, settings: str) -> None:
    subprocess.run([ROOT / "scripts/deps.sh", "build", "unit", "fuzz"], check=True)
    options = [f"-D{setting}" for setting in f"{settings} {QUIET}".split()]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], stdout=subprocess.PIPE, check=True)
    env = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
    targets = [f"fuzz_{name}" for name in names]
    command = ["cmake", "--build", str(build), "--parallel", str(jobs), "--target", *targets]
    subprocess.run(command, env=env, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SOURCES)}; all by default")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each, or 0")
    parser.add_argument("--merge", action="store_true", help="then update tests/fuzz/corpus")
    parser.add_argument("--lines", action="store_true", help="only show the corpus's line coverage")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    parser.add_argument("--build", type=Path, default=ROOT / "build-fuzz", help="the build folder")
    parser.add_argument("--as-built", action="store_true", help="do not build first")
    args = parser.parse_args()
    names = args.targets or list(SOURCES)
    if unknown := set(names) - set(SOURCES):
        parser.error(f"no target is called {', '.join(unknown)}; choose from {', '.join(SOURCES)}")
    if args.lines:
        compile_targets(args.build / "lines", names, args.jobs, FOR_LINES)
        for name in names:
            Target(name, args.build / "lines").show_lines()
        return 0
    if not args.as_built:
        compile_targets(args.build, names, args.jobs, FOR_FUZZING)

    def run(name: str) -> bool:
        target = Target(name, args.build.resolve())
        (target.work / "found").mkdir(parents=True, exist_ok=True)
        # Some targets write files for each input, which is many times faster in memory.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        with tempfile.TemporaryDirectory(dir=memory) as scratch:
            clean = not args.seconds or target.fuzz(args.seconds, scratch)
            return clean and (not args.merge or target.merge(scratch))

    if args.seconds:
        print(f"{'target':<12}{'CPU s':>8}{'inputs':>14}{'edges':>12}  findings", flush=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(run, names))) else 1


if __name__ == "__main__":
    sys.exit(main())
