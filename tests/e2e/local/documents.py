"""Manifests for the local provider, and what the machine itself says is left of them."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from harness import Bivy

Document = dict[str, Any]

SLEEPER = {"name": "idle", "command": ["sleep", "600"]}
BROKEN = {"name": "broken", "command": ["sh", "-c", "echo no luck; exit 7"], "readyText": "never"}


def resource(name: str, config: Document | None = None, **spec: Any) -> Document:
    metadata = {"name": name, **spec.pop("metadata", {})}
    return {
        "apiVersion": "bivy.dev/v1alpha1",
        "kind": "Resource",
        "metadata": metadata,
        "spec": {"provider": "local", "config": config or {}, **spec},
    }


def write(bivy: Bivy, *documents: Document, name: str = "manifest.yaml") -> Path:
    return bivy.write("\n---\n".join(map(json.dumps, documents)), name)


def gated(gate: Path) -> Document:
    """A config whose process makes `gate`.started, and is ready only once `gate` exists."""
    script = 'echo >> "$0.started"; until [ -e "$0" ]; do sleep 0.02; done; echo up; exec sleep 600'
    command = ["sh", "-c", script, str(gate)]
    return {"processes": [{"name": "slow", "command": command, "readyText": "up"}]}


def phases(bivy: Bivy) -> dict[str, str]:
    documents = bivy.json("status", "-A")
    return {each["metadata"]["name"]: each["status"]["phase"] for each in documents}


def processes_in(root: Path) -> list[int]:
    pids = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if os.readlink(f"/proc/{pid}/cwd").startswith(f"{root}/"):
                pids.append(int(pid))
    return pids


def remains(bivy: Bivy) -> list[str]:
    entries = sorted(os.listdir(bivy.root)) if bivy.root.exists() else []
    return entries + [f"pid {pid}" for pid in processes_in(bivy.root)]
