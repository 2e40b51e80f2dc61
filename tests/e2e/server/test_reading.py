"""Get, List, Watch, events, metrics and logs."""

import sqlite3
import subprocess
from itertools import islice

import grpc
import pytest

from bivyd import GRPCURL, as_dict, slow
from harness import wait_until


def steps(messages):
    return [
        (each["resource"]["metadata"]["name"], each["event"]["type"].removeprefix("EVENT_TYPE_"))
        for each in map(as_dict, messages)
    ]


def test_get_can_ask_the_cloud_afresh(client, daemon):
    client.ready(slow("a", parts=2))
    first = client.Get(name="a")["status"]["parts"][0]
    next(daemon.cloud.glob(f"*/{first['id']}")).unlink()
    assert "observed" not in first
    parts = client.Get(name="a", refresh=True)["status"]["parts"]
    assert [(part["observed"], part.get("drifted")) for part in parts] == [
        ("PRESENCE_ABSENT", True),
        ("PRESENCE_READY", None),
    ]
    daemon.flag("denied").touch()
    client.refused("UNAVAILABLE", "Get", name="a", refresh=True)
    client.refused("INVALID_ARGUMENT", "Get")


def test_secrets_are_shown_only_on_request(client, daemon):
    (resource,) = client.ready(slow("a", password="hunter22"))
    assert resource["spec"]["config"]["password"] == "[secret]"
    plain = client.GetOutputs(name="a")
    assert (list(plain["outputs"]), plain["secretOutputs"]) == (["id"], ["password"])
    assert client.GetOutputs(name="a", show_secrets=True)["outputs"]["password"] == "hunter22"
    assert [line.get("audit") for line in daemon.log()].count("GetOutputs") == 1
    assert "hunter22" not in daemon.process.log


def test_list_pages_by_label_and_phase(client):
    names = [f"r{number}" for number in range(7)]
    for number, name in enumerate(names):
        client.ready(slow(name), labels={"odd": str(number % 2), "example.com/all": "x"})
    client.Destroy(name="r1")
    client.wait("r1", "DESTROYED")
    client.create(slow("elsewhere"), namespace="other")

    assert client.names(page_size=2) == [name for name in names if name != "r1"]
    assert client.names(page_size=1, labels={"odd": "1", "example.com/all": "x"}) == ["r3", "r5"]
    assert client.names(phases=["PHASE_DESTROYED", "PHASE_FAILED"]) == ["r1"]
    assert client.names(labels={"odd": "2"}) == []
    assert client.names(namespace="-")[-1] == "elsewhere"

    token = client.List(page_size=1)["nextPageToken"]
    client.refused("INVALID_ARGUMENT", "List", page_token=token, labels={"odd": "1"})
    client.refused("INVALID_ARGUMENT", "List", page_token="nonsense")
    client.refused("INVALID_ARGUMENT", "List", page_size=-1)


def test_a_page_of_large_documents_fits_a_client(client):
    for number in range(6):
        client.create(slow(f"r{number}", note="x" * 900_000))
    assert len(client.names()) == 6


def test_a_watch_resumes_across_a_restart_and_misses_nothing(client, daemon):
    client.ready(slow("gone"), slow("before"))
    client.Destroy(name="gone")
    client.wait("gone", "DESTROYED")
    watch = client.watch()
    seen = list(islice(watch, 3))
    assert steps(seen) == [("before", step) for step in ("REQUESTED", "CREATING", "READY")]
    client.create(slow("unseen"), namespace="other")
    client.create(slow("a"))
    seen += islice(watch, 2)
    daemon.kill()

    client = daemon.start().client()
    client.wait("a", "READY")
    client.Destroy(name="a")
    client.wait("a", "DESTROYED")
    history = [each for each in client.ListEvents(name="a")["events"] if "part" not in each]
    seen += islice(client.watch(revision=seen[-1].event.revision), len(history) - 2)
    assert [as_dict(each.event) for each in seen[3:]] == history


