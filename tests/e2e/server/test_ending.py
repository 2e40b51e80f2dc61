"""Destroy, expiry, test outcomes, holds and sweep."""

import json
import shutil

from bivyd import phase_of, slow
from harness import wait_until

BLOCKED = "bivy_oldest_blocked_destroy_seconds"


def policy(name):
    return {"destructionPolicy": f"DESTRUCTION_POLICY_{name}"}


def test_a_late_destroy_cannot_hit_a_newer_resource(client, daemon):
    client.refused("NOT_FOUND", "Destroy", name="a")
    old = client.ready(slow("a"))[0]["metadata"]["uid"]
    assert phase_of(client.Destroy(name="a", uid=old)["resources"][0]) == "DESTROYING"
    client.wait("a", "DESTROYED")
    other = client.ready(slow("a"), slow("b"))[1]["metadata"]["uid"]

    assert phase_of(client.Destroy(name="a", uid=old)["resources"][0]) == "DESTROYED"
    client.refused("NOT_FOUND", "Destroy", name="a", uid=other)
    assert (client.phase("a"), len(daemon.objects())) == ("READY", 2)


def test_a_refused_destroy_names_its_cause(client, daemon):
    client.ready(slow("base", {"protected": True}), slow("top", {"dependsOn": ["base"]}))
    refusal = client.refused("FAILED_PRECONDITION", "Destroy", name="base", cascade=True)
    assert (refusal.reason, "SetProtection" in refusal.message) == ("PROTECTED", True)
    assert not client.SetProtection(name="base")["status"].get("held")
    refusal = client.refused("FAILED_PRECONDITION", "Destroy", name="base")
    assert (refusal.reason, "top" in refusal.message) == ("HAS_DEPENDENTS", True)

    assert len(client.Destroy(name="base", cascade=True)["resources"]) == 2
    client.wait("base", "DESTROYED")
    assert daemon.objects() == []


def test_destroy_turns_a_create_round(client, daemon):
    client.create(slow("a", readyAfter="1h"))
    wait_until(daemon.objects)
    client.Destroy(name="a")
    client.wait("a", "DESTROYED")
    assert daemon.objects() == []


def test_what_is_forgotten_expires_unless_it_is_held(client, daemon):
    ttl = {"ttl": "2s"}
    client.create(slow("held", {**ttl, "protected": True}))
    client.create(slow("kept", ttl, parts=2, fails=True), keep_on_failure=True)
    client.create(slow("base", ttl), slow("top", {"dependsOn": ["base"]}))
    for name in ("kept", "base", "top"):
        assert client.wait(name, "DESTROYED")["status"]["deletionCause"].endswith("EXPIRY")
    assert [mark["name"] for mark in daemon.objects()] == ["default/held"]
    client.SetProtection(name="held", protected=False)
    client.wait("held", "DESTROYED")


def test_extend_and_protect_answer_once_the_cloud_knows(client, daemon):
    client.ready(slow("a", {"ttl": "600s"}))
    expiry = client.Extend(name="a", ttl="7200s")["status"]["expireTime"]
    assert daemon.objects()[0]["terms"]["expires"] == expiry
    assert client.SetProtection(name="a", protected=True)["status"]["held"]
    assert daemon.objects()[0]["terms"]["hold"]

    daemon.flag("denied").touch()
    assert "locked out" in client.refused("UNAVAILABLE", "Extend", name="a", ttl="9000s").message
    daemon.flag("denied").unlink()
    assert client.SetProtection(name="a")["status"]["expireTime"] == expiry
    client.refused("INVALID_ARGUMENT", "Extend", name="a")


def test_release_leaves_it_in_the_cloud(client, daemon):
    client.ready(slow("a"), slow("b"))
    for _ in range(2):
        released = client.Release(name="a")
        assert phase_of(released) == "RELEASED"
        assert list(daemon.cloud.glob("*/" + released["status"]["parts"][0]["id"]))
    daemon.flag("denied").touch()
    client.Destroy(name="b")
    assert phase_of(client.Release(name="b", force=True)) == "RELEASED"
    holds = {mark["name"]: mark["terms"]["hold"] for mark in daemon.objects()}
    assert holds == {"default/a": True, "default/b": False}


