"""bivyd is safe by default, and answers OK only when that is true."""

import contextlib
import hashlib
import json
import shutil
import socket

import pytest

from bivyd import phase_of, slow
from harness import timestamp, wait_until
from local.documents import resource, write

SECRET = "hunter2-" + "k" * 24


def hours_of(document):
    status = document["status"]
    if "expireTime" not in status:
        return None
    return round((timestamp(status["expireTime"]) - timestamp(status["startTime"])) / 3600, 2)


def limited(daemon, max_ttl):
    account = {"name": "a", "tokenSha256": [hashlib.sha256(b"a").hexdigest()], "maxTtl": max_ttl}
    config = daemon.bivy.write(json.dumps({"accounts": [account]}), "bivyd.yaml")
    return daemon.start("--config", config).client("a")


def test_a_resource_lives_a_day_unless_it_says_otherwise(client):
    usual, typed = client.ready(slow("usual"), slow("typed", {"neverExpires": True}))
    (flagged,) = client.ready(slow("flagged", {"ttl": "60s"}), never_expires=True)
    assert [hours_of(each) for each in (usual, typed, flagged)] == [24, None, None]
    assert typed["spec"]["neverExpires"]
    assert hours_of(client.Extend(name="usual", never_expires=True)) is None

    client.refused("INVALID_ARGUMENT", "Extend", name="usual", ttl="5s", never_expires=True)
    kept = slow("kept", {"destructionPolicy": "DESTRUCTION_POLICY_NEVER"})
    client.refused("INVALID_ARGUMENT", "Create", resources=[kept], ttl="60s")


@pytest.mark.parametrize(("max_ttl", "hours"), [("2h", 2), ("3d", 24)])
def test_the_longest_ttl_caps_the_default_and_forbids_never(daemon, max_ttl, hours):
    client = limited(daemon, max_ttl)
    assert hours_of(*client.ready(slow("x"))) == hours
    client.refused("INVALID_ARGUMENT", "Create", resources=[slow("y", {"neverExpires": True})])
    client.refused("INVALID_ARGUMENT", "Extend", name="x", never_expires=True)


def test_a_finalizer_does_not_defeat_the_longest_ttl(daemon):
    client = limited(daemon, "3s")
    document = slow("x")
    document["metadata"]["finalizers"] = ["example.com/logs"]
    client.create(document)
    wait_until(lambda: client.phase("x") == "DESTROYED", timeout=60)
    assert daemon.objects() == []
    assert "finalizers example.com/logs" in json.dumps(client.ListEvents(name="x"))


def test_a_hold_on_the_marks_stops_an_expiry(daemon, client):
    client.ready(slow("x", {"ttl": "4s"}))
    (file,) = daemon.cloud.glob("*/*")
    mark = json.loads(file.read_text())
    mark["terms"]["hold"] = True
    file.write_text(json.dumps(mark))
    wait_until(lambda: client.Get(name="x")["status"].get("held") or not daemon.objects())
    assert daemon.objects() == [mark]
    assert client.phase("x") == "READY"

    client.SetProtection(name="x", protected=False)
    client.wait("x", "DESTROYED")


def test_it_takes_up_a_destroy_that_a_killed_command_left(bivy, daemon, client):
    document = resource("x", provider="slow", metadata={"finalizers": ["example.com/a"]})
    bivy.run("create", "-f", write(bivy, document))
    process = bivy.spawn("destroy", "x")
    wait_until(lambda: "finalizer example.com/a" in process.log)
    process.kill()
    bivy.run("finalizer", "remove", "x", "example.com/a")
    wait_until(lambda: not daemon.objects(), timeout=60)


def test_it_takes_up_a_create_and_a_run_whose_commands_were_killed(bivy, daemon, client):
    manifest = write(bivy, resource("x", {"readyAfter": "2s"}, provider="slow"))
    process = bivy.spawn("create", "-f", manifest)
    wait_until(daemon.objects)
    process.kill()
    wait_until(lambda: client.phase("x") == "READY", timeout=60)

    manifest = write(bivy, resource("y", provider="slow"))
    process = bivy.spawn("run", "-f", manifest, "--", "sh", "-c", "echo up; cat")
    wait_until(lambda: "up" in process.output)
    bivy.kill_guardians()
    process.kill()
    wait_until(lambda: [mark["name"] for mark in daemon.objects()] == ["default/x"], timeout=60)


def test_what_is_gone_cannot_be_kept_and_resume_makes_it_again(daemon, client):
    client.ready(slow("x", parts=2))
    shutil.rmtree(daemon.cloud)
    for method, fields in (
        ("Extend", {"ttl": "60s"}),
        ("SetProtection", {"protected": True}),
        ("Release", {}),
    ):
        refusal = client.refused("FAILED_PRECONDITION", method, name="x", **fields)
        assert "nothing of it is left" in refusal.message
    assert phase_of(client.Get(name="x", refresh=True)) == "FAILED"
    client.Resume(name="x")
    client.wait("x", "READY")
    assert len(daemon.objects()) == 2


def test_a_request_id_serves_one_body(daemon, client):
    (first,) = client.ready(slow("x", note="a"), request_id="7", labels={"a": "1", "b": "2"})
    daemon.stop()
    client = daemon.start().client()
    same = {"request_id": "7", "labels": {"b": "2", "a": "1"}, "namespace": "default"}
    assert client.create(slow("x", note="a"), **same)[0]["metadata"] == first["metadata"]
    for other in slow("x", note="b"), slow("y", note="a"):
        refusal = client.refused("INVALID_ARGUMENT", "Create", resources=[other], **same)
        assert refusal.violations[0]["field"] == "request_id"
    assert client.names() == ["x"]


def test_the_store_loses_a_secret_while_the_server_runs(bivy, client):
    def stored():
        return any(SECRET.encode() in file.read_bytes() for file in bivy.state.iterdir())

    client.ready(slow("x", password=SECRET))
    assert stored()
    client.Destroy(name="x")
    wait_until(lambda: not stored(), timeout=60)


def test_idle_connections_do_not_stall_the_metrics(daemon, client):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.metrics_port), 30))
        assert 'bivy_resources{phase="Ready"}' in daemon.metrics(timeout=8)


def test_a_state_that_is_an_address_is_refused(daemon, bivy):
    bivy.state = "grpc://host"
    process = daemon.spawn(cwd=bivy.folder)
    assert "takes a directory" in process.finish(expect=2, timeout=30).stderr
    assert not list(bivy.folder.glob("*:"))
