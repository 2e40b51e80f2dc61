"""Create, Resume and Plan."""

import json

import pytest

from bivyd import Refused, phase_of, slow
from harness import EXAMPLES, wait_until
from journeys import JOURNEYS

KEEP = {"onFailure": "ON_FAILURE_KEEP"}


def text_of(name, **spec):
    document = slow(name)
    document["spec"] |= spec
    return json.dumps({"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", **document})


@pytest.mark.parametrize("journey", JOURNEYS)
def test_a_client_takes_the_local_example_from_create_to_gone(daemon, bivy, journey):
    def while_ready():
        assert [file.read_text() for file in bivy.root.rglob("index.html")] == ["hello"]

    journey(daemon.start("--allow", "local"), EXAMPLES / "local.yaml", while_ready)
    assert list(bivy.root.iterdir()) == []


def test_a_typed_document_comes_back_as_it_was_sent(daemon):
    client = daemon.start("--allow", "hooks").client()
    hook = {"name": "h", "command": ["true"], "timeout": "2s", "onError": "ON_ERROR_BLOCK"}
    metadata = {"name": "a", "labels": {"k": "v"}, "annotations": {"n": "\x7f\u0085'\"é"}}
    spec = {
        **KEEP,
        "provider": "slow",
        "conflictsWith": ["b"],
        "ttl": "3600.500s",
        "timeout": "60s",
        "destructionPolicy": "DESTRUCTION_POLICY_ON_TEST_SUCCESS",
        "protected": True,
        "vars": {"list": [1, 2.5, None, True, {"x": "y"}]},
        "hooks": {
            "preDestroy": [hook],
            "postCreate": [{"name": "h", "command": ["true"], "timeout": "90s"}],
        },
        "config": {"parts": 2, "note": "1.30"},
    }
    (resource,) = client.ready({"metadata": metadata, "spec": spec})
    assert resource["spec"] == spec
    assert resource["metadata"].items() >= metadata.items()
    assert [part["state"] for part in resource["status"]["parts"]] == ["PART_STATE_READY"] * 2
    assert len(daemon.objects()) == 2


def test_typed_and_text_documents_refer_to_each_other(client, daemon):
    text = text_of("base", config={"parts": "${var.n}"})
    created = client.create(
        slow("top", note="${base.id}"),
        manifest=text,
        vars={"n": "2"},
        labels={"job": "7"},
        ttl="60s",
    )
    assert [each["metadata"]["name"] for each in created] == ["base", "top"]
    assert {phase_of(each) for each in created} == {"PENDING"}
    client.wait("top", "READY")
    assert [mark["terms"]["labels"] for mark in daemon.objects()] == [{"job": "7"}] * 3
    assert all("expires" in mark["terms"] for mark in daemon.objects())


def test_one_bad_document_refuses_them_all(client, daemon):
    text = "apiVersion: bivy.dev/v1alpha1\nkind: Resource\nmetadata: {name: c}\nspec:\n"
    text += "  provider: slow\n  config:\n    prats: 2\n"
    refusal = client.refused(
        "INVALID_ARGUMENT", "Create", resources=[slow("a"), slow("b", parts=0)], manifest=text
    )
    assert [(each["source"], each.get("line"), each["field"]) for each in refusal.violations] == [
        ("manifest", 7, "spec.config.prats"),
        ("resources[1]", None, "spec.config.parts"),
    ]
    assert 'did you mean "parts"' in refusal.message
    # A conflict is found only once the documents have been written.
    rivals = [slow("a"), slow("b", {"conflictsWith": ["a"]})]
    client.refused("INVALID_ARGUMENT", "Create", resources=rivals)
    assert client.names() == []
    assert daemon.objects() == []


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "resources"),
        ({"resources": [slow(f"r{n}") for n in range(101)]}, "resources"),
        ({"resources": [slow("A\n\x1b[2J")]}, "metadata.name"),
        ({"resources": [slow("a", {"provider": "../slow"})]}, "spec.provider"),
        ({"resources": [slow("a", {"provider": "slwo"})]}, "spec.provider"),
        ({"resources": [slow("a", {"ttl": "-1s"})]}, "resources[0].spec.ttl"),
        ({"resources": [slow("a", {"onFailure": 9})]}, "resources[0].spec.on_failure"),
        ({"resources": [slow("a", note=1.30)]}, "spec.config.note"),
        ({"resources": [slow("a", note=2.0**60)]}, "resources[0].spec.config.note"),
        ({"resources": [slow("a", **{"é" * 9000: 1})]}, "spec.config.é"),
        ({"resources": [slow("a")], "ttl": "0s"}, "ttl"),
        ({"resources": [slow("a")], "labels": {"a b": "c"}}, "labels"),
        ({"resources": [slow("a")], "namespace": "a/b"}, "namespace"),
        ({"resources": [slow("a")], "request_id": "x" * 129}, "request_id"),
    ],
)
def test_a_bad_request_names_its_field(client, fields, field):
    refusal = client.refused("INVALID_ARGUMENT", "Create", **fields)
    assert refusal.violations[0]["field"].startswith(field)
    assert client.names() == []


