"""The driver for bivyd."""

import json
from pathlib import Path
from typing import Any

from agents.driver import CreateFailedError, Driver, RefusedError
from agents.world import Object
from bivyd import Client, Refused, phase_of
from harness import wait_until

REFUSALS = "INVALID_ARGUMENT", "FAILED_PRECONDITION", "ALREADY_EXISTS"


class ServerDriver(Driver):
    def __init__(self, client: Client, root: Path) -> None:
        super().__init__(root)
        self.client = client

    def create(self, *documents: Object) -> None:
        self._change("Create", manifest=json.dumps(documents))
        statuses = [self._call("Get", name=d["metadata"]["name"])["status"] for d in documents]
        if any(status["phase"] != "PHASE_READY" for status in statuses):
            raise CreateFailedError(statuses)

    def edit(self, document: Object) -> None:
        """Create is the only call that takes a whole document."""
        self.create(document)

    def request_destroy(self, name: str, *dependents: str) -> None:
        self._call("Destroy", name=name, cascade=bool(dependents))

    def destroy(self, name: str, *dependents: str) -> None:
        self.request_destroy(name, *dependents)
        self.catch_up()

    def protect(self, name: str) -> None:
        self._change("SetProtection", name=name, protected=True)

    def unprotect(self, name: str) -> None:
        self._change("SetProtection", name=name, protected=False)

    def release(self, name: str) -> None:
        self._change("Release", name=name)

    def extend(self, name: str, seconds: int | None) -> None:
        lifetime = {"ttl": f"{seconds}s"} if seconds else {"never_expires": True}
        self._change("Extend", name=name, **lifetime)

    def backdate_ttl(self, name: str) -> None:
        """No call edits the document's ttl, and that of Extend counts from now."""
        self.extend(name, -1)

    def add_finalizer(self, name: str, finalizer: str) -> None:
        self._change("AddFinalizer", name=name, finalizer=finalizer)

    def remove_finalizer(self, name: str, finalizer: str) -> None:
        self._call("RemoveFinalizer", name=name, finalizer=finalizer)

    def run_test(self, *documents: Object, passes: bool) -> None:
        self.create(*documents)
        names = [document["metadata"]["name"] for document in documents]
        outcome = "TEST_OUTCOME_PASSED" if passes else "TEST_OUTCOME_FAILED"
        self._change("ReportOutcome", names=names, outcome=outcome)

    def phase(self, name: str) -> str:
        return phase_of(self._call("Get", name=name)).capitalize()

    def events(self, name: str) -> list[str]:
        events = self._call("ListEvents", name=name)["events"]
        return [e.get("message", "") for e in events if e["type"] != "EVENT_TYPE_REQUESTED"]

    def catch_up(self) -> None:
        def settled() -> bool:
            live = self._call("List").get("resources", [])
            return not any(
                each["status"].get("reconciling") or phase_of(each) == "DESTROYING" for each in live
            )

        wait_until(settled)

    def _change(self, method: str, **fields: Any) -> None:
        self._call(method, **fields)
        self.catch_up()

    def _call(self, method: str, **fields: Any) -> Object:
        try:
            return dict(getattr(self.client, method)(namespace=self.namespace, **fields))
        except Refused as refusal:
            if refusal.code in REFUSALS:
                raise RefusedError(refusal.message) from None
            raise
