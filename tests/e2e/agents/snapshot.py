"""Restores what the release 0.1.0 left behind. See tests/fixtures/0.1.0/README.md."""

import json
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness import REPOSITORY, timestamp

_WEEK = 7 * 86400


class Snapshot:
    """The files of one fixture, as if they had been written in `folder` `age` seconds ago."""

    def __init__(self, name: str, folder: Path, age: int) -> None:
        self.source, self.folder = REPOSITORY / "tests/fixtures/0.1.0" / name, folder
        self.replacements = {"@FOLDER@": str(folder), "@USER@": str(os.geteuid())}
        self._written = timestamp((self.source / "written").read_text().strip())
        self._shift = round(time.time() - age - self._written)

    def text(self, name: str) -> str:
        text = (self.source / name).read_text()
        text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", self._shift_date, text)
        text = re.sub(r"\b(\d{10})(\d{3})?\b", self._shift_epoch_time, text)
        for old, new in self.replacements.items():
            text = text.replace(old, new)
        return text

    def json(self, name: str) -> Any:
        return json.loads(self.text(name))

    def restore_world(self) -> None:
        """Makes the local provider's `root` and the slow provider's `cloud`."""
        for name, entry in self.json("world.json").items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if "link" in entry:
                path.symlink_to(entry["link"])
            elif "text" in entry:
                path.write_text(entry["text"])
            else:
                path.mkdir(mode=0o700, exist_ok=True)

    def _shifted(self, seconds: int) -> int:
        """Leaves what is far from the snapshot: other numbers, and 1970 as an unset time."""
        return seconds + self._shift if abs(seconds - self._written) < _WEEK else seconds

    def _shift_date(self, match: re.Match[str]) -> str:
        seconds = self._shifted(int(timestamp(f"{match[0]}Z")))
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")

    def _shift_epoch_time(self, match: re.Match[str]) -> str:
        """In seconds or milliseconds, as in a tombstone's end and the slow provider's ids."""
        return f"{self._shifted(int(match[1])):010}{match[2] or ''}"
