"""bivy and Terraform on one environment, through the same proxy. It redraws docs/versus.svg."""

import argparse
import contextlib
import dataclasses
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median_low

from awslab import DROP, INSTANT, Call, Moto, Proxy, Strict, inventory
from awslab.hooks import Phase, Verdict
from harness import REPOSITORY, wait_until
from rig import chart, tools
from rig.cost import Cost, measure, median
from rig.tools import Commands, Tool

TOOLS = tools.bivy, tools.terraform
Stop = Callable[[Proxy, int], None]

# Given an endpoint, Terraform signs IAM calls for its own region.
UNPACED = dataclasses.replace(INSTANT, global_iam=False)
# A twentieth of what AWS takes. The NAT gateway comes and goes alongside the other two.
PACED = dataclasses.replace(
    UNPACED,
    nat_create=5,
    nat_delete=5,
    cluster_create=30,
    cluster_delete=30,
    nodegroup_create=9,
    nodegroup_delete=9,
)
CRITICAL_PATH = PACED.cluster_create + PACED.nodegroup_create

# Twice what a whole destroy takes. Past a leaked subnet, Terraform retries the VPC for 20 minutes.
DESTROY_PATIENCE = 150


@contextlib.contextmanager
def staged(tool: Tool, moto: Moto, strict: Strict) -> Iterator[tuple[Commands, Proxy]]:
    moto.reset()
    with tempfile.TemporaryDirectory() as folder, Proxy(moto.endpoint, strict) as proxy:
        yield tool(Path(folder), proxy.endpoint), proxy


def cost_and_calls(tool: Tool, moto: Moto) -> tuple[Cost, int]:
    with staged(tool, moto, UNPACED) as (commands, proxy):
        cost = measure(commands.create, commands.env).then(measure(commands.destroy, commands.env))
    assert not inventory(moto.endpoint), "an undisturbed destroy left something"
    return cost, len(proxy.calls)


def paces(tool: Tool, moto: Moto) -> list[float]:
    """For create and destroy: from the first mutation to the last call, over the critical path."""
    ratios = []
    with staged(tool, moto, PACED) as (commands, proxy):
        for argv in commands.create, commands.destroy:
            proxy.calls.clear()
            measure(argv, commands.env)
            last = max(call.finished or 0 for call in proxy.calls)
            ratios.append((last - proxy.mutations[0].started) / CRITICAL_PATH)
    return ratios


def start(argv: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(argv, env=env, stdout=quiet, stderr=quiet, start_new_session=True)


def left_after(tool: Tool, strict: Strict, stop: Stop) -> int:
    """Objects and links that remain when `stop` has ended a create, and destroy has run."""
    with Moto() as moto, staged(tool, moto, strict) as (commands, proxy):
        with start(commands.create, commands.env) as create:
            stop(proxy, create.pid)
        proxy.wait_idle()
        proxy.on_call = None
        with start(commands.destroy, commands.env) as destroy:
            try:
                destroy.wait(DESTROY_PATIENCE)
            except subprocess.TimeoutExpired:
                os.killpg(destroy.pid, signal.SIGKILL)
        proxy.advance(CRITICAL_PATH)
        return len(inventory(moto.endpoint, wide=True))


def kill_at(mutation: int, proxy: Proxy, group: int) -> None:
    def hook(call: Call, phase: Phase) -> Verdict:
        if call.mutation != mutation or phase != "after":
            return None
        os.killpg(group, signal.SIGKILL)
        return DROP

    proxy.on_call = hook
    # A create that fails before this call would leak nothing, and prove nothing.
    wait_until(lambda: len(proxy.mutations) >= mutation, timeout=600)


def interrupt_the_long_wait(proxy: Proxy, group: int) -> None:
    wait_until(lambda: proxy.find("eks:CreateCluster"))
    time.sleep(PACED.cluster_create * 2 / 3)
    os.killpg(group, signal.SIGINT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how many costs to take the median of")
    parser.add_argument("--kills", type=int, nargs="+", default=[3, 9, 15, 21, 27], metavar="CALL")
    arguments = parser.parse_args()

    with Moto() as moto:
        cost_and_calls(tools.bivy, moto)  # moto loads each service on its first call
        # In turns, so that a busy spell of the machine weighs on both.
        turns = [[cost_and_calls(tool, moto) for tool in TOOLS] for _ in range(arguments.runs)]
        runs = list(zip(*turns, strict=True))
        ours, theirs = (median([cost for cost, _ in each]) for each in runs)
        our_calls, their_calls = (median_low(calls for _, calls in each) for each in runs)
        our_pace, their_pace = (paces(tool, moto) for tool in TOOLS)

    stops: list[tuple[Strict, Stop]] = [(UNPACED, partial(kill_at, n)) for n in arguments.kills]
    stops.append((PACED, interrupt_the_long_wait))
    with ThreadPoolExecutor(6) as pool:  # They mostly wait, and nothing is timed any more.
        pending = [[pool.submit(left_after, tool, *stop) for stop in stops] for tool in TOOLS]
        # bivy's anchor comes before the module's first call.
        under_bivy = [
            pool.submit(left_after, tools.terraform_under_bivy, UNPACED, partial(kill_at, n + 1))
            for n in arguments.kills
        ]
        our_leaks, their_leaks, module_leaks = (
            [each.result() for each in row] for row in (*pending, under_bivy)
        )

    kills = f"Leaked by {len(arguments.kills)} SIGKILLs in create"
    rows = [
        chart.Row(kills, sum(our_leaks[:-1]), sum(their_leaks[:-1]), "{:.0f}"),
        chart.Row(
            "The same, Terraform under bivy",
            sum(module_leaks),
            sum(their_leaks[:-1]),
            "{:.0f}",
        ),
        chart.Row("Leaked by Ctrl-C in the long wait", our_leaks[-1], their_leaks[-1], "{:.0f}"),
        chart.Row("CPU time", ours.cpu, theirs.cpu, "{:.2f} s"),
        chart.Row("Peak memory", ours.megabytes, theirs.megabytes, "{:.0f} MB"),
        chart.Row("API calls", our_calls, their_calls, "{:.0f}"),
        chart.Row("Create, over the cloud's own time", our_pace[0], their_pace[0], "{:.2f}"),
        chart.Row("Destroy, over the cloud's own time", our_pace[1], their_pace[1], "{:.2f}"),
    ]
    print(f"{'':38}{'bivy':>10}{'Terraform':>12}{'ratio':>8}")
    for label, bivy, terraform, form in rows:
        ratio = f"{terraform / bivy:8.1f}" if bivy else ""
        print(f"{label:38}{form.format(bivy):>10}{form.format(terraform):>12}{ratio}")
    print(f"\nAt the mutating calls {arguments.kills}, Terraform leaked {their_leaks[:-1]}")
    (REPOSITORY / "docs/versus.svg").write_text(chart.draw(rows))


if __name__ == "__main__":
    main()
