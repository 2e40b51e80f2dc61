"""What a user sees of a bucket: its address, its failures, its cost, and a move into it."""

import json
import zlib

import pytest

from harness import wait_until
from local.documents import gated, phases, remains, resource, start_run, write
from s3lab import DROP, Reply

NOT_FOUND = Reply(404, b"<html>nothing here</html>")
UNAVAILABLE = Reply(503, b"<Error><Code>ServiceUnavailable</Code></Error>")


def requests_of(bivy, bucket, *command, **options):
    before = len(bucket.gateway.requests)
    bivy.run(*command, **options)
    return len(bucket.gateway.requests) - before


def contents(bucket):
    return {key: bucket.minio.read(f"{bucket.prefix}/{key}") for key in bucket.list_keys()}


@pytest.mark.parametrize(
    "address", ["s3://", "s3://Upper/a", "s3://ab", "s3://name//a", "s3://name/../a", "gs://name"]
)
def test_a_bad_address_is_refused_with_no_request(bivy, bucket, address):
    assert address[:5] in bivy.run("status", "--state", address, expect=2).stderr
    assert bucket.gateway.requests == []


def test_a_prefix_is_text_and_a_final_slash_changes_nothing(bivy, bucket):
    address = f"{bucket.address}/a b+c%20&é?#"
    bivy.run("create", "-f", write(bivy, resource("web")), "--state", address)
    assert "a b+c%20&é?#/namespaces/default" in bucket.list_keys()
    assert len(bivy.json("status", "-A", "--state", f"{address}/")) == 1
    assert bivy.json("status", "-A") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"BIVY_STATE": "s3://no-such-bucket/a"}, "NoSuchBucket"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "rejects the credentials"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "credentials"),
    ],
)
def test_a_store_that_cannot_be_read_is_not_an_empty_one(bivy, change, cause):
    for command in ("status",), ("destroy", "--all", "--ignore-not-found"):
        done = bivy.run(*command, env=change, expect=2)
        assert "cannot use the store s3://" in done.stderr
        assert cause in done.stderr


@pytest.mark.parametrize("reply", [NOT_FOUND, DROP])
def test_nor_is_a_server_that_is_no_bucket(bivy, bucket, reply):
    bucket.gateway.on_request = lambda request, phase: reply
    assert "cannot use the store" in bivy.run("status", expect=2).stderr


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_server_that_ignores_a_condition_is_refused_before_anything_is_made(bivy, bucket, header):
    def ignore(request, phase):
        """The header is signed, so this stands in for a server that reads past it."""
        if phase == "after" and request.method == "PUT" and header.lower() in request.headers:
            return Reply(200, headers={"etag": '"1"'})
        return None

    bucket.gateway.on_request = ignore
    done = bivy.run("create", "-f", write(bivy, resource("web")), expect=2)
    assert f"ignores {header} " in done.stderr
    assert (bucket.list_keys(), remains(bivy)) == (["probe"], [])


@pytest.mark.parametrize(
    ("body", "cause"),
    [(zlib.compress(b'{"format": 3}'), "from a newer bivy"), (b"x\x01cut", "is damaged")],
)
def test_a_newer_or_damaged_object_is_refused_untouched(bivy, bucket, body, cause):
    bucket.minio.write(f"{bucket.prefix}/namespaces/default", body)
    done = bivy.run("create", "-f", write(bivy, resource("web")), expect=2)
    assert cause in done.stderr
    assert (contents(bucket), remains(bivy)) == ({"namespaces/default": body}, [])


def test_a_bucket_that_is_away_pauses_a_create_which_then_ends_well(bivy, bucket, tmp_path):
    gate = tmp_path / "gate"
    create = bivy.spawn("create", "-f", write(bivy, resource("web", gated(gate))))
    wait_until(gate.with_suffix(".started").exists)
    bucket.gateway.on_request = lambda request, phase: UNAVAILABLE
    gate.touch()
    wait_until(lambda: "waiting for the store" in create.log)
    bucket.gateway.on_request = lambda request, phase: None
    create.finish()
    assert phases(bivy) == {"web": "Ready"}
    assert gate.with_suffix(".started").read_text() == "\n"


def test_with_every_commits_reply_lost_each_is_made_once(bivy, bucket):
    bucket.gateway.on_request = lambda each, phase: (
        DROP if each.is_commit and phase == "after" else None
    )
    bivy.run("create", "-f", write(bivy, resource("web", {"files": {"a": "1"}})))
    bivy.run("destroy", "web")
    own = [each["type"] for each in bivy.json("events", "web") if not each["part"]]
    assert own == ["Creating", "Ready", "Destroying", "Destroyed"]
    assert remains(bivy) == []


def test_finished_runs_cost_later_commands_nothing(bivy, bucket):
    manifest = write(bivy, resource("web"))
    bivy.run("create", "-f", manifest, "-n", "kept")
    commands = [("status", "kept/web"), ("status", "-A"), ("status", "-n", "kept")]
    before = [requests_of(bivy, bucket, *command) for command in commands]
    for number in range(3):
        bivy.run("run", "-f", manifest, "-l", f"job={number}", "--", "true")
    assert [requests_of(bivy, bucket, *command) for command in commands] == before
    assert before[0] == 1
    assert bucket.list_keys("live/") == ["live/kept.1"]

    bivy.run("destroy", "kept/web")
    assert requests_of(bivy, bucket, "status", "kept/web") == 3
    assert "nothing to destroy" in bivy.run("destroy", "-A", "-l", "job=1").stderr
    bivy.run("destroy", "-A", "-l", "job=9", expect=3)


