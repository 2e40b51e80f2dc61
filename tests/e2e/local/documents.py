"""Manifests for the local provider, and what the machine itself says is left of them."""

import contextlib
import json
import os
import signal
from pathlib import Path
from typing import Any

from harness import Bivy, Process, timestamp, wait_until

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


def kill_processes_in(root: Path) -> None:
    for pid in processes_in(root):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def remains(bivy: Bivy) -> list[str]:
    entries = sorted(os.listdir(bivy.root)) if bivy.root.exists() else []
    return entries + [f"pid {pid}" for pid in processes_in(bivy.root)]


def lifetime(bivy: Bivy, name: str) -> float | None:
    """Hours from its start to the expiry on its marks, as a sweep with no state reads that."""
    status = bivy.json("status", "-A", name)["status"]
    expires = group_of(bivy, name)["expires"]
    if expires == "never":
        return None
    return round((timestamp(expires) - timestamp(status["startedAt"])) / 3600, 2)


def elsewhere(bivy: Bivy) -> dict[str, str]:
    """The variables of a machine that has never seen the state."""
    return {"BIVY_STATE": str(bivy.folder / "elsewhere")}


def group_of(bivy: Bivy, name: str) -> Document:
    groups = bivy.json("sweep", "--provider", "local", env=elsewhere(bivy))
    (group,) = (each for each in groups if each["name"].endswith(f"/{name}"))
    return dict(group)


def start_run(
    bivy: Bivy, *flags: str, script: str = "touch running; exec sleep 600", **spec: Any
) -> Process:
    """Returns once the script has made the file `running`."""
    manifest = write(bivy, resource("env", {"processes": [SLEEPER]}, **spec))
    process = bivy.spawn("run", "-f", manifest, *flags, "--", "sh", "-c", script)
    wait_until((bivy.folder / "running").exists)
    return process


def is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def pid_in(file: Path) -> int:
    return int(wait_until(lambda: file.read_text().strip() if file.exists() else None))
