"""bivyd under load: 32 clients create resources of a slow cloud, at two sizes of one run."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bivyd import Daemon
from harness import BUILD, Bivy

CLIENTS = 32
PARTS = 3


@dataclass(frozen=True)
class Run:
    count: int
    creates_per_second: float
    get_p50: float
    get_p99: float
    most_creating: int
    threads: int
    idle_bytes: int
    peak_bytes: int
    cpu_seconds: float
    calls: int
    cpu_at_rest: float


def status_field(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(f"{name}:")).split()[1])


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(count: int, ready_after: str, folder: str | None) -> Run:
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        Bivy(Path(scratch)) as bivy,
        Daemon(bivy) as daemon,
    ):
        del bivy.env["BIVY_SLOW_CLOUD"]
        pid = daemon.start().process.pid
        idle = status_field(pid, "VmRSS") * 1024
        arguments = [f"127.0.0.1:{daemon.port}", "0", str(count), str(CLIENTS), ready_after]
        load = json.loads(subprocess.check_output([BUILD / "tests" / "load", *arguments], env={}))

        creating = threads = 0
        while (metrics := daemon.metrics())['bivy_resources{phase="Ready"}'] < count:
            creating = max(creating, int(metrics['bivy_resources{phase="Creating"}']))
            threads = max(threads, status_field(pid, "Threads"))
            assert not metrics['bivy_resources{phase="Destroying"}'], "a create has failed"
            time.sleep(2)
        busy = cpu_seconds(pid)
        time.sleep(5)
        return Run(
            count,
            count / load["seconds"],
            load["p50"],
            load["p99"],
            creating,
            threads,
            idle,
            status_field(pid, "VmHWM") * 1024,
            busy,
            int(sum(n for name, n in metrics.items() if name.startswith("bivy_provider_calls"))),
            (cpu_seconds(pid) - busy) / 5,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs=2, default=[1000, 10000])
    parser.add_argument("--ready-after", default="20s", help=f"for each of {PARTS} parts in a row")
    parser.add_argument("--folder", default=str(BUILD), help="for the store; not a tmpfs")
    arguments = parser.parse_args()
    runs = [measure(count, arguments.ready_after, arguments.folder) for count in arguments.counts]

    rows: dict[str, list[float]] = {
        "resources": [run.count for run in runs],
        "durable creates a second": [run.creates_per_second for run in runs],
        "Get meanwhile, p50 (ms)": [run.get_p50 * 1e3 for run in runs],
        "Get meanwhile, p99 (ms)": [run.get_p99 * 1e3 for run in runs],
        "being created at once": [run.most_creating for run in runs],
        "threads": [run.threads for run in runs],
        "peak memory (MB)": [run.peak_bytes / 1e6 for run in runs],
        "memory a resource (kB)": [
            (run.peak_bytes - run.idle_bytes) / run.count / 1e3 for run in runs
        ],
        "CPU a resource, to Ready (ms)": [run.cpu_seconds / run.count * 1e3 for run in runs],
        "plugin calls a resource": [run.calls / run.count for run in runs],
        "CPU a plugin call (µs)": [run.cpu_seconds / run.calls * 1e6 for run in runs],
        "CPU once all are Ready (%)": [run.cpu_at_rest * 100 for run in runs],
    }
    print(f"{'':32}{'small':>10}{'large':>10}{'ratio':>8}")
    for name, (small, large) in rows.items():
        ratio = f"{large / small:8.2f}" if small else ""
        print(f"{name:32}{small:10.1f}{large:10.1f}{ratio}")


if __name__ == "__main__":
    main()