def test_a_tombstone_has_no_secret_and_tells_a_sweep_elsewhere_what_is_garbage(bivy, bucket):
    manifest = write(bivy, resource("web", {"files": {"a": "${var.password}"}}))
    bivy.run("create", "-f", manifest, "--var", "password=hunter2hunter2")
    assert b"hunter2" in zlib.decompress(contents(bucket)["namespaces/default"])
    (mark,) = bivy.root.glob("????????????.mark")
    late = mark.readlink()
    bivy.run("destroy", "web")
    for key, body in contents(bucket).items():
        assert key == "probe" or b"hunter2" not in zlib.decompress(body)

    mark.symlink_to(late)
    bivy.move()
    (group,) = bivy.json("sweep", "--provider", "local")
    assert group["verdict"] == "tombstoned"


def test_a_run_outlasts_its_lease_and_is_destroyed_by_its_guardian(bivy, bucket):
    bivy.env |= {"BIVY_LEASE": "2s", "BIVY_ALLOW": "local"}
    run = start_run(bivy)

    def renewals():
        return sum(each.is_commit for each in bucket.gateway.requests)

    before = renewals()
    wait_until(lambda: renewals() >= before + 5)
    bivy.move()
    bivy.run("resume")
    assert phases(bivy) == {"env": "Ready"}
    run.kill()
    wait_until(lambda: not remains(bivy) and not bucket.list_keys("live/"))


def test_a_create_inside_a_run_joins_it(bivy):
    inner = write(bivy, resource("inner"), name="inner.yaml")
    done = bivy.run("run", "-f", write(bivy, resource("web")), "--", "bivy", "create", "-f", inner)
    assert "inner: destroyed" in done.stderr
    assert remains(bivy) == []


def test_a_batch_in_two_namespaces_is_refused_whole(bivy):
    documents = (resource(name, metadata={"namespace": name}) for name in ("one", "two"))
    assert "one namespace" in bivy.run("create", "-f", write(bivy, *documents), expect=2).stderr
    assert (phases(bivy), remains(bivy)) == ({}, [])


def test_a_damaged_namespace_is_named_and_stops_no_work_in_the_others(bivy, bucket):
    for namespace in "bad", "good":
        bivy.run("create", "-f", write(bivy, resource("web")), "-n", namespace)
    bivy.run("finalizer", "add", "good/web", "example.com/logs")
    bivy.run("destroy", "good/web", "--timeout=100ms", expect=3)
    bivy.run("finalizer", "remove", "good/web", "example.com/logs")
    bucket.minio.write(f"{bucket.prefix}/namespaces/bad", b"junk")
    assert "namespaces/bad is damaged" in bivy.run("resume", expect=3).stderr
    assert bivy.json("status", "good/web")["status"]["phase"] == "Destroyed"
    bivy.run("destroy", "--all", "-n", "good")


@pytest.fixture
def folder(bivy):
    """A store on this machine with two resources, one of them protected, and a tombstone."""
    local = {"BIVY_STATE": str(bivy.state)}
    documents = resource("base"), resource("top", dependsOn=["base"]), resource("old")
    bivy.run("create", "-f", write(bivy, *documents), "-l", "team=a", env=local)
    bivy.run("protect", "base", env=local)
    bivy.run("destroy", "old", env=local)
    return local


def everything(bivy, env=None):
    commands = [(verb, name) for verb in ("status", "events") for name in ("base", "top", "old")]
    return json.dumps([bivy.json(*command, env=env) for command in commands])


def test_state_copy_moves_everything_and_closes_the_folder(bivy, bucket, folder):
    before = everything(bivy, folder)
    bivy.run("state", "copy", bivy.state, bucket.address)
    assert everything(bivy) == before
    for command in ("status",), ("destroy", "top"), ("create", "-f", "manifest.yaml"):
        assert f"use --state {bucket.address}" in bivy.run(*command, env=folder, expect=2).stderr
    bivy.run("state", "copy", bivy.state, f"{bucket.address}-other", expect=2)

    assert "protected" in bivy.run("destroy", "--all", expect=2).stderr
    bivy.run("unprotect", "base")
    bivy.run("destroy", "--all")
    assert remains(bivy) == []


def test_a_copy_that_was_cut_short_is_finished_by_its_repeat(bivy, bucket, folder):
    before = everything(bivy, folder)
    denied = Reply(403, b"<Error><Code>AccessDenied</Code></Error>")
    bucket.gateway.on_request = lambda each, phase: denied if each.is_commit else None
    assert "To finish" in bivy.run("state", "copy", bivy.state, bucket.address, expect=3).stderr
    bivy.run("status", env=folder, expect=2)
    bucket.gateway.on_request = lambda each, phase: None
    bivy.run("state", "copy", bivy.state, bucket.address)
    assert everything(bivy) == before
    assert "already" in bivy.run("state", "copy", bivy.state, bucket.address).stderr


def test_a_copy_is_refused_untouched_for_a_name_in_both_or_a_run_under_way(bivy, bucket, folder):
    bivy.run("create", "-f", write(bivy, resource("top")))
    copy = "state", "copy", bivy.state, bucket.address
    assert "default/top is alive in both" in bivy.run(*copy, expect=2).stderr
    bivy.run("destroy", "top")

    bivy.env |= folder
    run = start_run(bivy)
    assert "is at work on" in bivy.run(*copy, expect=2).stderr
    run.terminate()
    run.finish(expect=None)
    assert phases(bivy) == {"base": "Ready", "top": "Ready"}
