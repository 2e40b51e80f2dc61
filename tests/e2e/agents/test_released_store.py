"""A SQLite store that 0.1.0 wrote opens whole, and its work is finished."""

import contextlib
import json
import sqlite3

import pytest

from agents.driver import resource
from agents.snapshot import Snapshot
from agents.world import World, slow_objects
from harness import BUILD, timestamp, wait_until

FINALIZER = "example.com/logs"
PHASES_AFTERWARDS = {
    "ready": "Ready",
    "protected": "Ready",
    "failed": "Failed",
    "half-made": "Ready",
    "pending": "Ready",
    "served": "Ready",
    "half-destroyed": "Destroyed",
    "finalizing": "Destroyed",
    "in-run": "Destroyed",
    "tombstone": "Destroyed",
    "half-released": "Released",
}


@pytest.fixture
def snapshot(bivy):
    """After an hour the run's heartbeat has run out, and so has the ttl of `protected`."""
    snapshot = Snapshot("sqlite", bivy.folder, age=3600)
    snapshot.restore_world()
    bivy.state.mkdir(mode=0o700)
    with contextlib.closing(sqlite3.connect(bivy.state / "bivy.db")) as database:
        database.executescript(snapshot.text("store.sql"))
    bivy.env["BIVY_SLOW_CLOUD"] = str(bivy.folder / "cloud")
    bivy.env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests/plugins")
    return snapshot


@pytest.fixture
def shown(snapshot):
    """What 0.1.0 printed of each resource, by its name."""
    return snapshot.json("shown.json")


@pytest.fixture
def daemon(bivy, snapshot):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    with Daemon(bivy) as each:
        yield each


def address(shown, name):
    return f"{shown[name]['status']['metadata']['namespace']}/{name}"


def restricted(value, like):
    """`value` without the fields that `like` lacks, since a later release may print more."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: restricted(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return list(map(restricted, value, like))
    return value


def phases(bivy, shown):
    return {name: bivy.json("status", address(shown, name))["status"]["phase"] for name in shown}


def assert_work_is_finished(bivy, shown, before):
    assert phases(bivy, shown) == PHASES_AFTERWARDS
    world, after = World(bivy.root, "default"), slow_objects(bivy.folder)
    assert (world.names(), world.held()) == ({"ready", "protected", "pending"}, {"protected"})
    assert World(bivy.root, "run").names() == set()
    counts = {name: len(objects) for name, objects in after.items()}
    assert counts == {"half-made": 3, "served": 3, "failed": 1, "half-released": 1}
    for name, objects in after.items():
        assert before[name].keys() <= objects.keys(), f"a part of {name} was made again"
    assert [mark["terms"]["hold"] for mark in after["half-released"].values()] == [True]

    assert world.expiry("ready") is None, "0.1.0 had no default ttl"
    assert world.expiry("pending") == timestamp(shown["half-made"]["status"]["status"]["expires"])
    (file,) = bivy.root.glob("*/id")
    assert file.read_text() in before["half-made"]
    assert not (bivy.folder / "hooks.log").exists(), "a finished hook ran again"


def assert_all_can_be_destroyed(bivy, shown):
    bivy.run("destroy", "protected", expect=2)
    bivy.run("unprotect", "protected")
    bivy.run("destroy", "--all")
    assert (bivy.folder / "hooks.log").read_text() == "ready-hello\n"
    assert set(slow_objects(bivy.folder)) == {"half-released"}
    uid = shown["half-released"]["status"]["metadata"]["uid"]
    bivy.run("sweep", "--provider=slow", "--uid", uid, "--force", "--delete")
    assert (list(bivy.root.iterdir()), slow_objects(bivy.folder)) == ([], {})
    assert bivy.json("status", "-A") == []


def test_each_resource_shows_as_it_did(bivy, shown):
    for name, expected in shown.items():
        where = address(shown, name)
        actual = {"status": bivy.json("status", where), "events": bivy.json("events", where)}
        if "outputs" in expected:
            actual["outputs"] = bivy.json("outputs", where, "--show-secrets")
        assert restricted(actual, expected) == expected
    live = {each["metadata"]["name"] for each in bivy.json("status", "-A")}
    assert live == PHASES_AFTERWARDS.keys() - {"tombstone"}


def test_the_same_manifest_changes_nothing_of_a_ready_resource(bivy, snapshot):
    world = World(bivy.root, "default")
    before = world.marks()
    bivy.run("create", "-f", snapshot.source / "ready.json", "--var", "greeting=hello")
    assert world.marks() == before
    assert [file.read_text() for file in bivy.root.glob("*/index.html")] == ["hello from ready"]


def test_resume_finishes_the_work(bivy, shown):
    before = slow_objects(bivy.folder)
    resume = bivy.spawn("resume")
    wait_until(lambda: FINALIZER in resume.log or resume.poll() is not None)
    assert "finalizing" in World(bivy.root, "default").names()
    bivy.run("finalizer", "remove", "finalizing", FINALIZER)
    resume.finish()
    assert_work_is_finished(bivy, shown, before)
    assert_all_can_be_destroyed(bivy, shown)


@pytest.mark.uses_bivyd
def test_bivyd_finishes_the_work_and_remembers_a_request_id(bivy, shown, daemon):
    before = slow_objects(bivy.folder)
    client = daemon.start("--allow=local,hooks").client()
    waiting = PHASES_AFTERWARDS | {"finalizing": "Destroying"}
    wait_until(lambda: phases(bivy, shown) == waiting, interval=0.5)
    assert "finalizing" in World(bivy.root, "default").names()
    client.RemoveFinalizer(name="finalizing", finalizer=FINALIZER)
    client.wait("finalizing", "DESTROYED")

    spec = {"provider": "slow", "ttl": "1d", "config": {"parts": 3, "latency": "200ms"}}
    manifest = json.dumps([resource("served", **spec)])
    (served,) = client.Create(request_id="job-17", manifest=manifest)["resources"]
    assert served["metadata"]["uid"] == shown["served"]["status"]["metadata"]["uid"]

    assert_work_is_finished(bivy, shown, before)
    daemon.stop()
    assert_all_can_be_destroyed(bivy, shown)