def test_a_finalizer_holds_a_destroy(client, daemon):
    client.ready(slow("a"))
    key = {"name": "a", "finalizer": "example.com/logs"}
    assert client.AddFinalizer(**key)["metadata"]["finalizers"] == ["example.com/logs"]
    client.refused("INVALID_ARGUMENT", "AddFinalizer", name="a", finalizer="a b")
    client.Destroy(name="a")
    (blocker,) = wait_until(lambda: client.Get(name="a")["status"].get("blockers"))
    assert "RemoveFinalizer" in blocker["advice"]
    assert daemon.metrics()[BLOCKED] > 0
    client.refused("FAILED_PRECONDITION", "AddFinalizer", name="a", finalizer="late")
    assert daemon.objects()
    client.RemoveFinalizer(**key)
    client.wait("a", "DESTROYED")
    client.RemoveFinalizer(**key)


def test_a_hook_runs_before_the_destroy(daemon, bivy):
    client = daemon.start("--allow", "hooks").client()
    script = 'ls "$BIVY_SLOW_CLOUD"/*/"$BIVY_A_ID" > "$0"'
    hook = {"name": "logs", "command": ["sh", "-c", script, str(bivy.folder / "seen")]}
    client.ready(slow("a", {"hooks": {"preDestroy": [hook]}}))
    client.Destroy(name="a")
    client.wait("a", "DESTROYED")
    assert (bivy.folder / "seen").read_text().startswith(str(daemon.cloud))


def test_blocked_work_is_retried_until_it_can_go_on(client, daemon):
    client.ready(slow("going"))
    client.create(slow("base", parts=2, readyAfter="1s"), slow("top", {"dependsOn": ["base"]}))
    wait_until(lambda: len(daemon.objects()) > 1)
    daemon.flag("denied").touch()
    client.Destroy(name="going")

    def blocked(name):
        return sum(e["type"].endswith("BLOCKED") for e in client.ListEvents(name=name)["events"])

    wait_until(lambda: blocked("going") >= 2 and blocked("base"))
    assert daemon.metrics()[BLOCKED] > 0
    daemon.flag("denied").unlink()
    client.wait("going", "DESTROYED")
    client.wait("top", "READY")
    wait_until(lambda: daemon.metrics()[BLOCKED] == 0)
    assert len(daemon.objects()) == 3


def test_an_outcome_drives_the_destruction_policy(client):
    names = ["plain", "success", "completion", "base"]
    client.ready(
        slow("plain"),
        slow("success", {**policy("ON_TEST_SUCCESS"), "dependsOn": ["base"]}),
        slow("completion", policy("ON_TEST_COMPLETION")),
        slow("base", policy("ON_TEST_COMPLETION")),
    )
    client.refused("INVALID_ARGUMENT", "ReportOutcome", names=names)
    client.refused("NOT_FOUND", "ReportOutcome", names=[*names, "x"], outcome="TEST_OUTCOME_PASSED")

    failed = client.ReportOutcome(names=names, outcome="TEST_OUTCOME_FAILED")
    assert list(map(phase_of, failed["resources"])) == ["READY", "READY", "DESTROYING", "READY"]
    assert failed["spared"] == ["base"]
    client.ReportOutcome(names=names, outcome="TEST_OUTCOME_PASSED")
    wait_until(lambda: client.names() == ["plain"])


def test_sweep_finds_what_a_lost_store_had(client, daemon, bivy):
    client.ready(slow("lost"), slow("alive"), labels={"job": "1"})
    daemon.kill()
    shutil.rmtree(bivy.state)
    (file,) = (each for each in daemon.cloud.glob("*/*") if "lost" in each.read_text())
    mark = json.loads(file.read_text())
    file.write_text(json.dumps({**mark, "terms": {"expires": "2020-01-01T00:00:00Z"}}))
    client = daemon.start().client()
    client.ready(slow("new"), labels={"job": "1"})

    verdicts = {each["name"]: each["verdict"] for each in client.Sweep(provider="slow")["groups"]}
    assert verdicts == {
        "default/lost": "VERDICT_EXPIRED",
        "default/alive": "VERDICT_LIVE",
        "default/new": "VERDICT_LIVE",
    }
    assert len(daemon.objects()) == 3
    client.refused("INVALID_ARGUMENT", "Sweep", provider="slow", scope={"clod": "x"})
    assert "blockers" not in client.Sweep(provider="slow", delete=True)
    assert len(daemon.objects()) == 2
    swept = client.Sweep(provider="slow", labels={"job": "1"}, delete=True)
    assert [each["metadata"]["name"] for each in swept["destroying"]] == ["new"]
    client.wait("new", "DESTROYED")
    assert daemon.objects() == []

    daemon.flag("denied").touch()
    assert "locked out" in client.Sweep(provider="slow")["blockers"][0]["reason"]
