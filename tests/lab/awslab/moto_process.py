"""A private moto server."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from awslab.backend import close_connections, send
from awslab.clients import HOST, client_env

_SETTINGS = {
    "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    "MOTO_DISABLE_GLOBAL_CORS": "true",
}


class Moto:
    """Runs moto on a port that the kernel picks. `env` adds settings; `log` takes its errors."""

    endpoint = ""

    def __init__(self, env: Mapping[str, str] | None = None, log: str | Path = os.devnull) -> None:
        self._env = {**client_env(f"http://{HOST}"), **_SETTINGS, **(env or {})}
        self._log = log

    def __enter__(self) -> Self:
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "awslab.moto_main"],
                cwd=Path(__file__).parents[1],
                env=self._env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the parent, which then stops it
            )
        self.endpoint = self._read_endpoint()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        close_connections(self.endpoint)

    @contextlib.contextmanager
    def copy(self) -> Iterator[str]:
        """Yields the endpoint of a copy of all that moto holds. No call may be in flight."""
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        endpoint = self._read_endpoint()
        try:
            yield endpoint
        finally:
            self._process.stdin.write(b"\n")
            close_connections(endpoint)

    def reset(self) -> None:
        """Empties every account and region. A proxy remembers what it saw, so start a new one."""
        status = send(self.endpoint, "POST", "/moto-api/reset", {}, b"").status
        if status != 200:
            raise RuntimeError(f"moto answered a reset with HTTP {status}")

    def _read_endpoint(self) -> str:
        assert self._process.stdout
        port = self._process.stdout.readline()
        if not port:
            self.__exit__()
            raise RuntimeError(f"moto did not start; its errors went to {self._log}")
        return f"http://{HOST}:{int(port)}"
