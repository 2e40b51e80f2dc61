"""One cluster in a folder. All that it knows is there, so several programs can share it."""

import contextlib
import fcntl
import json
import os
import re
import ssl
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Self

from kubelab.api import PATIENCE, Api, Object

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bivy/labs/kube/bin"
"""Has kubectl and helm."""
SCRIPT = Path(__file__).with_name("lab.sh")


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self.ca_file = self.folder / "pki/ca.crt"
        self._seat: IO[str] | None = None

    @cached_property
    def api(self) -> Api:
        tls = ssl.create_default_context(cafile=self.ca_file)
        tls.load_cert_chain(self.folder / "pki/admin.crt", self.folder / "pki/admin.key")
        return Api(int((self.folder / "settings").read_text().split()[0]), tls)

    @property
    def server(self) -> str:
        return f"https://127.0.0.1:{self.api.port}"

    def kubectl(self, *args: str | Path, input: str | None = None) -> str:
        return self._run(TOOLS / "kubectl", *args, input=input)

    def helm(self, *args: str | Path) -> str:
        return self._run(TOOLS / "helm", *args)

    def load(self, archive: Path) -> None:
        self._script("load", archive)

    def write_kubeconfig(self, file: Path, namespace: str, service_account: str) -> Path:
        """For running a program outside the cluster with the rights that it has inside."""
        entries = {
            "cluster": {"server": self.server, "certificate-authority": str(self.ca_file)},
            "user": {"token": self.api.within(namespace).token(service_account)},
            "context": {"cluster": "lab", "user": "lab", "namespace": namespace},
        }
        lists = {f"{sort}s": [{"name": "lab", sort: entry}] for sort, entry in entries.items()}
        file.write_text(json.dumps({"current-context": "lab", **lists}))
        return file

    @contextlib.contextmanager
    def forwarded(self, port: int) -> Iterator[None]:
        """Pods reach 127.0.0.1:`port` of this machine at the same address."""
        self._script("forward", str(port))
        try:
            yield
        finally:
            self._script("unforward", str(port))

    def pid_of(self, pod: Object) -> int | None:
        """On this machine, of the first process of the pod's container, if that runs."""
        own_mount = f"/pods/{pod['metadata']['uid']}/containers/"
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # It has just ended.
                is_first = re.search(r"^NSpid:.*\t1$", (process / "status").read_text(), re.M)
                if is_first and own_mount in (process / "mountinfo").read_text():
                    return int(process.name)
        return None

    def kill_api_server(self) -> None:
        """Only while `alone`."""
        self._script("kill-api")

    def start_api_server(self) -> None:
        """Waits until it is ready. Does nothing if it runs."""
        self._script("start-api")

    @contextlib.contextmanager
    def shared(self, node: bool) -> Iterator[Self]:
        """The first user starts it. It stops when the last has left, or has been killed."""
        with self._lock_file("users") as users:
            with self.turn("door"):
                fcntl.flock(users, fcntl.LOCK_SH)
                if subprocess.run([SCRIPT, "running", self.folder]).returncode != 0:
                    self._start_keeper(users.name)
                    self._script("up", *["--node"] * node)
            try:
                yield self
            finally:
                try:
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._script("down")
                except BlockingIOError:
                    fcntl.flock(users, fcntl.LOCK_SH)  # Waits if it is the keeper that has it.

    @contextlib.contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """One user at a time, for work that only one need do."""
        with self._lock_file(name) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def seated(self) -> Iterator[None]:
        """Around each test, so that `alone` can wait for it."""
        with self._lock_file("seats") as self._seat:
            self._sit(fcntl.LOCK_SH)
            yield

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """No other test uses the cluster meanwhile. Afterwards the API server runs."""
        self._sit(fcntl.LOCK_EX)
        try:
            yield
        finally:
            self.start_api_server()
            self._sit(fcntl.LOCK_SH)

    def _start_keeper(self, users: str) -> None:
        """A detached process that stops the lab once nobody holds the lock."""
        command = ["setsid", "--fork", "flock", users, str(SCRIPT), "down", str(self.folder)]
        quiet = subprocess.DEVNULL
        subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, check=True)

    def _sit(self, how: int) -> None:
        assert self._seat
        fcntl.flock(self._seat, fcntl.LOCK_UN)
        with self.turn("queue"):  # Newcomers wait behind one who wants it alone.
            fcntl.flock(self._seat, how)

    def _lock_file(self, name: str) -> IO[str]:
        return self.folder.with_name(f"{self.folder.name}.{name}").open("w")

    def _script(self, command: str, *args: str | Path) -> None:
        self._run(SCRIPT, command, self.folder, *args, timeout=None)

    def _run(
        self, *command: str | Path, input: str | None = None, timeout: float | None = 2 * PATIENCE
    ) -> str:
        __tracebackhide__ = True
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "XDG_CACHE_HOME": str(
                TOOLS.parents[3] if command[0] == SCRIPT else self.folder / "home"
            ),
            "KUBECONFIG": str(self.kubeconfig),
        }
        done = subprocess.run(
            command, input=input or "", env=env, text=True, capture_output=True, timeout=timeout
        )
        assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
        return done.stdout
