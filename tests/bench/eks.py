"""Measures each command on examples/eks.yaml against the AWS lab. It judges nothing."""

import argparse
import tempfile
from pathlib import Path
from statistics import median_low

from awslab import Moto, Proxy, Strict, inventory
from harness import PROGRAM
from rig import tools
from rig.cost import Cost, measure, median

ROW = "{:<10}{:>10}{:>10}{:>14}   {}"


def one_run(moto: Moto) -> dict[str, tuple[Cost, int, int]]:
    """By command: its cost, its mutating calls and its reading calls."""
    results = {}
    with tempfile.TemporaryDirectory() as folder, Proxy(moto.endpoint, Strict()) as proxy:
        commands = tools.bivy(Path(folder), proxy.endpoint)
        for argv in commands.create, [str(PROGRAM), "status"], commands.destroy:
            proxy.calls.clear()
            cost = measure(argv, commands.env)
            results[argv[1]] = cost, len(proxy.mutations), len(proxy.calls) - len(proxy.mutations)
    assert not inventory(moto.endpoint), "destroy left something"
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how many to take the median of")
    count = parser.parse_args().runs
    if count < 1:
        parser.error("--runs must be at least 1")

    with Moto() as moto:
        one_run(moto)  # moto loads each service on its first call
        runs = [one_run(moto) for _ in range(count)]

    print(f"examples/eks.yaml, medians of {count} runs. Wall time is mostly the lab's.\n")
    print(ROW.format("", "wall", "CPU", "peak memory", "API calls (mutating + reading)"))
    for name in runs[0]:
        costs, mutating, reading = zip(*(run[name] for run in runs), strict=True)
        wall, cpu, megabytes = median(costs)
        calls = f"{median_low(mutating)} + {median_low(reading)}"
        print(ROW.format(name, f"{wall:.3f} s", f"{cpu:.3f} s", f"{megabytes:.1f} MB", calls))


if __name__ == "__main__":
    main()
