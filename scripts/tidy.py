"""Runs clang-tidy in parallel, skipping sources that it has passed with the same inputs."""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-22"
SCAN_DEPS = "clang-scan-deps-22"
CHECKOUT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Source:
    path: Path
    command: str
    # The file and all that it includes. Empty if it could not be scanned.
    inputs: frozenset[str]

    def touches(self, wanted: Path) -> bool:
        return self.path.is_relative_to(wanted) or str(wanted) in self.inputs


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def scan_inputs(database: Path) -> dict[str, set[str]]:
    """Leaves out a source that does not preprocess; clang-tidy will say why."""
    scan = output_of(SCAN_DEPS, f"-compilation-database={database}", "-format=experimental-full")
    inputs: dict[str, set[str]] = {}
    for unit in json.loads(scan or "{}").get("translation-units", []):
        for command in unit["commands"]:
            inputs.setdefault(command["input-file"], set()).update(
                map(real_path, command["file-deps"])
            )
    return inputs


def read_sources(build: Path) -> list[Source]:
    database = build / "compile_commands.json"
    commands: dict[str, str] = {}
    for entry in json.loads(database.read_text()):
        commands[entry["file"]] = commands.get(entry["file"], "") + entry["command"]
    inputs = scan_inputs(database)
    return [
        Source(Path(file).resolve(), command, frozenset(inputs.get(file, ())))
        for file, command in commands.items()
        if not Path(file).resolve().is_relative_to(build)
    ]


@functools.cache
def real_path(path: str) -> str:
    return os.path.realpath(path)


def digest(path: str) -> str:
    """Reads a file again only if it has changed, since most sources share most of their headers."""
    return digest_as_of(path, os.stat(path).st_ctime_ns)


@functools.cache
def digest_as_of(path: str, _changed_at: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    """Without the lines that describe this machine's processor."""
    return next(line for line in output_of(TIDY, "--version").splitlines() if "version" in line)


def cache_key(source: Source) -> str:
    configs = [folder / ".clang-tidy" for folder in source.path.parents]
    files = source.inputs | {str(config) for config in configs if config.exists()}
    facts = [tool_version(), source.command, *(f"{file} {digest(file)}" for file in files)]
    portable = sorted(fact.replace(str(CHECKOUT), "") for fact in facts)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def check(source: Source, build: Path, cache: Path) -> bool:
    key = cache_key(source)
    if (cache / key).exists():
        return True
    command = [TIDY, "--quiet", "--experimental-custom-checks", f"-p={build}", str(source.path)]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    name = os.path.relpath(source.path, CHECKOUT)
    if run.returncode != 0:
        print(f"FAILED {name}\n{run.stdout}{run.stderr}", flush=True)
        return False
    print(f"clean  {name}", flush=True)
    # A file that was edited meanwhile has not been checked.
    if source.inputs and cache_key(source) == key:
        (cache / key).touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="remembers clean results")
    parser.add_argument("paths", type=Path, nargs="*", help="sources, headers or folders")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.paths] or [CHECKOUT]
    for path in wanted:
        if not path.exists():
            parser.error(f"{path} does not exist")

    sources = [source for source in read_sources(build) if any(map(source.touches, wanted))]
    arguments.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(source, build, arguments.cache), sources))
    print(f"{sum(passed)} of {len(sources)} sources are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
