"""A command exits 0, and says that all is well, only when that is so."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import wait_until
from local.documents import (
    SLEEPER,
    elsewhere,
    group_of,
    phases,
    processes_in,
    remains,
    resource,
    write,
)

SWEEP = "sweep", "--provider", "local"
WHOLE = {"files": {"a": "1"}, "processes": [SLEEPER]}


@pytest.mark.parametrize("how", [("env",), ("-f", "manifest.yaml"), ("-l", "job=7"), ("--all",)])
def test_a_destroy_on_another_machine_is_no_success(bivy, how):
    bivy.run("create", "-f", write(bivy, resource("env")), "-l", "job=7")
    error = bivy.run("destroy", *how, env=elsewhere(bivy), expect=3).stderr
    assert "no cloud was asked" in error
    assert "bivy list --all-regions" in error
    bivy.run("destroy", *how, "--ignore-not-found", env=elsewhere(bivy))
    assert remains(bivy) != []

    for _ in "once", "and on its tombstone":
        bivy.run("destroy", *how)
    assert remains(bivy) == []


def test_the_commands_that_a_destroy_advises_work(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")), "-l", "job=7")
    error = bivy.run("destroy", "-l", "job=7", env=elsewhere(bivy), expect=3).stderr
    find, remove = re.findall(r"next: +bivy (.*?) +#", error)
    (found,) = bivy.json(*find.split(), "--provider=local")
    bivy.run(*remove.replace("UID", found["uid"]).split())
    assert remains(bivy) == []


def test_a_destroy_takes_what_it_knows_and_says_where_the_rest_is(bivy):
    bivy.run("create", "-f", write(bivy, resource("here")))
    bivy.run("create", "-f", write(bivy, resource("there")), "-n", "team")
    error = bivy.run("destroy", "here", "there", expect=3).stderr
    assert "there: unknown to this store" in error
    assert "alive as team/there" in error
    assert phases(bivy) == {"there": "Ready"}
    assert "passed over the namespaces team" in bivy.run("destroy", "--all").stderr


def test_every_command_takes_a_name_as_status_prints_it(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")), "-n", "team")
    name = bivy.run("status", "-A").stdout.splitlines()[1].split()[0]
    bivy.env["BIVY_NAMESPACE"] = "other"
    for words in (
        ("status", name),
        ("outputs", name),
        ("extend", name, "--ttl", "1h"),
        ("protect", name),
        ("unprotect", name),
        ("finalizer", "add", name, "example.com/a"),
        ("finalizer", "remove", name, "example.com/a"),
        ("destroy", name),
        ("events", name),
    ):
        bivy.run(*words)
    assert remains(bivy) == []
    assert "give only one" in bivy.run("events", name, "-n", "other", expect=2).stderr
    for bad in "a/b/c", "/env", "team/":
        assert "NAMESPACE/NAME" in bivy.run("destroy", bad, expect=2).stderr


def test_events_of_all_namespaces_include_what_is_destroyed(bivy):
    bivy.run("run", "-f", write(bivy, resource("env")), "--", "true")
    assert bivy.json("events", "-A", "env")[-1]["type"] == "Destroyed"
    bivy.run("destroy", "-A", "env")


@pytest.fixture
def swept(bivy):
    """A manifest whose resource the store has as ready, and a sweep from elsewhere has removed."""
    manifest = write(bivy, resource("env", WHOLE))
    bivy.run("create", "-f", manifest)
    bivy.run(*SWEEP, "--uid", group_of(bivy, "env")["uid"], "--delete", env=elsewhere(bivy))
    assert remains(bivy) == []
    return manifest


@pytest.mark.parametrize("words", [("extend", "--ttl", "1h"), ("protect",), ("release",)])
def test_what_is_gone_cannot_be_kept(bivy, swept, words):
    before = bivy.json("status", "env")
    assert "nothing of it is left" in bivy.run(*words, "env", expect=1).stderr
    assert bivy.json("status", "env") == before
    bivy.run("destroy", "env")


def test_a_refresh_does_not_call_it_ready(bivy, swept):
    status = bivy.json("status", "env", "--refresh", expect=1)["status"]
    assert (status["phase"], status["conditions"][0]["status"]) == ("Failed", "False")
    for name in ("env",), ():
        assert (
            "Ready" not in bivy.run("status", *name, "--refresh", expect=1).stdout.split("PART ")[0]
        )


def test_create_makes_it_all_again(bivy, swept):
    bivy.run("create", "-f", swept)
    assert len(processes_in(bivy.root)) == 1
    assert bivy.json("status", "env", "--refresh")["status"]["drift"] == []


@pytest.mark.parametrize("lost", ["file", "process", "directory"])
def test_create_makes_again_what_is_missing_or_dead_and_no_more(bivy, lost):
    manifest = write(bivy, resource("env", WHOLE))
    bivy.run("create", "-f", manifest)
    directory = bivy.root / bivy.json("outputs", "env")["directory"]
    (first,) = processes_in(bivy.root)
    if lost == "process":
        os.kill(first, signal.SIGKILL)
    else:
        (directory / "a").unlink() if lost == "file" else shutil.rmtree(directory)
    wait_until(lambda: bivy.run("status", "env", "--refresh", expect=None).returncode)

    bivy.run("create", "-f", manifest)
    assert (directory / "a").read_text() == "1"
    (second,) = processes_in(bivy.root)
    assert (second == first) == (lost == "file")
    bivy.run("destroy", "env")
    assert remains(bivy) == []


@pytest.mark.parametrize("with_state", [False, True])
def test_a_sweep_says_what_it_has_removed(bivy, with_state):
    bivy.run("create", "-f", write(bivy, resource("old"), resource("new")))
    bivy.run("extend", "old", "--ttl", "1ms")
    wait_until(lambda: group_of(bivy, "old")["garbage"])
    env = None if with_state else elsewhere(bivy)

    waiting = bivy.json(*SWEEP, "--settle", "1m", env=env)
    assert {each["name"]: each["verdict"] for each in waiting} == {
        "default/old": "grace",
        "default/new": "live",
    }
    assert "removed" not in bivy.run(*SWEEP, env=env).stdout
    rows = {
        row.split()[1]: row for row in bivy.run(*SWEEP, "--delete", env=env).stdout.splitlines()
    }
    assert rows["default/old"].endswith("  removed")
    assert rows["default/new"].endswith("  left alone")


def test_a_sweep_that_could_not_look_does_not_say_that_it_found_nothing(bivy):
    bivy.root.mkdir(mode=0o777)
    bivy.root.chmod(0o777)
    error = bivy.run(*SWEEP, expect=3).stderr
    assert "nothing found" not in error
    assert "incomplete" in error


def test_resume_waits_for_a_destroy_that_a_stopped_process_holds(bivy):
    document = resource("env", metadata={"finalizers": ["example.com/a"]})
    bivy.run("create", "-f", write(bivy, document))
    holder = bivy.spawn("destroy", "env")
    wait_until(lambda: "finalizer example.com/a" in holder.log)
    holder.send_signal(signal.SIGSTOP)
    error = bivy.run("resume", "--timeout", "300ms", expect=3).stderr
    assert "nothing to resume" not in error
    assert "another bivy process is still at work" in error


@pytest.mark.parametrize("command", [("create", "-f", "manifest.yaml"), ("status",), SWEEP])
def test_a_state_that_is_an_address_is_refused(bivy, command):
    write(bivy, resource("env"))
    for words, env in (("--state", "grpc://host"), None), ((), {"BIVY_STATE": "gs://host/a"}):
        assert "takes a directory" in bivy.run(*command, *words, env=env, expect=2).stderr
    assert not list(bivy.folder.glob("*:"))
    assert remains(bivy) == []


def test_outputs_for_eval_reach_the_programs_that_follow(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")))
    script = 'eval "$(bivy outputs env -o env)"; printenv BIVY_ENV_DIRECTORY'
    seen = subprocess.check_output(["sh", "-c", script], env=bivy.env, text=True)
    assert seen.strip() == bivy.json("outputs", "env")["directory"]


def test_what_is_kept_for_ever_and_gone_is_destroyed_and_not_released(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", destructionPolicy="never")))
    uid = group_of(bivy, "env")["uid"]
    bivy.run(*SWEEP, "--uid", uid, "--force", "--delete", env=elsewhere(bivy))
    assert bivy.json("destroy", "env")[0]["status"]["phase"] == "Destroyed"
