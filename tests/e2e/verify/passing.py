"""Takes a shipped provider through `bivy verify`."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from harness import Bivy

HOURS = 4 * 3600


def verify(
    bivy: Bivy,
    manifest: Path,
    config: pytest.Config,
    sample: int,
    skipped: Collection[str] = (),
    update: Path | None = None,
) -> dict[str, Any]:
    """All checks with --full, else a sample. All must pass, but for those named as `skipped`.

    Returns their results by name.
    """
    flags = [] if config.getoption("--full") else ["--sample", sample]
    if flags:
        flags += ["--seed", config.getoption("--seed")]
    changed = ["--update", str(update)] if update else []
    process = bivy.spawn("verify", "-f", manifest, "-o", "json", *map(str, flags), *changed)
    report = json.loads(process.finish(timeout=900 if flags else HOURS).stdout)
    results = {each["check"]: each for each in report["checks"]}
    others = {name: each["result"] for name, each in results.items() if each["result"] != "passed"}
    assert others == dict.fromkeys(skipped, "skipped"), results
    return results
