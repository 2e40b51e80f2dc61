"""What every Python suite shares. The suites that need the AWS lab are left out without it."""

import gc
import os
import random
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness import SHARED_DATA, Bivy

IN_CI = bool(os.environ.get("CI"))
HAS_LAB = all(find_spec(module) for module in ("boto3", "moto"))
NO_LAB = "tests/lab and tests/e2e/{aws,bucket,karpenter,kube} need the AWS lab: run ./dev labs"

collect_ignore = [] if HAS_LAB else ["lab", "e2e/aws", "e2e/bucket", "e2e/karpenter", "e2e/kube"]
collect_ignore += [] if HAS_LAB else ["e2e/terraform", "e2e/kubernetes"]
pytest.register_assert_rewrite(
    "awslab.fixtures", "kubelab.fixtures", "s3lab.fixtures", "aws.scene", "karpenter.scene"
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case and crash point")
    parser.addoption("--seed", type=int, default=0, help="choose another sample of them")


def pytest_configure(config):
    gc.set_threshold(50_000, 20, 100)  # Each full collection walks all of botocore's models.
    config.addinivalue_line("markers", "sample(n): without --full, only n of its cases run")
    config.addinivalue_line("markers", "shared_data: reads other projects' files, if they are here")
    config.addinivalue_line("markers", "uses_bivyd: which the build with TSan lacks")
    config.addinivalue_line("markers", "uses_clang: cannot link what g++'s sanitizers built")
    config.addinivalue_line("markers", "uses_faketime: which cannot be loaded beside a sanitizer")
    config.pluginmanager.import_plugin("scheduling")
    config.pluginmanager.import_plugin("kubelab.fixtures")
    config.pluginmanager.import_plugin("s3lab.fixtures")
    if HAS_LAB:
        config.pluginmanager.import_plugin("awslab.fixtures")
    elif IN_CI:
        raise pytest.UsageError(NO_LAB)


def _leave_samples(config, items):
    cases = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("sample"):
            cases[item.path.name, item.originalname, *marker.args].append(item)
    dropped = []
    for (file, name, count), each in cases.items():
        random.Random(f"{config.getoption('seed')} {file} {name}").shuffle(each)
        dropped += each[count:]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        _leave_samples(config, items)
    for item in items:
        if item.get_closest_marker("shared_data") and not SHARED_DATA.is_dir():
            item.add_marker(pytest.mark.skip(reason=f"{SHARED_DATA} is absent"))
        if config.getoption("--full"):
            item.add_marker(pytest.mark.timeout(0))


def pytest_terminal_summary(terminalreporter):
    if not HAS_LAB:
        terminalreporter.write_line(f"SKIPPED {NO_LAB}", yellow=True)


def _forbid_skip(report):
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing. {report.longrepr[-1]}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    _forbid_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not item.get_closest_marker("shared_data"):
        _forbid_skip(report)


@pytest.fixture(scope="session")
def ci_lab():
    """A conda environment with node, an old glibc, and OTLP's protocol files."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if not (lab := cache / "bivy/labs/ci").is_dir():
        pytest.skip("this needs the CI lab: run ./dev labs ci")
    return lab


@pytest.fixture
def bivy(tmp_path):
    with Bivy(tmp_path) as program:
        yield program
