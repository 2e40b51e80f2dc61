"""When `postCreate` hooks run, and what becomes of a create whose hook does not succeed."""

import os
import shutil
import signal

import pytest

from harness import wait_until
from local.documents import is_running, phases, pid_in, remains, resource, write


def noting(name, script="", *arguments, **fields):
    """A hook that adds its name to the file `ran`, and then runs `script`."""
    command = ["sh", "-c", f"echo {name} >>ran; {script}", *arguments]
    return {"name": name, "command": command, **fields}


def hooked(*hooks, name="env", config=None, **spec):
    return resource(name, config, hooks={"postCreate": list(hooks)}, **spec)


def ran(bivy):
    """The hooks that have run since the last call."""
    file = bivy.folder / "ran"
    names = file.read_text().split() if file.exists() else []
    file.unlink(missing_ok=True)
    return names


def test_a_hook_finds_its_outputs_stored_and_its_resource_not_yet_ready(bivy):
    script = "bivy outputs env directory >stored; bivy status -o json >status"
    bivy.run("create", "-f", write(bivy, hooked(noting("a", script), noting("b"))))
    assert ran(bivy) == ["a", "b"]
    assert (bivy.folder / "stored").read_text() == bivy.run("outputs", "env", "directory").stdout
    assert '"Creating"' in (bivy.folder / "status").read_text()
    assert phases(bivy) == {"env": "Ready"}


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (noting("a", "exit 7"), "hook a failed: exit status 7"),
        (noting("a", "sleep 600", timeout="200ms"), "hook a failed: timed out after 200ms"),
        ({"name": "a", "command": ["./absent"]}, "hook a failed: cannot run ./absent"),
    ],
    ids=["status", "timeout", "absent"],
)
def test_a_failure_rolls_back_and_starts_nothing_more(bivy, hook, message):
    top = hooked(noting("top"), name="top", dependsOn=["env"])
    file = write(bivy, hooked(hook, noting("b")), top)
    assert message in bivy.run("create", "-f", file, expect=1).stderr
    assert set(ran(bivy)) <= {"a"}
    assert remains(bivy) == []


def test_the_timeout_of_the_create_ends_a_hook(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")))
    file = write(bivy, hooked(noting("a", "sleep 600"), timeout="3s"))
    assert "waiting for hook a" in bivy.run("create", "-f", file, expect=None).stderr
    assert phases(bivy) == {"env": "Failed"}


def test_a_kept_failure_goes_on_from_the_hook_that_failed(bivy):
    file = write(bivy, hooked(noting("a"), noting("b", "test -e mended"), onFailure="keep"))
    bivy.run("create", "-f", file, expect=None)
    assert (ran(bivy), phases(bivy)) == (["a", "b"], {"env": "Failed"})
    bivy.write("", "mended")
    bivy.run("create", "-f", file)
    assert (ran(bivy), phases(bivy)) == (["b"], {"env": "Ready"})


def test_a_hook_dies_with_bivy_and_is_the_only_one_to_run_again(bivy):
    slow = noting("b", "test -e pid || { echo $$ >pid; sleep 600; }")
    create = bivy.spawn("create", "-f", write(bivy, hooked(noting("a"), slow)))
    pid = pid_in(bivy.folder / "pid")
    create.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert (ran(bivy), phases(bivy)) == (["a", "b"], {"env": "Creating"})
    bivy.run("resume", cwd="/")
    assert (ran(bivy), phases(bivy)) == (["b"], {"env": "Ready"})


def test_a_destroy_does_not_wait_for_a_hook(bivy):
    create = bivy.spawn("create", "-f", write(bivy, hooked(noting("a", "echo $$ >pid; sleep 600"))))
    pid = pid_in(bivy.folder / "pid")
    bivy.run("destroy", "env")
    create.finish(expect=1)
    wait_until(lambda: not is_running(pid))
    assert remains(bivy) == []


def test_hooks_run_again_only_for_a_changed_command_or_a_new_part(bivy):
    def create(*hooks, flags=(), config=None):
        file = write(bivy, hooked(*hooks, config=config, vars={"set": "small"}))
        bivy.run("create", "-f", file, *flags)
        return ran(bivy)

    a, b, c = noting("a"), noting("b", "", "${var.set}"), noting("c")
    assert create(a, b) == ["a", "b"]
    assert create(a, b | {"timeout": "1h"}) == []
    assert create(a, b, c) == ["c"]
    assert create(a, b, flags=["--var", "set=large"]) == ["a", "b"]
    assert create(a, b) == ["a", "b"]
    assert create(a, noting("b", ":")) == ["a", "b"]
    assert create(a, config={"files": {"new": ""}}) == ["a"]
    shutil.rmtree(bivy.run("outputs", "env", "directory").stdout.strip())
    assert create(a, config={"files": {"new": ""}}, flags=["--replace"]) == ["a"]


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ([noting("a", onError="continue")], "[0].onError: a postCreate hook that fails always"),
        ([noting("a"), noting("a")], "[1].name: another hook has it"),
        ([noting("a", "", "${env.directry}")], 'did you mean "directory"'),
    ],
    ids=["onError", "name", "output"],
)
def test_mistakes_are_refused_before_anything_is_made(bivy, hooks, message):
    assert message in bivy.run("create", "-f", write(bivy, hooked(*hooks)), expect=2).stderr
    assert remains(bivy) == []


def script(bivy, name):
    file = bivy.write(f"#!/bin/sh\necho {name} >>ran\n", name)
    file.chmod(0o755)


def test_a_program_that_is_not_in_the_working_directory_is_taken_from_beside_the_manifest(bivy):
    hooks = [{"name": "a", "command": ["./hook.sh"]}]
    document = resource("env", hooks={"postCreate": hooks, "preDestroy": hooks})
    write(bivy, document, name="team/env.yaml")
    script(bivy, "team/hook.sh")
    bivy.run("create", "-f", "team/env.yaml")
    assert ran(bivy) == ["team/hook.sh"]
    script(bivy, "hook.sh")
    bivy.run("destroy", "env", cwd="/")
    assert ran(bivy) == ["hook.sh"]


def test_a_manifest_may_be_in_a_folder_whose_name_is_not_text(bivy):
    file = write(bivy, resource("env"), name=os.fsdecode(b"caf\xe9/env.yaml"))
    bivy.run("create", "-f", file)
    bivy.run("destroy", "env")
    assert remains(bivy) == []
