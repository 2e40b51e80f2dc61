"""A pool of the local provider, and what the provider's folder shows of it."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from agents.world import mark_in
from harness import Bivy, timestamp, wait_until
from local.documents import Document, resource

NAME = "small"


def pool(*resources: Document, name: str = NAME, **spec: Any) -> Document:
    return {
        "apiVersion": "bivy.dev/v1alpha1",
        "kind": "Pool",
        "metadata": {"name": name},
        "spec": {"size": 1, "resources": list(resources or [resource("env")]), **spec},
    }


class Site:
    """One user of a folder, a bucket or a server."""

    def __init__(self, bivy: Bivy, way: str) -> None:
        self.bivy, self.way = bivy, way

    def write(self, *resources: Document, **spec: Any) -> Path:
        return self.bivy.write(json.dumps(pool(*resources, **spec), indent=1), "pool.json")

    def create(self, *resources: Document, **spec: Any) -> None:
        self.bivy.run("create", "-f", self.write(*resources, **spec))

    def claim(self, *flags: str) -> Document:
        return dict(self.bivy.json("claim", NAME, *flags))

    def summary(self) -> Document:
        return dict(self.bivy.json("pools", NAME))

    def marks(self) -> dict[str, Document]:
        """The mark of each resource's directory, by `NAMESPACE/NAME`."""
        marks = {}
        for path in self.bivy.root.glob("????????????.mark"):
            with contextlib.suppress(FileNotFoundError):  # It has just been removed.
                mark = mark_in(os.readlink(path))
                marks[mark["name"]] = mark
        return marks

    def members(self) -> set[str]:
        return {name.partition("/")[0] for name in self.marks()}

    def terms(self, member: str, name: str = "env") -> Document:
        terms = self.marks()[f"{member}/{name}"]["terms"]
        return dict(terms, expires=timestamp(terms["expires"]))

    def keep_until(self, reached: Any) -> None:
        """Does what a schedule would, where no server keeps the pool."""

        def step() -> object:
            if self.way != "server":
                self.bivy.run("resume", expect=None)
            return reached()

        wait_until(step, interval=0.1)
