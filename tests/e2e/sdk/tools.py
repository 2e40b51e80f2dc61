"""What the tests of the SDK and of the packages share."""

import contextlib
import json
import os
import re
import signal
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from harness import REPOSITORY, Argument, Process

TEMPLATE = REPOSITORY / "sdk" / "template"
BUILD_PATIENCE = 1800.0


@contextlib.contextmanager
def session(*argv: Argument, cwd: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Runs a program and gives its output. What it left running ends with the context."""
    logs = Path(mkdtemp(dir=cwd, prefix=".log")) / "0"
    with Process(list(map(str, argv)), logs, cwd=cwd, env=env, start_new_session=True) as process:
        try:
            yield process.finish(timeout=BUILD_PATIENCE).stdout
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*argv: Argument, cwd: Path, env: Mapping[str, str] = os.environ) -> str:
    with session(*argv, cwd=cwd, env=env) as output:
        return output


def follow(page: Path, cwd: Path, env: Mapping[str, str]) -> str:
    """Runs the `sh` blocks of a Markdown page in one shell, which stops at the first failure."""
    blocks = re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no commands"
    return run("bash", "-euo", "pipefail", "-c", "".join(blocks), cwd=cwd, env=env)


def search_path(prefix: Path) -> str:
    """CMake looks for packages beside the folders on the PATH, too."""
    return f"{prefix / 'bin'}{os.pathsep}{os.defpath}"


def exported_symbols(library: Path, cwd: Path) -> list[str]:
    return run("nm", "--dynamic", "--defined-only", "--just-symbols", library, cwd=cwd).split()


@dataclass(frozen=True)
class ToyCloud:
    url: str

    def listing(self, kind: str) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/{kind}/") as reply:
            return json.load(reply)

    def large_servers(self) -> set[str]:
        return {server["id"] for server in self.listing("servers") if server["flavor"] == "large"}

    def census(self) -> tuple[int, int]:
        """How many networks and servers it has."""
        return len(self.listing("networks")), len(self.listing("servers"))


@contextlib.contextmanager
def toy_cloud(cwd: Path) -> Iterator[ToyCloud]:
    with session(TEMPLATE / "toy_cloud.py", cwd=cwd, env=os.environ) as exports:
        yield ToyCloud(exports.partition("ACME_URL=")[2].split()[0])
