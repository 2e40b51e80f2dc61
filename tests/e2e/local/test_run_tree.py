"""What `bivy run` does about the processes of its command, and about runs within runs."""

import os
import pty
import select
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import PATIENCE, PROGRAM, wait_until
from local.documents import (
    SLEEPER,
    group_of,
    is_running,
    lifetime,
    pid_in,
    processes_in,
    remains,
    resource,
    start_run,
    write,
)

STRAYS = (
    "sleep 600 & echo $! > child; (setsid sleep 600 & echo $! > daemon); "
    "sh -c 'echo $$ > stopped; kill -STOP $$' & "
    "until [ -s stopped ]; do sleep 0.01; done; touch running; "
)
NAMES = "child", "daemon", "stopped"


@pytest.fixture
def strays(bivy):
    """The pids of STRAYS. None outlives the test."""
    pids = []

    def read():
        pids.extend(pid_in(bivy.folder / name) for name in NAMES)
        return pids

    yield read
    for pid in filter(is_running, pids):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("ending", ["exit", "cancel", "expiry"])
def test_the_whole_tree_ends_before_the_teardown(bivy, strays, ending):
    check = (
        "for pid in $(cat child daemon stopped); do kill -0 $pid && touch alive; done; touch ran"
    )
    hooks = {"preDestroy": [{"name": "check", "command": ["sh", "-c", check]}]}
    rest = {"exit": "exit 4", "cancel": "wait", "expiry": "bivy extend env --ttl 1ms; wait"}[ending]
    process = start_run(bivy, script=STRAYS + rest, hooks=hooks)
    pids = strays()
    if ending == "cancel":
        process.terminate()
    process.finish(expect={"exit": 4, "cancel": 143, "expiry": 125}[ending])
    assert not any(map(is_running, pids))
    assert (bivy.folder / "ran").exists()
    assert not (bivy.folder / "alive").exists()


def test_the_tree_ends_when_run_is_killed(bivy, strays):
    process = start_run(bivy, script=STRAYS + "wait")
    pids = strays()
    process.kill()
    wait_until(lambda: not any(map(is_running, pids)), timeout=30)


def test_the_guardian_waits_for_the_tree(bivy):
    hooks = {"preDestroy": [{"name": "note", "command": ["sh", "-c", "echo hook >> order"]}]}
    script = "trap 'sleep 1; echo command >> order; exit' TERM; touch running; sleep 600 & wait"
    start_run(bivy, script=script, hooks=hooks).kill()
    wait_until(lambda: not bivy.guardian_pids())
    assert (bivy.folder / "order").read_text().split() == ["command", "hook"]


def test_a_signal_for_the_process_group_reaches_a_child_once(bivy):
    child = (
        "trap 'echo >> count' TERM; touch running; until [ -e stop ]; do sleep 0.01 & wait; done"
    )
    script = f"trap ':' TERM; sh -c {shlex.quote(child)}"
    words = "run", "-f", write(bivy, resource("env")), "--", "sh", "-c", script
    process = bivy.spawn(*words, start_new_session=True)
    wait_until((bivy.folder / "running").exists)
    os.killpg(process.pid, signal.SIGTERM)
    wait_until((bivy.folder / "count").exists)
    time.sleep(0.5)
    (bivy.folder / "stop").touch()
    process.finish(expect=None)
    assert (bivy.folder / "count").read_text() == "\n"


def test_a_process_that_ignores_sigterm_is_killed(bivy):
    script = "(trap '' TERM; touch running; exec sleep 600) & echo $! > child; "
    process = start_run(bivy, script=script + "until [ -e running ]; do sleep 0.01; done")
    process.finish()
    assert not is_running(pid_in(bivy.folder / "child"))


def test_a_signal_reaches_a_child_that_its_shell_waits_for(bivy):
    script = "trap 'exit 42' TERM; sh -c 'touch running; exec sleep 600'"
    process = start_run(bivy, script=script)
    process.terminate()
    process.finish(expect=42, timeout=30)


