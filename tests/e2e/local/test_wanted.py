"""Nothing that is wanted is destroyed."""

import contextlib
import fcntl
import os
import shutil
import signal
import sqlite3
import time

import pytest

from harness import timestamp, wait_until
from local.documents import (
    SLEEPER,
    group_of,
    is_running,
    phases,
    pid_in,
    processes_in,
    remains,
    resource,
    start_run,
    write,
)


def copy_state(bivy):
    """As a CI cache does. Returns the variables that lead to the copy."""
    return {"BIVY_STATE": str(shutil.copytree(bivy.state, bivy.folder / "copy"))}


def await_expiry(bivy, env):
    expires = timestamp(bivy.json("status", "-A", "env", env=env)["status"]["expires"])
    wait_until(lambda: time.time() > expires)


@pytest.mark.parametrize("change", [("protect",), ("release",), ("extend", "--ttl", "1h")])
@pytest.mark.parametrize("command", ["resume", "create"])
def test_a_copy_of_the_state_yields_to_the_marks(bivy, change, command):
    manifest = write(bivy, resource("env", {"files": {"a": "1"}}, ttl="3s"))
    bivy.run("create", "-f", manifest)
    copy = copy_state(bivy)
    bivy.run(*change, "env")
    before = group_of(bivy, "env")
    await_expiry(bivy, copy)

    words = ("create", "-f", manifest) if command == "create" else ("resume",)
    assert "not destroyed: its marks say" in bivy.run(*words, env=copy).stderr
    assert group_of(bivy, "env") == before
    status = bivy.json("status", "env", env=copy)["status"]
    assert (status["phase"], status["held"]) == ("Ready", before["hold"])
    assert "nothing to resume" in bivy.run("resume", env=copy).stderr


