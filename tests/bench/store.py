"""A store in MinIO behind a delay: a create's pace, the cost of a history, and many writers."""

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from awslab import Moto, Proxy
from awslab.clients import aws_variables
from harness import EXAMPLES, Bivy
from local.documents import resource, write
from s3lab import Gateway, Minio, Request
from s3lab.fixtures import Bucket
from versus import CRITICAL_PATH, PACED

WRITERS = 20


@contextlib.contextmanager
def staged(minio: Minio, prefix: str, delay: float) -> Iterator[tuple[Bivy, Bucket]]:
    def wait(request: Request, phase: str) -> None:
        time.sleep(delay / 2)

    with (
        tempfile.TemporaryDirectory() as folder,
        Bivy(Path(folder)) as bivy,
        Gateway(minio.endpoint) as gateway,
    ):
        gateway.on_request = wait
        bucket = Bucket(minio, gateway, prefix)
        bivy.env |= bucket.variables()
        yield bivy, bucket


def cost(bivy: Bivy, bucket: Bucket, *command: str | Path) -> tuple[float, int]:
    """Returns the seconds from start to exit, and the requests to the bucket."""
    before, began = len(bucket.gateway.requests), time.monotonic()
    bivy.run(*command)
    return time.monotonic() - began, len(bucket.gateway.requests) - before


def report_pace(minio: Minio, delay: float) -> None:
    with (
        Moto() as moto,
        Proxy(moto.endpoint, PACED) as proxy,
        staged(minio, "pace", delay) as (bivy, bucket),
    ):
        bivy.env |= aws_variables(proxy.endpoint)
        seconds, requests = cost(bivy, bucket, "create", "-f", EXAMPLES / "eks.yaml")
    print(f"A create of examples/eks.yaml, from start to exit, over the cloud's {CRITICAL_PATH} s")
    print(f"  {seconds / CRITICAL_PATH:.3f}, with {requests} requests to the bucket")


def report_history(minio: Minio, delay: float, count: int) -> None:
    with staged(minio, "history", delay) as (bivy, bucket):
        manifest = write(bivy, resource("web"))
        bivy.run("run", "-f", manifest, "--", "true")
        (ended,) = bucket.list_keys("ended/")
        run = ended.split("/")[1]
        objects = {key: minio.read(f"history/{key}") for key in (ended, f"namespaces/{run}")}
        for name in "live", "gone":
            bivy.run("create", "-f", manifest, "-n", name)
        bivy.run("destroy", "gone/web")

        commands: dict[str, tuple[str | Path, ...]] = {
            "status NAME": ("status", "live/web"),
            "status NAME, destroyed": ("status", "gone/web"),
            "status -A": ("status", "-A"),
            "run": ("run", "-f", manifest, "--", "true"),
            "resume, which prunes": ("resume",),
        }
        few = [cost(bivy, bucket, *command) for command in commands.values()]

        def copy_run(number: int) -> None:
            """No command here reads a copy, so its contents need not match its key."""
            for key, body in objects.items():
                minio.write(f"history/{key.replace(run, f'run-{number:012x}')}", body)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy_run, range(count)))
        many = [cost(bivy, bucket, *command) for command in commands.values()]

    print(f"\nRequests to the bucket, with 1 and with {count} finished runs")
    for name, (_, before), (_, after) in zip(commands, few, many, strict=True):
        print(f"  {name:26}{before:5}{after:7}")


def report_writers(minio: Minio, delay: float) -> None:
    def create_all(prefix: str, namespaces: list[str]) -> tuple[float, int]:
        with staged(minio, prefix, delay) as (bivy, bucket):
            began = time.monotonic()
            processes = []
            for number, namespace in enumerate(namespaces):
                file = bivy.write(json.dumps(resource(f"r{number}")), f"{number}.json")
                processes.append(bivy.spawn("create", "-f", file, "-n", namespace))
            for process in processes:
                process.finish()
            return time.monotonic() - began, len(bucket.gateway.requests) // len(namespaces)

    print("\nCreates of a resource that takes no time: seconds for all, and requests for each")
    for name, (seconds, requests) in {
        "one alone": create_all("alone", ["a"]),
        f"{WRITERS} in a namespace each": create_all("apart", [f"n{n}" for n in range(WRITERS)]),
        f"{WRITERS} in one namespace": create_all("together", ["a"] * WRITERS),
    }.items():
        print(f"  {name:26}{seconds:5.1f}{requests:7}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds on each request")
    parser.add_argument("--runs", type=int, default=10_000, help="in the long history")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Minio(Path(folder)) as minio:
        report_pace(minio, arguments.delay)
        report_history(minio, arguments.delay, arguments.runs)
        report_writers(minio, arguments.delay)


if __name__ == "__main__":
    main()
