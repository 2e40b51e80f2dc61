"""What the providers have made, read from their files and never from bivy's record."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness import timestamp

Object = dict[str, Any]


def mark_in(link: str) -> Object:
    return dict(json.loads(link.removeprefix("bivy-mark 1 "))["mark"])


def slow_objects(folder: Path) -> dict[str, dict[str, Object]]:
    """The marks in the slow provider's `folder`/cloud, by their resource's name and their id."""
    objects: dict[str, dict[str, Object]] = {}
    for file in folder.glob("cloud/*/*"):
        mark = json.loads(file.read_text())
        objects.setdefault(mark["name"].partition("/")[2], {})[file.name] = mark
    return objects


class World:
    """The local resources of one namespace, and of the runs that have it as their prefix."""

    def __init__(self, root: Path, namespace: str) -> None:
        self.root, self.namespace = root, namespace
        self._names: dict[str, str] = {}
        """By short uid. They are remembered, so that an entry which has lost its mark counts."""

    def marks(self) -> dict[str, Object]:
        """The mark of each resource's directory, by the resource's name."""
        links = []
        for path in self.root.glob("????????????.mark"):
            with contextlib.suppress(FileNotFoundError):  # It has just been removed.
                links.append(os.readlink(path))
        return self._ours(links)

    def names(self) -> set[str]:
        """The resources of which anything exists."""
        marked = set(self.marks())
        prefixes = {path.name[:12] for path in self.root.glob("*")}
        return marked | {name for prefix, name in self._names.items() if prefix in prefixes}

    def held(self) -> set[str]:
        return {name for name, mark in self.marks().items() if mark["terms"]["hold"]}

    def expiry(self, name: str) -> float | None:
        text = self.marks()[name]["terms"].get("expires")
        return timestamp(text) if text else None

    def recording_hook(self, file: Path) -> Object:
        """`spec.hooks` that write down what exists as the resource's destroy begins."""
        command = ["sh", "-c", 'readlink "$0"/????????????.mark >"$1"', str(self.root), str(file)]
        return {"preDestroy": [{"name": "record", "command": command}]}

    def recorded(self, file: Path) -> set[str]:
        return set(self._ours(file.read_text().splitlines()))

    def _ours(self, links: Iterable[str]) -> dict[str, Object]:
        marks = {}
        for mark in map(mark_in, links):
            if match := re.fullmatch(rf"{self.namespace}(?:-\w+)?/(.+)", mark["name"]):
                marks[match[1]] = mark
                self._names[mark["uid"][:12]] = match[1]
        return marks