def test_the_processes_of_a_resource_are_no_part_of_the_tree(bivy):
    write(bivy, resource("other", {"processes": [SLEEPER]}), name="other.yaml")
    start_run(bivy, script="bivy create -f other.yaml -n apart; touch running").finish()
    assert len(processes_in(bivy.root)) == 1
    assert bivy.json("status", "apart/other", "--refresh")["status"]["drift"] == []


@pytest.mark.parametrize("ending", ["exit", "kill", "emptied"])
@pytest.mark.parametrize("late", [("create",), ("create", "-n", "apart"), ("run",)])
def test_nothing_is_created_once_the_run_has_ended(bivy, ending, late):
    script = 'echo "$BIVY_RUN $BIVY_NAMESPACE" > run; touch running; '
    script += {"exit": "", "kill": "exec sleep 600", "emptied": "bivy destroy env"}[ending]
    process = start_run(bivy, script=script)
    if ending == "kill":
        bivy.kill_guardians()
        process.kill()
    process.finish(expect=None)
    before = remains(bivy)

    env = dict(
        zip(("BIVY_RUN", "BIVY_NAMESPACE"), (bivy.folder / "run").read_text().split(), strict=True)
    )
    command = ("--", "true") if late == ("run",) else ()
    manifest = write(bivy, resource("late"))
    result = bivy.run(*late, "-f", manifest, *command, env=env, expect=125 if command else 2)
    assert "has ended" in result.stderr
    assert remains(bivy) == before


def test_a_nested_run_has_the_labels_and_the_ttl_of_the_outer_one(bivy):
    write(bivy, resource("inner"), name="inner.yaml")
    script = "bivy run -f inner.yaml -l step=2 -- sh -c 'touch running; exec sleep 600'"
    process = start_run(bivy, "--ttl", "1h", "-l", "job=7", script=script)
    assert group_of(bivy, "inner")["labels"] == {"job": "7", "step": "2"}
    assert lifetime(bivy, "inner") == 1
    process.terminate()
    process.finish(expect=143)
    wait_until(lambda: not remains(bivy))


def test_commands_are_looked_for_on_the_path_that_they_get(bivy):
    hooks = {"preDestroy": [{"name": "own", "command": ["bivy", "--version"], "onError": "block"}]}
    manifest = write(bivy, resource("env", hooks=hooks))
    env = {"PATH": str(bivy.folder)}
    assert "env" in bivy.run("run", "-f", manifest, "--", "bivy", "status", env=env).stdout
    assert remains(bivy) == []


def test_the_terminal_and_job_control_reach_the_command(bivy):
    manifest = write(bivy, resource("env"))
    script = "echo $$ > pid; trap 'exit 9' INT; while read line; do echo \"got-$line\"; done"
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(bivy.folder)
        os.execve("/bin/bash", ["bash", "--norc", "-i"], bivy.env | {"PS1": "prompt> "})
    screen = b""

    def send(keys, awaited):
        nonlocal screen
        screen = b""
        os.write(terminal, keys.encode())
        while awaited.encode() not in screen:
            assert select.select([terminal], [], [], PATIENCE)[0], screen
            screen += os.read(terminal, 4096)

    try:
        send("", "prompt> ")
        words = [str(PROGRAM), "run", "-f", str(manifest), "--", "sh", "-c", script]
        send(shlex.join(words) + "\n", "env: ready")
        send("one\n", "got-one")
        send("\x1a", "prompt> ")
        assert b"Stopped" in screen
        # Until the command has stopped too, it may still read what is typed for the shell.
        stat = Path(f"/proc/{pid_in(bivy.folder / 'pid')}/stat")
        wait_until(lambda: ") T " in stat.read_text())
        send("fg\n", "manifest.yaml")
        send("two\n", "got-two")
        send("\x03", "prompt> ")
        send('echo "status-$?"\n', "status-9")
    finally:
        os.close(terminal)
        os.kill(pid, signal.SIGHUP)
        os.waitpid(pid, 0)
    assert remains(bivy) == []
