"""What one run of a program costs, with all the processes that it starts."""

import contextlib
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def then(self, other: "Cost") -> "Cost":
        peak = max(self.megabytes, other.megabytes)
        return Cost(self.wall + other.wall, self.cpu + other.cpu, peak)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median_low, zip(*costs, strict=True)))


def _children(pid: int) -> set[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for file in lists for child in file.read_text().split()}


def _resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):  # It may end at any time.
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes, _children(pid)))
    return 0


def measure(argv: Sequence[str | Path], env: Mapping[str, str]) -> Cost:
    """A child's peak memory starts at its parent's, so the tiny `setsid` forks it and exits."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    with tempfile.TemporaryFile("w+") as log:
        others = _children(os.getpid())
        began = time.monotonic()
        subprocess.run(["setsid", "--fork", *argv], env=env, stdout=log, stderr=log, check=True)
        (pid,) = _children(os.getpid()) - others
        peak = 0
        with ThreadPoolExecutor(1) as pool:
            ending = pool.submit(os.wait4, pid, 0)
            while not wait([ending], 0.1).done:
                peak = max(peak, _resident_bytes(pid))
        _, status, usage = ending.result()
        wall = time.monotonic() - began
        if status != 0:
            log.seek(0)
            sys.exit(f"{argv} failed:\n{log.read()}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss * 1024) / 1e6)
