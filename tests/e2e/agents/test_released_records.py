"""The controller takes over the Kubernetes objects that 0.1.0 wrote, and finishes their work."""

import json
import zlib
from base64 import b64decode, b64encode

import pytest

from agents.snapshot import Snapshot
from agents.world import slow_objects
from harness import timestamp, wait_until
from kubelab import condition


def encode(key, value):
    """One key of a Secret. The fixture has records and journals as plain JSON."""
    data = (value if isinstance(value, str) else json.dumps(value)).encode()
    return b64encode(zlib.compress(data) if key == "journal" and data else data).decode()


def restore_resource(api, item, snapshot):
    """The API server chooses the uid, so the rest of the snapshot has to follow it."""
    metadata = dict(item["metadata"])
    old, deleted = metadata.pop("uid"), metadata.pop("deletionTimestamp", None)
    new = api.create(item | {"metadata": metadata})["metadata"]["uid"]
    snapshot.replacements[old] = new
    for length in 32, 12:
        snapshot.replacements[old.replace("-", "")[:length]] = new.replace("-", "")[:length]
    if deleted:
        api.delete("Resource", metadata["name"])


def restore_job(api, item):
    """Its pod ends as it did then."""
    name, phase = item["metadata"]["name"], "Failed" if "failed" in item["status"] else "Succeeded"
    api.create(item | {"status": {}})
    (pod,) = wait_until(lambda: api.all("Pod", f"job-name={name}"))
    api.patch("Pod", pod["metadata"]["name"], {"status": {"phase": phase}}, status=True)


def restore(cluster, api, snapshot):
    for item in snapshot.json("objects.json"):
        if item["kind"] == "Resource":
            restore_resource(api, item, snapshot)
    snapshot.restore_world()
    for item in snapshot.json("objects.json"):
        if item["kind"] == "Resource":
            api.patch("Resource", item["metadata"]["name"], {"status": item["status"]}, status=True)
        elif item["kind"] == "Job":
            restore_job(api, item)
        else:
            if item["kind"] == "Secret":
                item["data"] = {key: encode(key, value) for key, value in item["data"].items()}
            cluster.lab.api.within(item["metadata"]["namespace"]).create(item)


@pytest.fixture
def snapshot(shared_cluster, controller):
    """Restored in the namespace of `controller`, while no controller runs."""
    snapshot = Snapshot("kubernetes", shared_cluster.folder, age=60)
    snapshot.replacements["@NAMESPACE@"] = controller.namespace
    shared_cluster.stop()
    try:
        restore(shared_cluster, controller.api, snapshot)
        yield snapshot
    finally:
        shared_cluster.stop()
        shared_cluster.start()


def outputs(api, name):
    data = api.get("Secret", f"{name}-outputs")["data"]
    return {key: b64decode(value).decode() for key, value in data.items()}


def test_the_controller_finishes_the_work(shared_cluster, controller, snapshot):
    api, world, folder = controller.api, controller.world, shared_cluster.folder
    stored = {item["metadata"]["name"]: item["status"] for item in api.all("Resource")}
    marks, before, ready_outputs = world.marks(), slow_objects(folder), outputs(api, "ready")
    assert {name: len(each) for name, each in before.items()} == {
        "half-made": 2,
        "half-destroyed": 2,
    }

    shared_cluster.start(lease="5s")  # The dead agents' records are theirs for that long.
    wait_until(lambda: condition(api.get("Resource", "pending"), "Ready"), interval=0.2)
    controller.catch_up()

    statuses = {item["metadata"]["name"]: item["status"] for item in api.all("Resource")}
    phases = {name: status["phase"] for name, status in statuses.items()}
    assert phases == dict.fromkeys(["ready", "protected", "half-made", "pending"], "Ready")
    for name in "ready", "protected", "half-made":
        for field in "startedAt", "expires", "scope":
            assert statuses[name].get(field) == stored[name].get(field), (name, field)
    for name in "ready", "protected":
        assert world.marks()[name] == marks[name]
        assert controller.events(name) == [], "its history was posted again, or it was worked on"
    assert outputs(api, "ready") == ready_outputs

    after = slow_objects(folder)
    assert {name: len(each) for name, each in after.items()} == {"half-made": 3}
    assert before["half-made"].keys() < after["half-made"].keys()
    assert outputs(api, "half-made")["id"] in before["half-made"]
    assert world.expiry("pending") == timestamp(stored["half-made"]["expires"])

    controller.unprotect("protected")
    controller.destroy("ready", "half-made", "pending", "protected")
    assert (world.names(), slow_objects(folder)) == (set(), {})
    assert api.all("Secret") == []
