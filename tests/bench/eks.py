"""Measures examples/eks.yaml against the AWS lab. It reports, and judges nothing."""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from awslab import Moto, Proxy, Strict, inventory
from awslab.clients import aws_variables
from harness import EXAMPLES, PROGRAM, Argument, Bivy

AIM_MEGABYTES, AIM_CPU_SECONDS, AIM_STATUS_SECONDS = 30, 0.25, 0.03
PR_SET_CHILD_SUBREAPER = 36
ROW = "{:<10}{:>10}{:>10}{:>14}   {}"


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    mutating: float
    reading: float

    def then(self, other: "Cost") -> "Cost":
        total = Cost(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))
        return total._replace(megabytes=max(self.megabytes, other.megabytes))


def adopt_orphans() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def measure(bivy: Bivy, proxy: Proxy, *args: Argument) -> Cost:
    """A child's peak memory starts at its parent's, so the tiny `setsid` forks it and exits."""
    proxy.calls.clear()
    with tempfile.TemporaryFile("w+") as log:
        began = time.monotonic()
        argv = ["setsid", "--fork", *bivy.argv(*args)]
        subprocess.run(argv, env=bivy.env, stdout=log, stderr=log, check=True)
        _, status, usage = os.wait4(-1, 0)
        wall = time.monotonic() - began
        if status != 0:
            log.seek(0)
            sys.exit(f"bivy {args[0]} failed:\n{log.read()}")
    mutating = len(proxy.mutations)
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return Cost(wall, cpu, megabytes, mutating, len(proxy.calls) - mutating)


def one_run(moto: Moto) -> dict[str, Cost]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Proxy(moto.endpoint, Strict()) as proxy,
        Bivy(Path(folder)) as bivy,
    ):
        bivy.env |= aws_variables(proxy.endpoint)
        create = measure(bivy, proxy, "create", "-f", EXAMPLES / "eks.yaml")
        status = measure(bivy, proxy, "status")
        destroy = measure(bivy, proxy, "destroy", "cluster")
    if left := inventory(moto.endpoint):
        sys.exit(f"destroy left {sorted(left)}")
    return {"create": create, "destroy": destroy, "both": create.then(destroy), "status": status}


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median_low, zip(*costs, strict=True)))


def links_grpc() -> bool:
    """Looks for it both as a shared library and linked in."""
    libraries = subprocess.check_output(["ldd", PROGRAM], text=True)
    return "grpc" in libraries or b"grpc_init" in PROGRAM.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how many to take the median of")
    count = parser.parse_args().runs
    if count < 1:
        parser.error("--runs must be at least 1")

    adopt_orphans()
    with Moto() as moto:
        one_run(moto)  # moto loads each service on its first call
        runs = [one_run(moto) for _ in range(count)]

    print(f"examples/eks.yaml, medians of {count} runs. Wall time is mostly the lab's.\n")
    print(ROW.format("", "wall", "CPU", "peak memory", "API calls (mutating + reading)"))
    medians = {name: median([run[name] for run in runs]) for name in runs[0]}
    for name, (wall, cpu, megabytes, mutating, reading) in medians.items():
        calls = f"{mutating + reading} ({mutating} + {reading})"
        print(ROW.format(name, f"{wall:.3f} s", f"{cpu:.3f} s", f"{megabytes:.1f} MB", calls))

    both, status = medians["both"], medians["status"]
    print(f"\nPeak memory  {both.megabytes:.1f} MB (aim: {AIM_MEGABYTES} MB)")
    print(f"CPU          {both.cpu:.3f} s (aim: {AIM_CPU_SECONDS} s)")
    print(f"bivy status  {status.wall * 1000:.0f} ms (aim: {AIM_STATUS_SECONDS * 1000:.0f} ms)")
    print(f"Links gRPC   {'yes' if links_grpc() else 'no'} (aim: no)")


if __name__ == "__main__":
    main()
