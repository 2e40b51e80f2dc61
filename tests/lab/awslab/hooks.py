"""What a test can do around a call, and the hooks that most tests need."""

import itertools
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Final, Literal

from awslab.call import Call
from awslab.errors import AwsError

DROP: Final = "drop"

Phase = Literal["before", "after"]
Verdict = AwsError | Literal["drop"] | None
Hook = Callable[[Call, Phase], Verdict]
"""Runs before the cloud sees a call, and after it has answered but before the client knows.

Returns None to carry on, DROP to close the connection, or the error to answer with. After a verdict
in "before" the cloud never sees the call. Hooks run on the connections' threads, and may block.
"""


def inject(pattern: str, verdict: Verdict, phase: Phase = "before", times: int = 1) -> Hook:
    """Gives `verdict` on the next `times` calls that match `pattern`."""
    seen = itertools.count()

    def hook(call: Call, now: Phase) -> Verdict:
        return verdict if now == phase and call.matches(pattern) and next(seen) < times else None

    return hook


class Hold:
    """Stops the first matching call until `release`. It goes on even if its sender has died."""

    def __init__(self, pattern: str, phase: Phase = "before") -> None:
        self._pattern, self._phase = pattern, phase
        self._seen = itertools.count()
        self._arrived, self._released = threading.Event(), threading.Event()

    def __call__(self, call: Call, phase: Phase) -> Verdict:
        if phase == self._phase and call.matches(self._pattern) and next(self._seen) == 0:
            self._call = call
            self._arrived.set()
            self._released.wait()
        return None

    def wait(self, timeout: float = 60) -> Call:
        """Returns the call once it is being held."""
        if not self._arrived.wait(timeout):
            raise TimeoutError(f"no call matched {self._pattern}")
        return self._call

    def release(self) -> None:
        self._released.set()


class Crash:
    """SIGKILLs the program that `run` starts, at the k-th mutating call that matches (from 1).

    With `reads`, those count too.
    """

    def __init__(self, k: int, phase: Phase, pattern: str = "*", reads: bool = False) -> None:
        self.call: Call | None = None  # where it died; None if it made fewer than k
        self._k, self._phase, self._pattern, self._reads = k, phase, pattern, reads
        self._seen = 0
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def __call__(self, call: Call, phase: Phase) -> Verdict:
        with self._lock:
            counts = (call.mutating or self._reads) and call.matches(self._pattern)
            if self._process is None or not counts:
                return None
            if phase == "before":
                self._seen += 1
                if self._seen == self._k:
                    self.call = call
            if call is not self.call or phase != self._phase:
                return None
            self._process.kill()
            return DROP

    def run(
        self, argv: Sequence[str | Path], env: Mapping[str, str], timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        with self._lock:  # its first call may arrive before Popen returns
            process = self._process = subprocess.Popen(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
            )
        with process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
                with self._lock:
                    self._process = None
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
