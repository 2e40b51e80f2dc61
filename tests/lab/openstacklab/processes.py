"""The lab's installed packages, and the processes of one running copy."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bivy"
PREFIX = CACHE / "labs" / "openstack"
TREE = PREFIX / "tree"
PYTHON = PREFIX / "venv/bin/python"
READY = PREFIX / "ready"
PATIENCE = 600


class LabError(Exception):
    pass


def plain_path(path: Path) -> Path:
    """Paths go into URLs and INI files. With a space, some migrations silently do nothing."""
    path = path.resolve()
    if not re.fullmatch(r"[\w/.+@=,-]+", str(path), re.ASCII):
        raise LabError(f"the lab cannot work in a path with such characters: {path}")
    return path


def libraries() -> str:
    return ":".join(map(str, [*TREE.glob("usr/lib/*-linux-gnu"), *TREE.glob("lib/*-linux-gnu")]))


def _birth(pid: int) -> str | None:
    """When a live process began. Recorded with its pid, so a reused pid is never signalled."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


class Processes:
    """Recorded in `folder`, so that any program can end them."""

    def __init__(self, folder: Path) -> None:
        self.folder = plain_path(folder)

    def spawn(self, name: str, *command: str | Path) -> subprocess.Popen[bytes]:
        state = str(self.folder / "state")
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": state,
            "TMPDIR": state,
            "LANG": "C.UTF-8",
            "LD_LIBRARY_PATH": libraries(),
            "OPENBLAS_NUM_THREADS": "1",
            "EVENTLET_NO_GREENDNS": "yes",
            "PYTHONWARNINGS": "ignore",
        }
        with self._log(name).open("a") as log:
            child = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._record(name).write_text(f"{child.pid} {_birth(child.pid)}\n")
        return child

    def run(self, name: str, *command: str | Path) -> None:
        if self.spawn(name, *command).wait():
            raise self._failure(name, "failed")
        self._record(name).unlink()

    def running(self) -> bool:
        return any(map(self._pid_of, self._names()))

    def wait(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_ready():
            for other in self._names():
                if not self._pid_of(other):
                    raise self._failure(other, "has ended")
            if time.monotonic() > deadline:
                raise self._failure(name, "did not become ready")
            time.sleep(0.1)

    def stop(self, name: str, how: signal.Signals) -> None:
        if pid := self._pid_of(name):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
        deadline = time.monotonic() + PATIENCE
        while self._pid_of(name):
            if time.monotonic() > deadline:
                raise self._failure(name, "did not end")
            time.sleep(0.05)
        self._record(name).unlink(missing_ok=True)

    def stop_all(self) -> None:
        for name in self._names():
            self.stop(name, signal.SIGKILL)  # Nothing to save: every start is from scratch.

    @contextlib.contextmanager
    def stopped_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.stop_all()
            raise

    def _names(self) -> list[str]:
        return [file.name for file in self.folder.glob("pids/*")]

    def _record(self, name: str) -> Path:
        return self.folder / "pids" / name

    def _log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def _pid_of(self, name: str) -> int | None:
        try:
            pid, born = self._record(name).read_text().split()
        except (OSError, ValueError):
            return None
        return int(pid) if _birth(int(pid)) == born else None

    def _failure(self, name: str, what: str) -> LabError:
        tail = self._log(name).read_text(errors="replace").splitlines()[-15:]
        return LabError("\n".join([f"{name} {what}; {self._log(name)} ends with:", *tail]))
