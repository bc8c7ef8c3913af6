"""Follows a Markdown page as its reader would, in one shell, with a loopback of its own.

- The commands of each `sh` block run in order, and each must succeed; an HTTP error fails curl.
- `torchd serve` stands for another terminal: it must get ready, and runs until the next one.
- A block that touches an `sh` block shows what its last command prints, which may be an HTTP
  error. `...` stands for any text, and white space is not compared.
- A block whose first line is a comment with a file's name, such as `# shout.py`, is that file.
"""

import re
import shlex
import shutil
import subprocess

from harness import markdown
from harness.isolation import contained
from harness.server import BUILD, ROOT, torchd_env

SHELLS = ("sh", "bash", "shell", "console")
_FILE_NAME = re.compile(r"(?:#|/\*) ([\w-]+\.\w+)(?: \*/)?\n")
_SERVE = re.compile(r"(\S*/)?torchd serve ")
_CURL_HTTP_ERROR = 22
_PRELUDE = """
set -eo pipefail
server=
stop_server() { [ -z "$server" ] || { kill "$server"; wait "$server"; }; }
await_server() {
    server=$!
    until curl localhost:8080/v2/health/ready &>/dev/null; do kill -0 "$server"; sleep 0.02; done
}
"""


def commands(block):
    """A command goes on for as long as bash finds it unfinished."""
    found, pending = [], ""
    for line in block.splitlines(keepends=True):
        pending += line
        if line.endswith("\\\n"):
            continue
        parsed = subprocess.run(["bash", "-n"], input=pending, capture_output=True, text=True)
        if not parsed.stderr:
            found.append(pending.strip())
            pending = ""
    assert not pending, f"bash cannot read: {pending}"
    return [command for command in found if command]


def matches(shown, printed):
    parts = (re.escape(part) for part in "".join(shown.split()).split("..."))
    return re.fullmatch(".*".join(parts), "".join(printed.split())) is not None


def _steps(text, exempt):
    """Each command, with the output that the page shows for it or None."""
    steps, unused, has_run = [], set(exempt), False
    for block in markdown.blocks(text):
        if block.language in SHELLS:
            names = {name for name in exempt if block.text.startswith(name)}
            unused -= names
            if not names:
                steps += [(command, None) for command in commands(block.text)]
        elif block.touches_previous:
            assert has_run, f"no command that runs prints this:\n{block.text}"
            steps[-1] = (steps[-1][0], block.text)
        elif name := _FILE_NAME.match(block.text):
            steps.append((f"printf %s {shlex.quote(block.text)} >{name[1]}", None))
        has_run = block.language in SHELLS and not names
    assert not unused, f"no block starts with {unused}"
    return steps


def _script(steps, notes):
    lines = [_PRELUDE]
    for number, (command, shown) in enumerate(steps):
        note = shlex.quote(str(notes / str(number)))
        line = f"{{ {command}\n}} >{note}.out 2>{note}.err"
        if _SERVE.match(command):
            line = f"stop_server\n{{ exec {command}\n}} >{note}.out 2>{note}.err &\nawait_server"
        elif shown and command.startswith("curl "):
            line += f" || [ $? = {_CURL_HTTP_ERROR} ]"
        lines.append(line)
    return "\n".join([*lines, "stop_server\n"])


def follow(text, folder, environment, exempt=(), env=None, programs=BUILD / "bin"):
    """Runs the page in `folder`/work, which gets a copy of the examples.

    `environment` is the active Python environment, and `exempt` the first words of the blocks to
    leave out. Returns that working folder.
    """
    work, notes = folder / "work", folder / "notes"
    shutil.copytree(ROOT / "examples", work / "examples", dirs_exist_ok=True)
    notes.mkdir()
    (notes / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy = *\n")
    steps = _steps(text, exempt)
    assert steps, "the page has nothing to run"
    (notes / "script").write_text(_script(steps, notes))

    variables = torchd_env(folder, {"TORCHD_PYTHON": None, "CURL_HOME": notes, **(env or {})})
    variables["PATH"] = f"{programs}:{environment}/bin:{variables['PATH']}"
    variables["no_proxy"] = "*"
    done = subprocess.run(
        contained(notes, shutil.which("bash"), notes / "script"),
        cwd=work,
        env=variables,
        stdin=subprocess.DEVNULL,
    )

    printed = {}
    for number, (command, _) in enumerate(steps):
        if (out := notes / f"{number}.out").exists():
            printed[number] = out.read_text(errors="replace")
            errors = out.with_suffix(".err").read_text(errors="replace")
            print(f"$ {command}\n{printed[number][-5000:]}{errors[-5000:]}")
    assert done.returncode == 0, f"this failed: {steps[max(printed, default=0)][0]}"
    for number, (command, shown) in enumerate(steps):
        assert shown is None or matches(shown, printed[number]), (
            f"{command}\nprints\n{printed[number]}\nbut the page shows\n{shown}"
        )
    return work
