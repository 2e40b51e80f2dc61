"""The commands mean the same with a folder, a bucket and a server."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import timestamp, wait_until
from local.documents import BROKEN, gated, remains, resource, write
from pools.site import NAME

HOUR = 3600


def waiter(site, count, *flags):
    process = site.bivy.spawn("claim", NAME, "-o", "json", *flags)
    wait_until(lambda: site.summary()["waiting"] == count)
    return process


def test_a_claim_takes_the_oldest_member_and_outlives_the_pool(site):
    top = resource("top", {"files": {"base": "${env.directory}"}})
    site.create(resource("env"), top)
    (oldest,) = site.members()
    site.create(resource("env"), top, size=2)
    assert site.terms(oldest)["expires"] == pytest.approx(time.time() + 14 * HOUR, abs=120)

    claim = site.claim("-l", "job=7")
    assert claim["namespace"] == oldest
    assert timestamp(claim["expires"]) == pytest.approx(time.time() + 2 * HOUR, abs=120)
    directories = {name: outputs["directory"] for name, outputs in claim["outputs"].items()}
    assert Path(directories["top"], "base").read_text() == directories["env"]

    site.keep_until(lambda: site.summary()["ready"] == 2 and "job" in site.terms(oldest)["labels"])
    terms = site.terms(oldest)
    assert terms["expires"] == timestamp(claim["expires"])
    assert set(terms["labels"]) == {"job", "bivy.dev/pool", "bivy.dev/owner"}

    site.bivy.run("destroy", "--pool", NAME)
    assert (site.members(), site.bivy.json("pools")) == ({oldest}, [])
    site.bivy.run("claim", NAME, expect=2)
    site.bivy.run("destroy", "--all", "-n", oldest)
    site.bivy.run("destroy", "-f", site.write())
    assert remains(site.bivy) == []


def test_a_member_is_handed_out_only_after_its_post_create_hooks(site, gate):
    script = 'touch "$0.started"; until [ -e "$0" ]; do sleep 0.02; done; touch "$1/seeded"'
    hook = {"name": "seed", "command": ["sh", "-c", script, str(gate), "${env.directory}"]}
    create = site.bivy.spawn(
        "create", "-f", site.write(resource("env", hooks={"postCreate": [hook]}))
    )
    wait_until(gate.with_suffix(".started").exists)
    assert site.summary()["ready"] == 0
    gate.touch()
    create.finish()
    assert Path(site.claim()["outputs"]["env"]["directory"], "seeded").exists()


def test_a_claim_that_outlasts_the_marks_rewrites_them_first(site):
    site.create(resource("env"), resource("top", dependsOn=["env"]))
    claim = site.claim("--ttl", "3d")
    for name in "env", "top":
        assert site.terms(claim["namespace"], name)["expires"] == timestamp(claim["expires"])
    site.bivy.run("extend", f"{claim['namespace']}/env", "--ttl", "5d")
    site.keep_until(lambda: True)
    assert site.terms(claim["namespace"])["expires"] > time.time() + 119 * HOUR


def test_a_claim_ends_at_its_ttl(site):
    site.create(size=0, max=1)
    member = site.claim("--ttl", "1s")["namespace"]
    assert member.startswith(NAME)
    site.keep_until(lambda: not remains(site.bivy))


def test_a_repeat_gets_the_same_member(site):
    site.create(size=2)
    first = site.claim("--request-id", "job-7")
    assert site.claim("--request-id", "job-7") == first
    assert site.claim("--request-id", "job-8")["namespace"] != first["namespace"]


def test_a_repeat_leaves_a_member_that_is_in_use_alone(site):
    site.create(resource("env"), resource("top", dependsOn=["env"]), max=1)
    member = site.claim("--request-id", "job-7")["namespace"]
    site.keep_until(lambda: "bivy.dev/owner" in site.terms(member)["labels"])
    site.bivy.run("extend", f"{member}/top", "--ttl", "5h")
    assert site.claim("--request-id", "job-7")["namespace"] == member
    assert len(site.marks()) == 2


@pytest.mark.parametrize("way", ["folder", "bucket"])
def test_a_repeat_of_a_claim_that_has_ended_is_refused(site, bivy):
    site.create(size=2)
    expires = site.claim("--request-id", "short", "--ttl", "1s")["expires"]
    wait_until(lambda: time.time() > timestamp(expires))
    assert "has ended" in bivy.run("claim", NAME, "--request-id", "short", expect=1).stderr

    member = site.claim("--request-id", "reused")["namespace"]
    bivy.run("destroy", f"{member}/env")
    bivy.run("create", "-f", write(bivy, resource("env", ttl="5h")), "-n", member)
    assert "has ended" in bivy.run("claim", NAME, "--request-id", "reused", expect=1).stderr
    bivy.run("resume")
    assert site.terms(member)["expires"] > time.time() + 4 * HOUR


@pytest.mark.parametrize("way", ["folder"])
def test_the_timeout_of_a_command_fails_no_member(site, bivy, gate):
    file = site.write(resource("env", gated(gate)))
    bivy.run("create", "-f", file, "--timeout", "200ms", expect=3)
    bivy.run("resume", "--timeout", "200ms", expect=3)
    gate.touch()
    bivy.run("resume")
    assert (site.summary()["ready"], Path(f"{gate}.started").read_text()) == (1, "\n")


@pytest.mark.parametrize("way", ["folder"])
def test_a_command_fills_a_busy_pool_once_and_ends(site, bivy, gate):
    filler = bivy.spawn("create", "-f", site.write(resource("env", gated(gate)), max=1))
    wait_until(Path(f"{gate}.started").exists)
    claim = waiter(site, 1)
    gate.touch()
    member = json.loads(claim.finish().stdout)["namespace"]
    gate.unlink()
    bivy.run("destroy", "--all", "-n", member)
    filler.finish()
    assert remains(bivy) == []


def test_a_run_refills_while_its_command_runs_and_then_destroys_its_member(site, gate):
    site.create()
    (member,) = site.members()
    script = f'echo "$BIVY_NAMESPACE"; until [ -e {gate} ]; do sleep 0.02; done; exit 7'
    run = site.bivy.spawn("run", "--pool", NAME, "--heartbeat", "5m", "--", "sh", "-c", script)
    wait_until(lambda: run.output and site.summary()["ready"] == 1)
    wait_until(lambda: site.terms(member)["expires"] < time.time() + 302)
    gate.touch()
    assert run.finish(7).stdout == f"{member}\n"
    assert len(site.members()) == 1
    assert member not in site.members()


def test_a_killed_run_loses_its_member(site):
    site.create(max=1)
    (member,) = site.members()
    run = site.bivy.spawn("run", "--pool", NAME, "--", "sh", "-c", "echo up; exec sleep 600")
    wait_until(lambda: run.output)
    run.kill()
    wait_until(lambda: member not in site.members())


def test_a_failed_run_can_keep_its_member(site):
    site.create(max=1)
    (member,) = site.members()
    site.bivy.run("run", "--pool", NAME, "--keep-failed", "30m", "--", "false", expect=1)
    site.keep_until(lambda: True)
    assert site.terms(member)["expires"] == pytest.approx(time.time() + 1800, abs=120)
    assert (site.summary()["claimed"], site.summary()["state"]) == (1, "AtMax")


def test_waiters_are_served_in_order_and_the_dead_lose_their_place(site):
    site.create(max=1)
    held = site.claim()["namespace"]
    assert "is ready" in site.bivy.run("claim", NAME, "--no-wait", expect=1).stderr
    assert "timed out" in site.bivy.run("claim", NAME, "--timeout", "300ms", expect=1).stderr
    killed, interrupted, first, second = (waiter(site, count) for count in (1, 2, 3, 4))
    killed.kill()
    interrupted.send_signal(signal.SIGINT)
    interrupted.finish(1)
    for process in first, second:
        site.bivy.run("destroy", "--all", "-n", held)
        held = json.loads(process.finish().stdout)["namespace"]
        assert site.members() == {held}


def test_a_destroyed_pool_turns_its_waiters_away(site):
    site.create(max=1)
    site.claim()
    process = waiter(site, 1)
    site.bivy.run("destroy", "--pool", NAME)
    assert "has been destroyed" in process.finish(2).stderr


def test_a_claim_that_gives_up_leaves_its_member_for_the_next(site, gate):
    gate.touch()
    site.create(resource("env", gated(gate)), max=1)
    first = site.claim()["namespace"]
    gate.unlink()
    site.bivy.run("destroy", "--all", "-n", first)
    impatient = site.bivy.spawn("claim", NAME)
    wait_until(lambda: len(Path(f"{gate}.started").read_text()) == 2 and site.summary()["waiting"])
    impatient.terminate()
    impatient.finish(1)
    (half_made,) = site.members()
    gate.touch()
    assert site.claim()["namespace"] == half_made
    assert len(Path(f"{gate}.started").read_text()) == 2


def test_three_failed_fills_stop_the_pool_until_it_is_created_again(site, gate):
    script = f"echo >> {gate}.tries; [ -e {gate} ] && echo up && exec sleep 600"
    process = BROKEN | {"command": ["sh", "-c", script], "readyText": "up"}
    # The rollback is slow, so that the command sees each failure before the keeper does.
    lingers = 'trap "sleep 1; exit" TERM; echo up; sleep 600 & wait'
    slow = {"name": "slow", "command": ["sh", "-c", lingers], "readyText": "up"}
    file = site.write(
        resource("base", {"processes": [slow]}),
        resource("env", {"processes": [process], "files": {"base": "${base.directory}"}}),
    )
    assert "3 failed fills" in site.bivy.run("create", "-f", file, expect=1).stderr
    gate.touch()
    assert "has stopped" in site.bivy.run("claim", NAME, expect=1).stderr
    site.keep_until(lambda: not remains(site.bivy))
    assert (site.summary()["state"], len(Path(f"{gate}.tries").read_text())) == ("Stopped", 3)
    site.bivy.run("create", "-f", file)
    assert site.summary()["failures"] == 0


def test_an_idle_pool_empties_until_the_next_claim(site):
    site.bivy.run("create", "-f", site.write(idleAfter="2s"))
    site.keep_until(lambda: not remains(site.bivy))
    assert site.summary()["state"] == "Idle"
    assert site.claim()["namespace"] in site.members()


def test_a_drifted_member_is_replaced(site):
    site.create(resource("env", {"files": {"a": "1"}}), checkEvery="1s")
    (drifted,) = site.members()
    (file,) = site.bivy.root.glob("*/a")
    file.unlink()
    site.keep_until(lambda: site.members() - {drifted} and drifted not in site.members())


def test_a_member_that_was_destroyed_by_hand_is_not_handed_out(site):
    site.create()
    (member,) = site.members()
    site.bivy.run("destroy", "--all", "-n", member)
    assert site.claim()["namespace"] in site.members() - {member}


def test_a_changed_template_rolls_over_new_before_old(site, gate):
    site.create()
    (old,) = site.members()
    file = site.write(resource("env", gated(gate)))
    process = site.bivy.spawn("create", "-f", file)
    wait_until(Path(f"{gate}.started").exists)
    site.bivy.run("claim", NAME, "--no-wait", expect=1)
    assert old in site.members()
    gate.touch()
    process.finish()
    site.keep_until(lambda: old not in site.members())
    assert "slowLog" in site.claim()["outputs"]["env"]


def test_the_same_template_in_another_order_changes_nothing(site):
    site.create(resource("env", {"files": {"a": "1", "b": "2"}}))
    before = site.members()
    site.create(resource("env", {"files": {"b": "2", "a": "1"}}), claimTtl="1h")
    assert site.members() == before


@pytest.mark.parametrize("way", ["folder"])
def test_a_copy_of_the_store_hands_out_nothing_of_the_original(site, bivy):
    site.create()
    (member,) = site.members()
    shutil.copytree(bivy.state, bivy.folder / "copy")
    on_copy = ("--state", str(bivy.folder / "copy"))
    assert "another copy" in bivy.run("claim", NAME, *on_copy, expect=1).stderr
    shown = bivy.json("pools", NAME, *on_copy)
    assert (shown["state"], shown["ready"]) == ("Stopped", 0)
    assert "another copy" in bivy.run("pools", *on_copy).stderr
    bivy.run("create", "-f", site.write(), *on_copy)
    assert site.claim(*on_copy)["namespace"] != member
    assert site.claim()["namespace"] == member


@pytest.mark.parametrize("way", ["folder"])
def test_a_pool_moves_into_a_bucket_with_its_members(site, bivy, bucket):
    site.create()
    (member,) = site.members()
    bivy.env |= bucket.variables()
    bivy.run("state", "copy", bivy.state, bucket.address)
    assert site.claim("--no-wait")["namespace"] == member
