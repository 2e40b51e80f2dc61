"""Counts the calls of `bivy run` in a shared account. It fails if a target is missed."""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from aws.crowd import WIDE, add_strangers
from awslab import Moto, Proxy, Strict, inventory
from awslab.clients import aws_variables
from harness import Bivy

MOST_AMONG_STRANGERS = 1.2
ROW = "{:<28}{:>8}{:>12}{:>12}{:>8}{:>10}"
THROTTLED = (
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
)
DOCUMENT = {
    "apiVersion": "bivy.dev/v1alpha1",
    "kind": "Resource",
    "metadata": {"name": "cluster"},
    "spec": {"provider": "eks", "config": {"nodeGroups": [{"name": "default"}], **WIDE}},
}


class Count(NamedTuple):
    runs: int
    calls: int
    throttled: int
    seconds: float

    @property
    def each(self) -> float:
        return self.calls / self.runs


def run_at_once(moto: Moto, runs: int) -> Count:
    """Each run is a job on a machine of its own. Exits unless they leave the account as it was."""
    before = inventory(moto.endpoint, wide=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        proxy = stack.enter_context(Proxy(moto.endpoint, Strict(rates=1)))
        began = time.monotonic()
        processes = []
        for number in range(runs):
            job = stack.enter_context(Bivy(folder / str(number)))
            job.env |= aws_variables(proxy.endpoint) | {"BIVY_SETTLE": "2s"}
            manifest = job.write(json.dumps(DOCUMENT))
            processes.append(job.spawn("run", "-f", manifest, "--", "true"))
        for process in processes:
            process.finish(timeout=1800)
        throttled = sum(call.error in THROTTLED for call in proxy.calls)
        count = Count(runs, len(proxy.calls), throttled, time.monotonic() - began)
    if left := inventory(moto.endpoint, wide=True) ^ before:
        sys.exit(f"the account has changed: {sorted(left)}")
    return count


def show(label: str, count: Count, alone: Count) -> None:
    each, ratio = f"{count.each:.0f}", f"{count.each / alone.each:.2f}"
    print(ROW.format(label, count.calls, count.throttled, each, ratio, f"{count.seconds:.1f} s"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strangers", type=int, default=200, help="clusters of other people")
    parser.add_argument("--runs", type=int, default=50, help="the most runs at once")
    arguments = parser.parse_args()
    if arguments.strangers < 1 or arguments.runs < 1:
        parser.error("--strangers and --runs must be at least 1")

    print("A cluster with a node group, logs and an OIDC provider, under AWS's rate limits.\n")
    print(ROW.format("", "calls", "throttled", "for each", "ratio", "wall"))
    with Moto() as moto:
        run_at_once(moto, 1)  # moto loads each service on its first call
        alone = run_at_once(moto, 1)
        show("one run, alone", alone, alone)
        for runs in sorted({max(arguments.runs // 5, 1), arguments.runs}):
            moto.reset()
            show(f"{runs} runs at once", run_at_once(moto, runs), alone)
        moto.reset()
        add_strangers(moto.endpoint, arguments.strangers)
        crowded = run_at_once(moto, 1)
        show(f"one among {arguments.strangers} strangers", crowded, alone)
    print("\nEvery run left the account as it had found it.")
    if crowded.calls > MOST_AMONG_STRANGERS * alone.calls:
        sys.exit(f"strangers cost more than {MOST_AMONG_STRANGERS} times the calls")


if __name__ == "__main__":
    main()
