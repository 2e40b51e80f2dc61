"""The manual page, and the Tab key in real shells."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import REPOSITORY, wait_until
from local.documents import resource, write
from sdk.tools import run

COMPLETIONS = REPOSITORY / "packaging" / "completions"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source {COMPLETIONS}/bivy.bash"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "bindkey -e; fpath=($PWD $fpath); autoload compinit; compinit -u -D",
    ),
    "fish": (["fish", "--no-config", "-i"], f"source {COMPLETIONS}/bivy.fish"),
}
COMPLETED = {
    "bivy cre": "bivy create",
    "bivy -v --state x fin": "bivy -v --state x finalizer",
    "bivy finalizer rem": "bivy finalizer remove",
    "bivy run --hea": "bivy run --heartbeat",
    "bivy create --log-f": "bivy create --log-format",
    "bivy status -o j": "bivy status -o json",
    "bivy status --output=j": "bivy status --output=json",
    "bivy sweep --provider op": "bivy sweep --provider openstack",
    "bivy create -f mani": "bivy create -f manifest.yaml",
    "bivy create --plugin-dir hom": "bivy create --plugin-dir home",
    "bivy run -f x -- cat mani": "bivy run -f x -- cat manifest.yaml",
    "bivy destroy one we": "bivy destroy one web",
    "bivy -n ot": "bivy -n other",
    "bivy -n other outputs ": "bivy -n other outputs db",
    "bivy --namespace=other events d": "bivy --namespace=other events db",
    "bivy --state elsewhere status we": "bivy --state elsewhere status we",
    "bivy gua": "bivy gua",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(bivy, shell):
    bivy.run("create", "-f", write(bivy, resource("web")))
    bivy.run("create", "-f", write(bivy, resource("db")), "-n", "other")
    (bivy.folder / "_bivy").symlink_to(COMPLETIONS / "bivy.zsh")
    argv, setup = SHELLS[shell]
    results = bivy.write("", "results")

    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = bivy.env | {"TERM": "xterm"}
    process = subprocess.Popen(["setsid", "--ctty", *argv], cwd=bivy.folder, env=env, **streams)

    def enter(keys):
        """Types a line that appends to `results`, and returns what it appended."""
        before = len(results.read_text())
        os.write(keyboard, f"{keys} >>results\n".encode())

        def appended():
            while select.select([keyboard], [], [], 0)[0]:
                os.read(keyboard, 65536)
            return results.read_text()[before:]

        return wait_until(appended).strip()

    try:
        enter(f"{setup}; echo ready")
        # After the Tab, Ctrl-A and Ctrl-E make the line the arguments of echo.
        completed = {typed: enter(f"{typed}\t\x01echo \x05") for typed in COMPLETED}
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)
    # Shells differ in whether a directory keeps its slash.
    assert {typed: line.rstrip("/") for typed, line in completed.items()} == COMPLETED
    assert not (bivy.folder / "elsewhere").exists()


def test_the_manual_has_every_command_and_flag_that_help_has(bivy):
    page = bivy.write(bivy.run("manual").stdout, "bivy.1")
    text = re.sub(".\b", "", run("mandoc", "-Tascii", "-Werror", page, cwd=bivy.folder))
    sections = dict(re.findall(r"^   (bivy[a-z ]*)\n(.*?)(?=^ {0,3}\S)", text, re.M | re.S))
    sections["bivy"] = text.partition("\nCOMMANDS\n")[0]

    def check(*command):
        usage = bivy.run(*command, "--help").stdout.partition("Examples:")[0]
        section = sections.pop(" ".join(["bivy", *command]))
        for flag in set(re.findall(r"--[a-z-]+", usage)) - {"--help"}:
            assert flag in section, command
        for name in re.findall(r"^  ([a-z]+)[ ,]", usage.partition("Subcommands:")[2], re.M):
            check(*command, name)

    check()
    assert sections == {}
