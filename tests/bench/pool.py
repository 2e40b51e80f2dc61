"""A claim beside a cold create, with each kind of store, at a twentieth of AWS's times."""

import argparse
import contextlib
import json
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from awslab import Moto, Proxy, inventory
from awslab.clients import aws_variables
from harness import Bivy, wait_until
from local.documents import resource
from pools.site import NAME, pool
from s3lab import Minio
from store import staged
from versus import PACED

CONFIG = {
    "region": "us-west-2",
    "nodeGroups": [{"name": "default", "instanceTypes": ["m5.large"], "desired": 2}],
}
"""That of examples/pool.yaml."""
WAYS = "SQLite", "MinIO", "bivyd", "Kubernetes"


@contextlib.contextmanager
def user_of(way: str, endpoint: str, delay: float) -> Iterator[Bivy]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if way == "MinIO":
            bivy, _ = stack.enter_context(staged(stack.enter_context(Minio(folder)), "pool", delay))
        else:
            bivy = stack.enter_context(Bivy(folder))
        bivy.env |= aws_variables(endpoint)
        if way == "bivyd":
            from bivyd import Daemon

            bivy = stack.enter_context(Daemon(bivy)).start().user()
        yield bivy


def seconds_of(bivy: Bivy, *command: str | Path) -> float:
    began = time.monotonic()
    process = bivy.spawn(*command)
    process.wait()  # A wait with a timeout polls, which would add to the time.
    seconds = time.monotonic() - began
    process.finish()
    return seconds


def measure(way: str, claims: int, batch: int, delay: float) -> tuple[float, list[float]]:
    """Returns the seconds from start to exit of one cold create, and of each claim."""
    cluster = resource("cluster", CONFIG, provider="eks")
    with (
        Moto() as moto,
        Proxy(moto.endpoint, PACED) as proxy,
        user_of(way, proxy.endpoint, delay) as bivy,
    ):
        inventory(moto.endpoint)  # moto loads each service on its first call
        cold = seconds_of(bivy, "create", "-f", bivy.write(json.dumps(cluster), "cold.json"))
        bivy.run("destroy", "cluster")
        file = bivy.write(json.dumps(pool(cluster, size=batch, max=batch)))
        seconds: list[float] = []
        while len(seconds) < claims:
            bivy.spawn("create", "-f", file).finish(timeout=1800)
            seconds += [seconds_of(bivy, "claim", NAME, "--no-wait") for _ in range(batch)]
            bivy.run("destroy", "--pool", NAME)
            bivy.spawn("destroy", "--all", "-A").finish(timeout=1800)
        wait_until(lambda: not inventory(moto.endpoint))
    return cold, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=20, help="for each kind of store")
    parser.add_argument("--size", type=int, default=20, help="of the pool")
    parser.add_argument(
        "--delay", type=float, default=0.03, help="seconds on each request to MinIO"
    )
    parser.add_argument("--only", choices=WAYS, action="append")
    arguments = parser.parse_args()

    print(f"{'':12}{'cold create':>12}{'claim, median':>15}{'claim, p99':>12}{'create / p99':>14}")
    for way in arguments.only or WAYS:
        if way == "Kubernetes":
            from rig import pool_kube

            cold, seconds = pool_kube.measure(arguments.claims)
        else:
            cold, seconds = measure(way, arguments.claims, arguments.size, arguments.delay)
        seconds.sort()
        median, p99 = (seconds[math.ceil(share * len(seconds)) - 1] for share in (0.5, 0.99))
        print(f"{way:12}{cold:10.1f} s{median:13.3f} s{p99:10.3f} s{cold / p99:14.0f}", flush=True)


if __name__ == "__main__":
    main()
