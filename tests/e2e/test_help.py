"""Help, mistakes on the command line, the man page and shell completion."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT, TORCHD, free_ports, run_torchd
from harness.commands import run_ours, run_program
from harness.terminal import Terminal, run_on_terminal

SHARE = BUILD / "share"
PAGE = (ROOT / "docs/commands.md").read_text()
COMMANDS = re.findall(r"^## `torchd (\w+)`", PAGE, re.MULTILINE)
LINKS = ["torchserve", "torch-model-archiver", "torch-workflow-archiver"]


def test_commands_page_is_the_tables_output(tmp_path):
    assert run_torchd(tmp_path, "reference", "commands").stdout == PAGE


def test_overview_lists_every_command(tmp_path):
    overview = run_ours(tmp_path, "torchd --help")
    assert re.findall(r"^  (\w+)  ", overview.stdout, re.MULTILINE) == COMMANDS
    assert {"serve", "models", "predict"} < set(COMMANDS)
    for line, status in [("torchd", 2), ("torchd help", 0), ("torchd -h", 0)]:
        done = run_ours(tmp_path, line)
        assert (done.returncode, done.stdout) == (status, overview.stdout)


@pytest.mark.parametrize("name", COMMANDS + LINKS)
def test_help_is_short_has_examples_and_is_the_same_by_every_way(tmp_path, name):
    title = name if name in LINKS else f"torchd {name}"
    ways = [f"torchd help {name}", f"{title} --help", f"{title} -h"]
    answers = [run_ours(tmp_path, way) for way in ways]
    text = answers[0].stdout
    assert [(done.returncode, done.stdout, done.stderr) for done in answers] == [(0, text, "")] * 3
    assert text.startswith(f"usage: {title} ") and "\nExamples:\n  # " in text
    assert len(text.splitlines()) <= 50
    assert [line for line in text.splitlines()[1:] if len(line) > 80] == []


def test_all_flags_are_in_the_long_help_and_the_man_page(tmp_path):
    flags = set(
        re.findall(r"^\| (?:`\w+`)? \| `(--[\w-]+)", run_torchd(tmp_path, "reference").stdout, re.M)
    )
    assert len(flags) > 60
    long_help = run_torchd(tmp_path, "help", "torchserve", "--all").stdout
    assert flags - set(re.findall(r"^  (--[\w-]+)", long_help, re.M)) == {"--help"}
    shown = run_program("mandoc", tmp_path, ["-T", "ascii", SHARE / "man/man1/torchd.1"])
    text = re.sub(".\b", "", shown.stdout)
    assert flags <= set(re.findall(r"--[\w-]+", text))
    assert "torchd predict iris --version 2.0 --data '[[5, 3, 1, 0]]'" in text


def test_man_page_is_well_formed(tmp_path):
    done = run_program(
        "mandoc", tmp_path, ["-T", "lint", "-W", "warning", SHARE / "man/man1/torchd.1"]
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "message", "topic"),
    [
        ("sevre m.onnx --workers 2", "unknown command 'sevre'; did you mean serve?", ""),
        ("stop", "unknown command 'stop'; did you mean --stop?", ""),
        ("banana", "unknown command 'banana'", ""),
        ("m.onnx", "unknown command 'm.onnx'; to serve a model, use 'torchd serve m.onnx'", ""),
        ("help predcit", "unknown command 'predcit'; did you mean predict?", "help "),
        ("serve m --batch 2", "unknown flag --batch; did you mean --batch-size?", "serve "),
        ("check m --inptu a", "unknown flag --inptu; did you mean --input?", "check "),
        ("check m --pyhton a", "unknown flag --pyhton; did you mean --python?", "check "),
        ("bench m --second 1", "unknown flag --second; did you mean --seconds?", "bench "),
        ("config --jsno", "unknown flag --jsno; did you mean --json?", "config "),
        ("export m --fromat onnx", "unknown flag --fromat; did you mean --format?", "export "),
        ("archive --hadnler h", "unknown flag --hadnler; did you mean --handler?", "archive "),
        ("models --jsno", "unknown flag --jsno; did you mean --json?", "models "),
        ("models --json=yes", "--json takes no value", "models "),
        ("models a b", "unexpected 'b'", "models "),
        ("predict", "predict needs a MODEL", "predict "),
        ("predict m --data", "--data needs a value", "predict "),
        (
            "predict m --data -x",
            "--data needs a value; write one that starts with a dash as --data=TEXT",
            "predict ",
        ),
        ("completion", "completion needs bash, zsh or fish", "completion "),
        ("completion csh", "completion takes bash, zsh or fish, not 'csh'", "completion "),
        ("doctor --start", "doctor runs in the foreground; leave out --start", "doctor "),
        ("doctor --stop", "doctor runs in the foreground; leave out --stop", "doctor "),
        ("serve m --start", "serve runs in the foreground; leave out --start", "serve "),
        ("check m --stop", "check runs in the foreground; leave out --stop", "check "),
        ("config --stop", "config runs in the foreground; leave out --stop", "config "),
        (
            "check m --content-type a/b",
            "--content-type needs an --input, whose type it is",
            "check ",
        ),
        (
            "check m --tolerance 1e-5",
            "--tolerance needs --against, a server to compare with",
            "check ",
        ),
        ("doctor now", "unexpected 'now'", "doctor "),
    ],
)
def test_mistake_has_status_2_a_mend_and_the_way_to_its_help(tmp_path, line, message, topic):
    done = run_ours(tmp_path, f"torchd {line}")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"torchd: {message}\nSee 'torchd {topic}--help'.\n"


@pytest.mark.parametrize(
    "line",
    ["check m --input none", "bench m --input none", "export none", "predict m none --url unix:s"],
)
def test_missing_file_has_status_1(tmp_path, line):
    done = run_ours(tmp_path, f"torchd {line}")
    assert (done.returncode, done.stderr.startswith("torchd: "), "none" in done.stderr) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("command", ["help", "reference", "config"])
def test_output_that_cannot_be_written_is_a_failure(tmp_path, command):
    done = run_program("sh", tmp_path, ["-c", f'"$0" {command} >/dev/full', TORCHD])
    assert done.returncode == 1
    assert "torchd: cannot write to standard output" in done.stderr


def test_server_does_not_load_libcurl():
    needed = subprocess.run(["ldd", TORCHD], capture_output=True, text=True, check=True).stdout
    assert "libuv" in needed and "libcurl" not in needed


# What is typed before Tab, and what the line then is.
COMPLETIONS = {
    "torchd pred": "torchd predict",
    "torchd --sto": "torchd --stop",
    "torchd help doc": "torchd help doctor",
    "torchd serve --max-batch-d": "torchd serve --max-batch-delay",
    "torchd serve --log-level deb": "torchd serve --log-level debug",
    "torchd serve --log-level=deb": "torchd serve --log-level=debug",
    "torchd serve --workers 2 kit": "torchd serve --workers 2 kitten.jpg",
    "torchd serve --model-store sto": "torchd serve --model-store store/",
    "torchd check --input=kit": "torchd check --input=kitten.jpg",
    "torchd --start --models a kit": "torchd --start --models a kitten.jpg",
    "torchd predict kit": "torchd predict kit",
    "torchd predict m kit": "torchd predict m kitten.jpg",
    "torchd predict --url http://a:1 m kit": "torchd predict --url http://a:1 m kitten.jpg",
    "torchd check --input m=kit": "torchd check --input m=kitten.jpg",
    "torchd compat unl": "torchd compat unlink",
    "torchd archive --archive-format z": "torchd archive --archive-format zip-store",
}
# Ctrl-T prints the line between two marks, and clears it.
BASH = """bind -x '"\\C-t": echo "<$READLINE_LINE>"; READLINE_LINE='"""
ZSH = "show() { print -r \"<$BUFFER>\"; BUFFER=; }; zle -N show; bindkey -e; bindkey '^T' show"
FISH = 'bind \\ct \'echo "<"(commandline)">"; commandline ""\''
COMPINIT = "autoload compinit; compinit -u -D"
SHELLS = {
    "bash": ("bash --norc", f"source <(torchd completion bash); {BASH}"),
    "zsh": ("zsh -f", f"{COMPINIT}; source <(torchd completion zsh); {ZSH}"),
    "zsh-installed": ("zsh -f", f"fpath+={SHARE}/zsh/site-functions; {COMPINIT}; {ZSH}"),
    "fish": ("fish --no-config", f"torchd completion fish | source; {FISH}"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_the_real_shell(tmp_path, shell):
    (tmp_path / "store").mkdir()
    (tmp_path / "kitten.jpg").touch()
    command, setup = SHELLS[shell]
    env = {"PATH": f"{TORCHD.parent}:/usr/bin:/bin", "HOME": tmp_path / "tmp", "TERM": "dumb"}
    lines = {}
    with Terminal(tmp_path, command.split(), env, columns=300) as terminal:
        terminal.type(f"{setup}; echo set''up\n")
        terminal.wait_for("setup")
        for typed in COMPLETIONS:
            since = len(terminal.raw)
            terminal.type(f"{typed}\t\x14")
            lines[typed] = terminal.wait_for("<(torchd.*)>", since)[1].strip()
    assert lines == COMPLETIONS


def test_share_holds_each_shells_script(tmp_path):
    for shell, path in [
        ("bash", "bash-completion/completions/torchd"),
        ("zsh", "zsh/site-functions/_torchd"),
        ("fish", "fish/vendor_completions.d/torchd.fish"),
    ]:
        assert (SHARE / path).read_text() == run_torchd(tmp_path, "completion", shell).stdout


@pytest.mark.parametrize("model", ["nope.onnx", "nope.war"])
def test_failed_start_gives_its_cause_once_on_a_terminal_and_else_last(tmp_path, model):
    args = ["serve", model, "--port", free_ports()]
    cause = run_torchd(tmp_path, *args).stdout.splitlines()[-1].removeprefix("torchd: ")
    shown = run_on_terminal(tmp_path, [TORCHD, *args], columns=300)
    assert model in cause and shown.raw.count(cause) == 1
    assert shown.lines[-1] == "torchd: stopped because of the error above"
    assert shown.process.returncode == 1
