"""Times Claims on the Kubernetes lab, for pool.py. The controller and the agents run in pods."""

import json
import math
import tempfile
import time
from pathlib import Path

from awslab import Moto, Proxy, inventory
from awslab.clients import aws_variables
from kube.installation import install, secret
from kube.stage import document
from kube.tenant import CLUSTER
from kubelab import Api, Lab, Object, condition, eventually
from versus import PACED

SIZE = 3
SPEC = {**CLUSTER, "agent": {"envFrom": [{"secretRef": {"name": "aws-credentials"}}]}}
POOL = {"size": SIZE, "max": 10, "resources": [{"metadata": {"name": "cluster"}, "spec": SPEC}]}


def seconds_until_ready(api: Api, item: Object, outputs: str) -> float:
    """Counts from the create until a watch shows `Ready` and the Secret `outputs` has been read."""
    kind, name = item["kind"], item["metadata"]["name"]
    with api.connection() as connection:
        connection.request("GET", f"{api.path(kind)}?watch=true&fieldSelector=metadata.name={name}")
        events = map(json.loads, connection.getresponse())
        began = time.monotonic()
        api.create(item)
        for event in events:
            assert not condition(event["object"], "Failed"), event["object"]["status"]
            if condition(event["object"], "Ready"):
                break
        assert "kubeconfig" in api.get("Secret", outputs)["data"]
        return time.monotonic() - began


def time_claims(api: Api, count: int) -> list[float]:
    """Each round takes all ready members, one after the other, while the pool refills."""
    seconds: list[float] = []
    for _ in range(math.ceil(count / SIZE)):
        eventually(lambda: api.get("Pool", "small").get("status", {}).get("ready") == SIZE)
        for _ in range(min(SIZE, count - len(seconds))):
            name = f"claim-{len(seconds)}"
            claim = document("Claim", name, {"pool": "small"})
            seconds.append(seconds_until_ready(api, claim, f"{name}-cluster-outputs"))
        api.call("DELETE", api.path("Claim"))
    return seconds


def measure(claims: int) -> tuple[float, list[float]]:
    """Returns the seconds of one cold create, and of each claim."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Moto() as moto,
        Proxy(moto.endpoint, PACED) as proxy,
    ):
        with (
            Lab(Path(folder, "kube")).shared(node=True) as lab,
            lab.forwarded(int(proxy.endpoint.rpartition(":")[2])),
        ):
            install(lab)
            api = lab.api.add_namespace("bench")
            api.create(secret("aws-credentials", aws_variables(proxy.endpoint)))
            inventory(moto.endpoint)  # moto loads each service on its first call.
            cold = seconds_until_ready(api, document("Resource", "cold", SPEC), "cold-outputs")
            api.delete("Resource", "cold")

            api.create(document("Pool", "small", POOL))
            seconds = time_claims(api, claims)
            api.delete("Pool", "small")
            eventually(lambda: not api.all("Pool") and not api.all("Resource"))
        assert not inventory(moto.endpoint), "the pool left something"
    return cold, seconds