def test_a_copy_destroys_what_has_really_expired(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", ttl="2s")))
    copy = copy_state(bivy)
    await_expiry(bivy, copy)
    bivy.run("resume", env=copy)
    assert remains(bivy) == []


@pytest.mark.parametrize("how", ["copy", "no lock file"])
def test_a_store_that_cannot_prove_a_run_dead_leaves_it(bivy, how):
    process = start_run(bivy)
    env = copy_state(bivy) if how == "copy" else (bivy.state / "workers.lock").unlink()
    before = remains(bivy)
    assert "cannot tell whether its run is alive" in bivy.run("resume", env=env).stderr
    assert remains(bivy) == before
    process.terminate()
    process.finish(expect=143)
    assert remains(bivy) == []


def test_a_copy_takes_a_run_once_its_heartbeat_has_stopped(bivy):
    process = start_run(bivy, "--heartbeat", "3s")
    copy = copy_state(bivy)
    await_expiry(bivy, copy)
    bivy.run("resume", env=copy)
    assert remains(bivy) != []

    bivy.kill_guardians()
    process.kill()
    wait_until(lambda: group_of(bivy, "env")["garbage"])
    bivy.run("resume", env=copy)
    assert remains(bivy) == []


@pytest.mark.parametrize("protected", [False, True])
def test_a_release_that_was_killed_costs_nothing(bivy, protected):
    top = resource("top", dependsOn=["base"], protected=protected)
    bivy.run("create", "-f", write(bivy, resource("base", destructionPolicy="never"), top))
    before = remains(bivy)

    # A protected resource has no mark to rewrite, so no lock can stall its release.
    database = bivy.state / "bivy.db"
    root = os.open(bivy.root, os.O_RDONLY)
    fcntl.flock(root, fcntl.LOCK_EX)
    if protected:
        with contextlib.closing(sqlite3.connect(database)) as store, store:
            store.execute(
                "UPDATE resources SET requests = json_set(requests, '$.desired.goal', 'Released')"
                " WHERE name = 'top'"
            )
    else:
        process = bivy.spawn("release", "top")
        wait_until(lambda: b'"goal":"Released"' in releases(database))
        process.kill()
        process.wait()
    os.close(root)

    if protected:
        assert "is protected" in bivy.run("destroy", "top", expect=2).stderr
    bivy.run("destroy", "base")
    assert remains(bivy) == before
    assert phases(bivy) == {}
    assert group_of(bivy, "top")["hold"]


def releases(database):
    with contextlib.closing(sqlite3.connect(database)) as store:
        (requests,) = store.execute("SELECT requests FROM resources WHERE name = 'top'").fetchone()
    return requests.encode()


def hooked(version, script, **hook):
    command = ["sh", "-c", script]
    hooks = {"preDestroy": [{"name": "save", "command": command, **hook}]}
    return resource("env", {"files": {"a": version}}, hooks=hooks)


def test_a_replacement_runs_the_hooks_first_and_the_destroy_runs_them_again(bivy):
    script = 'cat "$BIVY_ENV_DIRECTORY/a" >> saved'
    bivy.run("create", "-f", write(bivy, hooked("1", script)))
    bivy.run("create", "-f", write(bivy, hooked("1", script)), "--replace")
    assert not (bivy.folder / "saved").exists()
    bivy.run("create", "-f", write(bivy, hooked("2", script)), "--replace")
    bivy.run("destroy", "env")
    assert (bivy.folder / "saved").read_text() == "12"


def test_a_blocking_hook_stops_a_replacement(bivy):
    bivy.run("create", "-f", write(bivy, hooked("1", "false", onError="block")))
    changed = write(bivy, hooked("2", "false", onError="block"))
    assert "nothing was replaced" in bivy.run("create", "-f", changed, "--replace", expect=3).stderr
    directory = bivy.json("outputs", "env")["directory"]
    assert (bivy.folder / directory / "a").read_text() == "1"


def test_the_children_of_a_hook_die_with_bivy(bivy):
    document = hooked("1", "sleep 600 & echo $! > child; wait")
    document["spec"]["config"]["processes"] = [SLEEPER]
    bivy.run("create", "-f", write(bivy, document))
    process = bivy.spawn("destroy", "env")
    child = pid_in(bivy.folder / "child")
    process.kill()
    wait_until(lambda: not is_running(child), timeout=20)


def test_a_copy_does_not_write_over_a_hold_or_an_extension(bivy):
    manifest = write(bivy, resource("env", ttl="1h"))
    bivy.run("create", "-f", manifest, "-l", "job=1")
    copy = copy_state(bivy)
    bivy.run("extend", "env", "--ttl", "2d")
    bivy.run("protect", "env")
    before = group_of(bivy, "env")
    bivy.run("create", "-f", manifest, "-l", "job=2", env=copy)
    assert group_of(bivy, "env") == before | {"labels": {"job": "2"}}

    bivy.run("extend", "env", "--ttl", "3d", env=copy)
    assert group_of(bivy, "env")["expires"] > before["expires"]
    assert group_of(bivy, "env")["hold"]
    bivy.run("unprotect", "env", env=copy)
    assert not group_of(bivy, "env")["hold"]


@pytest.mark.parametrize("extended_before", [False, True])
def test_a_copy_does_not_shorten_a_dependent_when_its_dependency_moves(bivy, extended_before):
    top = resource("top", ttl="2h", dependsOn=["base"])
    manifest = write(bivy, resource("base", ttl="1h"), top)
    bivy.run("create", "-f", manifest)
    if extended_before:
        bivy.run("extend", "top", "--ttl", "3h")
    copy = copy_state(bivy)
    bivy.run("extend", "base", "--ttl", "3d")
    bivy.run("extend", "top", "--ttl", "2d")
    before = group_of(bivy, "top")
    bivy.run("create", "-f", manifest, env=copy)
    assert group_of(bivy, "top") == before


def test_a_copy_can_shorten_what_its_original_has_extended(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", ttl="1h")))
    copy = copy_state(bivy)
    bivy.run("extend", "env", "--ttl", "2d")
    bivy.run("extend", "env", "--ttl", "2h", env=copy)
    assert timestamp(group_of(bivy, "env")["expires"]) - time.time() == pytest.approx(7200, abs=600)


def test_a_tombstone_does_not_take_what_a_copy_has_made_again(bivy):
    manifest = write(bivy, resource("env"))
    bivy.run("create", "-f", manifest)
    copy = copy_state(bivy)
    bivy.run("destroy", "env")
    bivy.run("create", "-f", manifest, env=copy)
    bivy.run("sweep", "--provider", "local", "--delete")
    assert remains(bivy) != []


@pytest.mark.parametrize("protected", [False, True])
def test_a_dead_part_goes_only_after_the_hooks_and_if_protected_only_with_leave(bivy, protected):
    document = hooked("1", "touch saved")
    document["spec"] |= {"config": {"processes": [SLEEPER]}, "protected": protected}
    manifest = write(bivy, document)
    bivy.run("create", "-f", manifest)
    os.kill(*processes_in(bivy.root), signal.SIGKILL)
    wait_until(lambda: bivy.run("status", "env", "--refresh", expect=None).returncode)
    if protected:
        assert "pass --replace" in bivy.run("create", "-f", manifest, expect=3).stderr
        assert not (bivy.folder / "saved").exists()
    bivy.run("create", "-f", manifest, *(["--replace"] if protected else []))
    assert (bivy.folder / "saved").exists()
    assert len(processes_in(bivy.root)) == 1


def test_a_create_joins_no_run_that_may_be_dead(bivy):
    process = start_run(bivy, "--heartbeat", "1h")
    copy = copy_state(bivy)
    (member,) = bivy.json("status", "-A")
    process.terminate()
    process.finish(expect=143)
    space = member["metadata"]["namespace"]
    manifest = write(bivy, resource("later", ttl="10h"))
    (later,) = bivy.json("create", "-f", manifest, "-n", space, env=copy)
    assert timestamp(later["status"]["expires"]) > time.time() + 9 * 3600
    bivy.run("destroy", f"{space}/later", env=copy)


def test_a_sweep_takes_no_expired_dependency_from_another_scope(bivy):
    other = bivy.folder / "other"
    there = {"BIVY_LOCAL_ROOT": str(other)}
    bivy.run("create", "-f", write(bivy, resource("base")))
    bivy.run("create", "-f", write(bivy, resource("top", dependsOn=["base"])), env=there)
    bivy.run("extend", "base", "--ttl", "1s")
    sweep = "sweep", "--provider", "local"
    wait_until(lambda: bivy.json(*sweep, env=there)[0]["garbage"])
    bivy.run(*sweep, "--delete", env=there)
    assert phases(bivy) == {"base": "Ready"}
