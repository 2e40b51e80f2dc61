"""Measures the controller with many Resources on a real API server. It judges nothing.

The lab has no node, so this runs each Job's agent as a process, with the local provider.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD
from kube.installation import CHART
from kube.tenant import resource
from kubelab import Api, Lab, Object, condition, eventually

AIM_MEGABYTES = 100
PROGRAM = BUILD / "bin/bivy-kube"
WRITES = re.compile(
    r'^apiserver_request_total\{.*,resource="(\w+)",'
    r'.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)',
    re.M,
)


def writes(api: Api) -> Counter[str]:
    """By resource, as the API server counts those of all its clients."""
    counts: Counter[str] = Counter()
    for plural, count in WRITES.findall(api.text("GET", "/metrics")):
        counts[plural] += int(float(count))
    del counts["leases"]  # Every leader renews one.
    return counts


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def new_jobs(api: Api, since: str) -> Iterator[Object]:
    connection = http.client.HTTPSConnection("127.0.0.1", api.port, context=api.tls, timeout=300)
    with contextlib.closing(connection):
        connection.request("GET", f"{api.path('Job')}?watch=true&resourceVersion={since}")
        events = map(json.loads, connection.getresponse())
        yield from (event["object"] for event in events if event["type"] == "ADDED")


@contextlib.contextmanager
def controller(lab: Lab, log: Path) -> Iterator[int]:
    # A busy machine must not look like a dead agent, and no scheduler need look at the pods.
    flags = "--image=unused", "--lease=2m", '--agent-pod={"schedulerName": "nobody"}'
    argv = [
        str(PROGRAM),
        "controller",
        f"--kubeconfig={lab.kubeconfig}",
        "--identity=bench",
        *flags,
    ]
    with log.open("a") as file, subprocess.Popen(argv, env={}, stderr=file) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def bring_up(lab: Lab, api: Api, count: int, root: Path) -> None:
    def run_agent(job: Object) -> None:
        args = job["spec"]["template"]["spec"]["containers"][0]["args"]
        argv = [PROGRAM, *args, f"--kubeconfig={lab.kubeconfig}"]
        done = subprocess.run(argv, env={"BIVY_LOCAL_ROOT": str(root)}, capture_output=True)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())

    jobs = new_jobs(api, api.call("GET", api.path("Job"))["metadata"]["resourceVersion"])
    with ThreadPoolExecutor(4) as pool:
        agents = pool.submit(lambda: [pool.submit(run_agent, next(jobs)) for _ in range(count)])
        for number in range(count):
            api.create(resource(f"r{number}", {"provider": "local", "ttl": "4h"}))
        for agent in agents.result():
            agent.result()
    eventually(lambda: all(condition(item, "SpecApplied") for item in api.all("Resource")), 600)


def wait_quiet(api: Api, pid: int) -> None:
    """Until the controller has done what it had queued, and Kubernetes has made the Jobs' pods."""

    def quiet() -> bool:
        cpu, written = cpu_seconds(pid), writes(api)
        time.sleep(3)
        return cpu_seconds(pid) - cpu < 0.03 and writes(api) == written

    with contextlib.suppress(AssertionError):  # The figures will then show it.
        eventually(quiet, 300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resources", type=int, default=1000, help="how many")
    parser.add_argument("--idle", type=float, default=60, help="seconds to watch it idle")
    args = parser.parse_args()
    if args.resources < 1 or args.idle <= 0:
        parser.error("--resources and --idle must be positive")

    with tempfile.TemporaryDirectory() as name, Lab(Path(name, "kube")).shared(node=False) as lab:
        folder = Path(name)
        lab.kubectl("create", "-f", CHART / "crds")
        api = lab.api.add_namespace("bench")
        api.wait_for("CustomResourceDefinition", "resources.bivy.dev", "Established")

        with controller(lab, folder / "log") as pid:
            began = time.monotonic()
            bring_up(lab, api, args.resources, folder / "root")
            took, busy = time.monotonic() - began, cpu_seconds(pid)
            wait_quiet(api, pid)
            before, cpu = writes(api), cpu_seconds(pid)
            time.sleep(args.idle)
            idle, idle_cpu, peak = writes(api) - before, cpu_seconds(pid) - cpu, peak_megabytes(pid)

        before = writes(api)
        with controller(lab, folder / "log") as pid:
            eventually(lambda: (folder / "log").read_text().count("leading") == 2)
            wait_quiet(api, pid)
            again, peak_again = writes(api) - before, peak_megabytes(pid)

    print(f"The controller with {args.resources} Resources. Lease renewals are not counted.\n")
    print(f"All ready after   {took:.0f} s, of which its own CPU {busy:.1f} s")
    print(f"Peak memory       {peak:.1f} MB (aim: {AIM_MEGABYTES} MB)")
    print(f"Idle for {args.idle:.0f} s     {idle.total()} writes (aim: 0), CPU {idle_cpu:.2f} s")
    print(f"After a restart   {again.total()} writes, peak memory {peak_again:.1f} MB")
    if idle or again:
        print(f"Written to        {dict(idle + again)}")


if __name__ == "__main__":
    main()
