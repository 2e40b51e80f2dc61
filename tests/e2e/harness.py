"""Runs the real bivy in a sandbox. BIVY_TEST_BUILD names another build folder."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples"
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
"""Other projects' files, which are no part of this one. Tests that read them skip without it."""
BUILD = Path(os.environ.get("BIVY_TEST_BUILD") or REPOSITORY / "build").resolve()
PROGRAM = BUILD / "bin" / "bivy"

PATIENCE = 120.0
"""Seconds after which something counts as hung. Generous, since the machine may be loaded."""

Argument = str | Path
Overrides = Mapping[str, str | None]
"""Changes to the environment; None unsets a variable."""

SANITIZERS = {
    name: os.environ[name]
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")
    if name in os.environ
}
"""Every program of ours must get these, or its reports go astray. Empty in a usual run."""
NO_TEMPORARY_FILES = {"TMPDIR": "/nonexistent"}
"""For a run under a limit on file sizes, which a file that TSan writes as it starts would break."""

_INHERITED = ("PATH", "TMPDIR", "CXXFLAGS", "LSAN_OPTIONS", *SANITIZERS)
_T = TypeVar("_T")


def wait_until(
    predicate: Callable[[], _T | None], timeout: float = PATIENCE, interval: float = 0.02
) -> _T:
    """Returns the first true value of `predicate`."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {predicate}"
        time.sleep(interval)
    return value


def clock_ahead(seconds: int) -> dict[str, str]:
    """Variables that set a program's calendar wrong. Mark the test `uses_faketime`."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return {"LD_PRELOAD": str(library), "FAKETIME": f"{seconds:+}", "DONT_FAKE_MONOTONIC": "1"}


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Process(subprocess.Popen[bytes]):
    """Writes to files, so it never blocks on a reader. Its input stays open until `finish`."""

    def __init__(self, argv: list[str], folder: Path, **options: Any) -> None:
        self.argv = argv
        self.stdout_path, self.stderr_path = folder / "stdout", folder / "stderr"
        folder.mkdir(parents=True)
        with self.stdout_path.open("wb") as out, self.stderr_path.open("wb") as err:
            super().__init__(argv, stdin=subprocess.PIPE, stdout=out, stderr=err, **options)

    @property
    def output(self) -> str:
        """Its standard output so far."""
        return self.stdout_path.read_text(errors="replace")

    @property
    def log(self) -> str:
        """Its standard error so far."""
        return self.stderr_path.read_text(errors="replace")

    def finish(
        self, expect: int | None = 0, input: str | None = None, timeout: float = PATIENCE
    ) -> subprocess.CompletedProcess[str]:
        """Closes its input and waits. With `expect=None` any status will do."""
        __tracebackhide__ = True
        try:
            if self.stdin and not self.stdin.closed:
                self.communicate(input.encode() if input else None, timeout)
        except subprocess.TimeoutExpired:
            raise self._failure(f"still runs after {timeout} s") from None
        if expect not in (None, self.returncode):
            raise self._failure(f"exited {self.returncode}, not {expect}")
        return subprocess.CompletedProcess(self.argv, self.returncode, self.output, self.log)

    def _failure(self, what: str) -> AssertionError:
        command = shlex.join(self.argv)
        return AssertionError(f"{command} {what}\nstdout:\n{self.output}\nstderr:\n{self.log}")


class Bivy:
    """One user's bivy, confined to `folder`. Leaving the context kills what it started."""

    def __init__(self, folder: Path) -> None:
        assert PROGRAM.exists(), f"{PROGRAM} is missing: run ./dev build"
        self.folder = folder.resolve()
        self.state = self.folder / "state"
        self.root = self.folder / "root"
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "HOME": str(self.home),
            "BIVY_STATE": str(self.state),
            "BIVY_LOCAL_ROOT": str(self.root),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            with process:
                process.kill()
        self.kill_guardians()

    def move(self) -> None:
        """From now on commands run as on a new machine, with nothing in its home."""
        self.env["HOME"] = tempfile.mkdtemp(prefix="home-", dir=self.folder)

    def argv(self, *args: Argument) -> list[str]:
        return [str(PROGRAM), *map(str, args)]

    def spawn(self, *args: Argument, env: Overrides | None = None, **options: Any) -> Process:
        """Starts bivy in `folder`. `options` go to Popen."""
        merged = {**self.env, **(env or {})}
        process = Process(
            self.argv(*args),
            self.folder / "output" / str(len(self._processes)),
            env={name: value for name, value in merged.items() if value is not None},
            **{"cwd": self.folder, **options},
        )
        self._processes.append(process)
        return process

    def run(
        self,
        *args: Argument,
        expect: int | None = 0,
        input: str | None = None,
        env: Overrides | None = None,
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        __tracebackhide__ = True
        return self.spawn(*args, env=env, **options).finish(expect, input)

    def json(self, *args: Argument, **options: Any) -> Any:
        """Runs with `-o json`, and parses the result."""
        __tracebackhide__ = True
        return json.loads(self.run(*args, "-o", "json", **options).stdout)

    def write(self, text: str, name: str = "manifest.yaml") -> Path:
        """Writes `text`, less its common indent, to a file in `folder`."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def guardian_pids(self) -> list[int]:
        """The living guardians of this store or server. They are detached, so no child of ours."""
        ours = {str(self.state), self.env.get("BIVY_STATE"), self.env.get("BIVY_SERVER")}
        pids = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # it has just ended
                words = os.fsdecode(Path("/proc", pid, "cmdline").read_bytes()).split("\0")
                if words[1:2] == ["guard"] and ours & {*words}:
                    pids.append(int(pid))
        return pids

    def kill_guardians(self) -> None:
        for pid in self.guardian_pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not self.guardian_pids())
