"""Runs the `console` blocks of the tutorial and the README, and compares the output they show.

A block that follows "save this as `NAME`:" is written to that file. Other blocks are not run:
they install bivy or start moto, for which the test has the build and the AWS lab.
"""

import contextlib
import os
import re
import signal

import pytest

from aws.scene import Scene
from harness import EXAMPLES, REPOSITORY
from local.documents import processes_in, remains
from sdk.tools import run

TUTORIAL = REPOSITORY / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?:(?i:save) this as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)
VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:]{8}Z(, in \w+)?": "TIME",
    r"\b[0-9a-f]{12,32}\b": "ID",
    r"\b\d{5}\b": "PORT",
    r"\b\d+\.\d+\.\d+\b": "VERSION",
    r"(?m)^\[\d\d:\d\d\]": "STAMP",
    r"(?<=[( ])(\d+ms|[\d.]+s|\d+m(\d+s)?)\b": "LENGTH",
    r" +": " ",
}


def stable(output):
    """Returns `output` with a placeholder for each thing that differs from run to run."""
    for pattern, placeholder in VARYING.items():
        output = re.sub(pattern, placeholder, output)
    return output


def shows(shown, output):
    """Returns true if `output` is what the page shows, where `...` stands for any lines."""
    lines = stable(shown).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, stable(output)) is not None


@pytest.fixture
def scene(bivy, proxy, account):
    # The pages use the default folders, and bivy's hints would name any others.
    del bivy.env["BIVY_STATE"], bivy.env["BIVY_LOCAL_ROOT"]
    bivy.env["BIVY_OWNER"] = "you"
    bivy.state = bivy.home / ".local/state/bivy"
    bivy.root = bivy.home / ".local/share/bivy-local"
    yield Scene(bivy, proxy, account)
    for pid in processes_in(bivy.root):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", TUTORIAL], ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows_and_leave_nothing(bivy, scene, page):
    for file, language, text in BLOCK.findall(page.read_text()):
        if file:
            bivy.write(text, file)
        elif language == "console":
            for command, shown in COMMAND.findall(text):
                output = run("bash", "-c", f"exec 2>&1; {command}", cwd=bivy.folder, env=bivy.env)
                output = output.replace(str(bivy.home), "/home/you")
                assert shows(shown, output), f"$ {command}\n{output}\n{page.name} shows:\n{shown}"
    assert scene.accepted("CreateCluster")
    scene.assert_empty()
    assert remains(bivy) == []


def test_the_tutorial_quotes_the_last_step_of_the_workflow():
    *_, (_, _, step) = BLOCK.findall(TUTORIAL.read_text())
    assert "bivy run" in step
    assert (EXAMPLES / "ci" / "test.yaml").read_text().endswith(step)
