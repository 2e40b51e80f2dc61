"""What a scenario can ask of an agent, in terms that the CLI, bivyd and the controller share."""

import contextlib
import secrets
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from agents.world import Object, World
from harness import wait_until

SETTLE = 0.4
"""The settle window in seconds. The local provider's own is 0, which gives finalizers no time."""
SETTLE_FLAG = f"--settle={SETTLE * 1000:.0f}ms"


class RefusedError(Exception):
    """A command or a call was refused, or a Kubernetes object waits and a condition says why."""


class CreateFailedError(Exception):
    """A create was admitted and failed. Its rollback, if it has one, has finished."""


def resource(name: str, **spec: Any) -> Object:
    return {
        "apiVersion": "bivy.dev/v1alpha1",
        "kind": "Resource",
        "metadata": {"name": name},
        "spec": {"provider": "local", **spec},
    }


class Driver(ABC):
    """One user of one agent, in a new namespace.

    Unless its description says otherwise, a method returns once the agent has done all that
    follows from the request, or raises `RefusedError`.
    """

    # Whether documents that are submitted together are one batch, or each is a batch of its own.
    has_batches = True

    def __init__(self, root: Path) -> None:
        self.namespace = f"test-{secrets.token_hex(4)}"
        self.world = World(root, self.namespace)

    @abstractmethod
    def create(self, *documents: Object) -> None:
        """Submits the documents together. May raise `CreateFailedError`."""

    @abstractmethod
    def edit(self, document: Object) -> None:
        """Submits a changed document of a resource that exists."""

    @abstractmethod
    def request_destroy(self, name: str, *dependents: str) -> None:
        """Asks for a destroy that will be accepted, and does not wait for it."""

    @abstractmethod
    def destroy(self, name: str, *dependents: str) -> None:
        """Destroys `name` together with `dependents`."""

    @abstractmethod
    def protect(self, name: str) -> None: ...

    @abstractmethod
    def unprotect(self, name: str) -> None: ...

    @abstractmethod
    def release(self, name: str) -> None: ...

    @abstractmethod
    def extend(self, name: str, seconds: int | None) -> None:
        """Sets the expiry to `seconds` from now, or to never."""

    @abstractmethod
    def add_finalizer(self, name: str, finalizer: str) -> None: ...

    @abstractmethod
    def remove_finalizer(self, name: str, finalizer: str) -> None:
        """Does not wait for the destroy that may then go on."""

    @abstractmethod
    def run_test(self, *documents: Object, passes: bool) -> None:
        """Creates the resources, and runs one test that uses them all."""

    @abstractmethod
    def phase(self, name: str) -> str:
        """As the agent reports it."""

    @abstractmethod
    def events(self, name: str) -> list[str]:
        """The messages of the events that the agent wrote of its own accord."""

    @abstractmethod
    def catch_up(self) -> None:
        """Returns once the agent has done all that is due. No destroy may be waiting."""

    def backdate_ttl(self, name: str) -> None:
        """Asks for an expiry that has passed. The resource must be over two seconds old."""
        self.edit(resource(name, ttl="1s"))

    def expire_soon(self, name: str) -> None:
        """Brings the expiry as near as the agent accepts, which depends on the machine's load."""
        for seconds in 1, 4, 16:
            with contextlib.suppress(RefusedError):
                return self.extend(name, seconds)
        return self.extend(name, 60)

    def wait_gone(self, name: str) -> None:
        wait_until(lambda: name not in self.world.names())
        self.catch_up()
