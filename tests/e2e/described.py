"""Installs the plugin of tests/plugins/described.c, as a third party would ship one."""

import json
import shutil
from pathlib import Path
from typing import Any

from harness import BUILD


def install(folder: Path, name: str, scope_keys: tuple[str, ...] = (), **declarations: Any) -> Path:
    """Returns `folder`, for --plugin-dir."""
    folder.mkdir(exist_ok=True)
    shutil.copy(BUILD / "tests/plugins/described/described.so", folder / f"{name}.so")
    description = {
        "name": name,
        "configSchema": {"properties": {key: {"type": "string"} for key in scope_keys}},
        "outputsSchema": {},
        "scopeKeys": scope_keys,
    }
    (folder / f"{name}.so.json").write_text(json.dumps(description | declarations))
    return folder