def test_a_live_name_exists_already_and_a_request_id_does_not_care(client, daemon):
    (first,) = client.ready(slow("a"), request_id="one")
    uid = first["metadata"]["uid"]
    client.refused("ALREADY_EXISTS", "Create", resources=[slow("b"), slow("a")], request_id="two")
    assert client.create(slow("a"), request_id="one")[0]["metadata"]["uid"] == uid

    client.Destroy(name="a")
    client.wait("a", "DESTROYED")
    daemon.kill()
    client = daemon.start().client()
    (again,) = client.create(slow("a"), request_id="one")
    assert (again["metadata"]["uid"], phase_of(again)) == (uid, "DESTROYED")
    assert (
        client.create(slow("a"), request_id="one", namespace="other")[0]["metadata"]["uid"] != uid
    )


def test_a_failure_rolls_back_its_own_request(client, daemon):
    client.ready(slow("old"))
    client.create(
        slow("base"),
        slow("top", {"dependsOn": ["base", "old"]}, parts=2, fails=True, password="hunter22"),
    )
    for name in ("top", "base"):
        assert client.wait(name, "DESTROYED")["status"]["deletionCause"].endswith("ROLLBACK")
    failure = client.Get(name="top")["status"]["failure"]
    assert failure["errorClass"] == "ERROR_CLASS_QUOTA"
    assert [mark["name"] for mark in daemon.objects()] == ["default/old"]
    told = [client.Get(name="top"), client.ListEvents(name="top"), daemon.process.log]
    assert "no room for [secret]" in failure["message"]
    assert "hunter22" not in str(told)


def test_a_later_request_may_depend_on_one_under_way(client):
    client.create(slow("base", readyAfter="500ms"))
    client.ready(slow("top", note="${base.id}"))
    assert client.phase("base") == "READY"


def test_resume_goes_on_with_a_corrected_config_and_the_rest_of_its_request(client, daemon):
    base = slow("base", parts="${var.n}", fails=True)
    client.create(base, slow("top", note="${base.id}"), keep_on_failure=True, vars={"n": "2"})
    client.wait("base", "FAILED")
    client.wait("top", "PENDING")
    (kept,) = daemon.cloud.glob("*/*")

    client.Resume(name="base")
    client.wait("base", "FAILED")
    client.wait("top", "PENDING")
    client.refused("INVALID_ARGUMENT", "Resume", name="base", config={"parts": "many"})
    client.refused("INVALID_ARGUMENT", "Resume", name="base", vars={"m": "3"})
    resumed = client.Resume(name="base", config={"parts": "${var.n}"}, vars={"n": "3"})
    assert [each["status"]["reconciling"] for each in resumed["resources"]] == [True, True]
    client.wait("top", "READY")
    assert kept.exists()
    assert len(daemon.objects()) == 4


def test_resume_takes_a_ready_part_only_with_leave(client, daemon):
    client.ready(slow("a", parts=2))
    refusal = client.refused("INVALID_ARGUMENT", "Resume", name="a", config={"parts": 1})
    assert "`replace`" in refusal.message
    client.Resume(name="a", config={"parts": 1}, replace=True)
    client.wait("a", "READY")
    assert len(daemon.objects()) == 1

    client.create(slow("b", readyAfter="1h"))
    client.refused("ABORTED", "Resume", name="b")


def test_a_cancelled_call_cancels_no_work(client, daemon):
    # The rewrite of the mark cannot begin while the create is out.
    client.create(slow("b", {"ttl": "60s"}, latency="1s"))
    wait_until(lambda: len(daemon.objects()) == 1)
    before = client.Get(name="b")["status"]["expireTime"]
    with pytest.raises(Refused, match="DEADLINE_EXCEEDED"):
        client.Extend(name="b", ttl="7200s", deadline=0.3)
    assert client.wait("b", "READY")["status"]["expireTime"] > before


def test_plan_lists_parts_and_changes_nothing(client, daemon):
    plans = client.Plan(resources=[slow("b", note="${a.id}"), slow("a", parts=2)], check=True)
    first, second = plans["plans"]
    assert [(part["key"], part.get("needs")) for part in first["parts"]] == [
        ("0", None),
        ("1", ["0"]),
    ]
    assert first["parts"][0]["action"] == "PART_ACTION_CREATE"
    assert second["dependsOn"] == ["a"]
    client.refused("INVALID_ARGUMENT", "Plan", resources=[slow("b", note="${nobody.id}")])
    assert (client.names(), daemon.objects()) == ([], [])
