"""Measures `bivy list` for one region and for all, with 50 ms on each call. It judges nothing."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from aws.spread import REGIONS, SPREAD, spread
from awslab import INSTANT, Call, Moto, Phase, Proxy
from awslab.clients import aws_variables
from harness import Bivy

LATENCY = 0.05
RUNS = 7


def delay(_: Call, phase: Phase) -> None:
    if phase == "before":
        time.sleep(LATENCY)


def seconds_for(bivy: Bivy, *flags: str) -> float:
    began = time.monotonic()
    bivy.run("list", *flags)
    return time.monotonic() - began


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Moto() as moto,
        Proxy(moto.endpoint, INSTANT) as proxy,
        Bivy(Path(folder)) as bivy,
    ):
        bivy.env |= aws_variables(proxy.endpoint)
        spread(bivy)
        # This also fills the cache of prices, and has moto load each region.
        assert len(bivy.json("list", "--all-regions")) == len(SPREAD)
        proxy.on_call = delay
        pairs = [(seconds_for(bivy), seconds_for(bivy, "--all-regions")) for _ in range(RUNS)]
        proxy.calls.clear()
        bivy.run("list", "--all-regions")
        calls = Counter(call.region for call in proxy.calls)

    one, every = (median(times) for times in zip(*pairs, strict=True))
    empty = max(count for region, count in calls.items() if region not in REGIONS)
    print(f"{len(SPREAD)} resources in {len(REGIONS)} of {len(calls)} regions")
    print(f"medians of {RUNS} runs\n")
    print(f"one region, with a cluster  {one:.2f} s")
    print(f"all regions                 {every:.2f} s, or {every / one:.2f} times as long")
    print(f"calls                       {calls.total()}, and {empty} for each empty region")


if __name__ == "__main__":
    main()
