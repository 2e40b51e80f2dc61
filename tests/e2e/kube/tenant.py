"""The steps and the judgements that the tests of Resources share."""

import contextlib
import json
import os
import signal
import time
from base64 import b64decode
from collections.abc import Callable
from typing import Any, TypeVar

from awslab import REGION, Call, Item, Proxy
from awslab.clients import aws_variables
from awslab.fixtures import Account
from harness import PATIENCE, timestamp
from kube.installation import SYSTEM, secret
from kubelab import Api, ApiError, Lab, Object, condition, eventually

MARKER = "bivy.dev/cleanup-required"
ABANDON = "bivy.dev/abandon"
INSTANCE = {"provider": "ec2", "config": {"region": REGION, "ami": "ami-12345678"}}
"""The cheapest resource: one call makes it."""
CLUSTER = {
    "provider": "eks",
    "config": {
        "region": REGION,
        "nodeGroups": [{"name": "default", "instanceTypes": ["m5.large"], "desired": 2}],
    },
}

_T = TypeVar("_T")


def until(predicate: Callable[[], _T | None]) -> _T:
    """A wait here may span several pods, a lease and a window of doubt."""
    __tracebackhide__ = True
    return eventually(predicate, PATIENCE)


def resource(name: str, spec: Object) -> Object:
    metadata = {"name": name}
    return {
        "apiVersion": "bivy.dev/v1alpha1",
        "kind": "Resource",
        "metadata": metadata,
        "spec": spec,
    }


def give_up(api: Api, name: str) -> None:
    """Deletes a Resource, and abandons it as soon as the controller allows that."""

    def allowed() -> bool:
        item = api.get("Resource", name)
        if not item or MARKER not in item["metadata"].get("finalizers", []):
            return True
        return bool(item.get("status", {}).get("mayBeAbandoned"))

    def annotate(value: str | None) -> None:
        api.patch("Resource", name, {"metadata": {"annotations": {ABANDON: value}}})

    with contextlib.suppress(ApiError):  # it has gone meanwhile
        annotate(None)
        api.delete("Resource", name)
        until(allowed)
        annotate("true")


def expire_soon(api: Api, name: str) -> None:
    """Shortens the ttl, and tries again if it was over before the controller read it."""

    def edited_in_time(ahead: int) -> bool:
        started = timestamp(api.get("Resource", name)["status"]["startedAt"])
        ttl = f"{round(time.time() - started) + ahead}s"
        generation = api.patch("Resource", name, {"spec": {"ttl": ttl}})["metadata"]["generation"]
        until(lambda: api.get("Resource", name)["status"]["observedGeneration"] >= generation)
        return "is over already" not in json.dumps(api.get("Resource", name)["status"])

    assert any(edited_in_time(ahead) for ahead in (2, 5, 15, 45))


class Tenant:
    """The user of one namespace. Each Resource has a Secret of its name, with a key of its own."""

    def __init__(self, lab: Lab, api: Api, proxy: Proxy, account: Account) -> None:
        self.lab, self.api, self.proxy, self.account = lab, api, proxy, account
        self.system = api.within(SYSTEM)
        self.uids: dict[str, str] = {}
        """As the marks have them."""

    def key(self, name: str) -> str:
        return f"{self.api.namespace}.{name}"

    def give_credentials(self, name: str, key: str = "", **more: str) -> None:
        variables = aws_variables(self.proxy.endpoint, key=key or self.key(name))
        self.api.apply(secret(name, variables | more))

    def add(self, name: str, base: Object = INSTANCE, config: Any = (), **spec: Any) -> None:
        self.give_credentials(name)
        agent = {"envFrom": [{"secretRef": {"name": name}}], **spec.pop("agent", {})}
        spec |= {"agent": agent, "config": base["config"] | dict(config)}
        made = self.api.create(resource(name, {"ttl": "1h", **base, **spec}))
        self.uids[name] = made["metadata"]["uid"].replace("-", "")

    def edit(self, name: str, **spec: Any) -> None:
        self.api.patch("Resource", name, {"spec": spec})

    def expire_soon(self, name: str) -> None:
        expire_soon(self.api, name)

    def annotate(self, name: str, key: str, value: str) -> None:
        self.api.patch("Resource", name, {"metadata": {"annotations": {key: value}}})

    def delete(self, *names: str, propagation: str = "Background") -> None:
        for name in names:
            self.api.delete("Resource", name, propagation)

    def status(self, name: str) -> Object:
        return dict(self.api.get("Resource", name).get("status", {}))

    def finalizers(self, name: str) -> list[str]:
        return list(self.api.get("Resource", name)["metadata"].get("finalizers", []))

    def wait_for(self, name: str, kind: str, status: str = "True", reason: str = "") -> str:
        """Returns the message of a condition, once that speaks of the present spec."""
        __tracebackhide__ = True

        def current() -> Object | None:
            item = self.api.get("Resource", name)
            assert item, f"{name} has gone"
            found = condition(item, kind, status)
            fresh = found and found["observedGeneration"] == item["metadata"]["generation"]
            return found if found and fresh and reason in ("", found["reason"]) else None

        return str(until(current)["message"])

    def wait_ready(self, *names: str) -> None:
        """Also until their agents have left."""
        for name in names:
            self.wait_for(name, "SpecApplied")
            assert self.status(name)["phase"] == "Ready"

    def wait_phase(self, name: str, phase: str) -> None:
        until(lambda: self.status(name).get("phase") == phase)

    def wait_gone(self, *names: str) -> None:
        until(lambda: not any(self.api.get("Resource", name) for name in names))

    def calls(self, name: str, pattern: str = "*") -> list[Call]:
        return [call for call in self.proxy.find(pattern) if call.key == self.key(name)]

    def items(self, name: str, kind: str = "instance") -> list[Item]:
        with self.proxy.paused():
            everything = self.account.inventory()
        marked = (item for item in everything if item.tags.get("bivy.dev/uid") == self.uids[name])
        return sorted(item for item in marked if item.kind == kind)

    def owned(self, kind: str, name: str) -> list[Object]:
        """What the controller has made for it, in any namespace."""
        return self.api.within("").all(kind, f"bivy.dev/uid={self.uids[name]}")

    def events(self, name: str, reason: str) -> list[str]:
        fields = f"involvedObject.name={name},reason={reason}"
        return [event["message"] for event in self.api.all("Event", fields=fields)]

    def record(self, name: str) -> Object:
        stored = self.system.get("Secret", f"bivy-record-{self.uids[name]}")
        return dict(json.loads(decoded(stored)["record"]))

    def signal_agent(self, name: str, number: int = signal.SIGKILL) -> tuple[Object, int]:
        """Of the latest Job. Returns the pod and its process."""
        job = f"-{self.record(name)['assignment']['number']}"
        pods = self.owned("Pod", name)
        (pod,) = (each for each in pods if each["metadata"]["labels"]["job-name"].endswith(job))
        pid = self.lab.pid_of(pod)
        assert pid, pod
        os.kill(pid, number)
        return pod, pid

    def assert_nothing_left(self) -> None:
        """Waits until the Resources have gone. By then the cloud must be empty."""
        self.wait_gone(*self.uids)
        assert self.account.inventory() == set()
        kinds = "Job", "Pod", "Secret", "Role", "RoleBinding", "ServiceAccount"
        until(lambda: not any(self.owned(kind, name) for kind in kinds for name in self.uids))


def decoded(stored: Object) -> dict[str, str]:
    data = stored.get("data", {})
    return {key: b64decode(value).decode(errors="replace") for key, value in data.items()}
