"""Manifests for the exec provider, whose commands write down that they have run."""

import json
from pathlib import Path
from typing import Any

from local.documents import Document, resource


def scripted(name: str, log: Path, outputs: Document | None = None, **spec: Any) -> Document:
    """Each command adds a line such as `create NAME` to `log`."""
    create = f'echo create {name} >>"$0"; printf %s "$1" >"$BIVY_OUTPUTS"'
    config = {
        "create": ["sh", "-c", create, str(log), json.dumps(outputs or {})],
        "destroy": ["sh", "-c", f'echo destroy {name} >>"$0"', str(log)],
        **spec.pop("config", {}),
    }
    return resource(name, config, provider="exec", **spec)


def lines(log: Path) -> list[str]:
    return log.read_text().splitlines() if log.exists() else []