def test_a_watch_starts_where_a_list_ended_and_can_filter(client):
    client.ready(slow("old"), labels={"k": "v"})
    watch = client.watch(revision=client.List()["revision"], labels={"k": "v"}, include_parts=True)
    client.ready(slow("other"))
    client.create(slow("new"), labels={"k": "v"})
    messages = list(islice(watch, 3))
    assert steps(messages) == [("new", "REQUESTED"), ("new", "CREATING"), ("new", "CREATING")]
    assert messages[2].event.part == "0"


def test_a_watch_of_one_resource_ends_with_it_even_by_the_command_line(client, bivy):
    client.ready(slow("a"))
    watch = client.watch(name="a")
    watch.initial_metadata()
    bivy.run("destroy", "a")
    assert [step for _, step in steps(watch)][-3:] == ["READY", "DESTROYING", "DESTROYED"]


def test_a_revision_that_is_not_there_is_out_of_range(client, bivy):
    client.ready(slow("old"))
    client.Destroy(name="old")
    client.wait("old", "DESTROYED")
    client.ready(slow("a"))
    with sqlite3.connect(bivy.state / "bivy.db") as store:
        store.execute("UPDATE resources SET ended = 1 WHERE ended <> 0")
    client.ready(slow("b"))
    client.refused("NOT_FOUND", "Get", name="old")
    for revision in (1, 10**9):
        with pytest.raises(grpc.RpcError, match="OUT_OF_RANGE"):
            next(client.watch(revision=revision))


def test_each_change_is_audited_and_each_call_counted(client, daemon):
    uid = client.ready(slow("a", {"ttl": "600s"}))[0]["metadata"]["uid"]
    client.Extend(name="a", ttl="900s")
    client.refused("NOT_FOUND", "Destroy", name="b")
    client.create(slow("c", fails=True), keep_on_failure=True)
    client.wait("c", "FAILED")

    audits = [line for line in daemon.log() if "audit" in line][:3]
    assert [(line["audit"], line["code"], line["resources"]) for line in audits] == [
        ("Create", "OK", {uid: "default/a"}),
        ("Extend", "OK", {uid: "default/a"}),
        ("Destroy", "NOT_FOUND", {}),
    ]
    page = client.ListEvents(name="a", page_size=1)
    assert page["events"][0]["message"] == "Create by anonymous"
    rest = client.ListEvents(name="a", page_token=page["nextPageToken"])["events"]
    assert rest[-1]["message"] == "Extend by anonymous: 15m"
    wait_until(lambda: [line for line in daemon.log() if line.get("event") == "Failed"])

    expected = {
        'bivy_resources{phase="Ready"}': 1,
        'bivy_resources{phase="Failed"}': 1,
        'bivy_resources{phase="Creating"}': 0,
        'bivy_provider_calls_total{error_class="Quota",provider="slow",verb="create"}': 1,
        'bivy_provider_calls_total{error_class="None",provider="slow",verb="create"}': 1,
        'bivy_requests_total{code="NOT_FOUND",method="Destroy"}': 1,
    }
    assert daemon.metrics().items() >= expected.items()


def test_providers_are_listed_with_their_schemas(client):
    providers = {each["name"]: each for each in client.ListProviders()["providers"]}
    assert "region" in providers["eks"]["configSchema"]["properties"]
    assert "ABI version" in providers["future"]["error"]
    assert "local" not in providers


@pytest.mark.skipif(not GRPCURL, reason="run ./dev labs aws")
def test_health_is_served(daemon):
    address = f"127.0.0.1:{daemon.start().port}"
    question = '{"service": "bivy.v1alpha1.Provisioner"}'
    argv = [GRPCURL, "-plaintext", "-d", question, address, "grpc.health.v1.Health/Check"]
    assert '"SERVING"' in subprocess.check_output(argv, text=True, env={})
