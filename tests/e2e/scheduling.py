"""A pytest plugin that orders the tests for `--dist loadgroup`, so that every core stays busy."""

from collections import defaultdict

import pytest

MOST_WORKERS = {"agents": 1, "karpenter": 1, "sdk": 1, "openstack": 3}
"""More workers would wait for a lock or a busy server, or start a suite's servers again.

xdist starts these suites first.
"""
SLOW = {"aws", "kube", "terraform"}
"""These suites go next, so that the run does not end with one worker in a long test."""


@pytest.hookimpl(tryfirst=True)  # xdist's own hook reads the groups.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Interleaves the suites, so that tests that wait run beside tests that compute."""
    if not config.getoption("loadgroup", False):
        return
    suites: defaultdict[str, list[pytest.Item]] = defaultdict(list)
    for item in items:
        suites[item.path.parent.name].append(item)

    places = {}
    for name, suite in suites.items():
        for index, item in enumerate(suite):
            places[item] = name not in SLOW, index / len(suite)
            if name in MOST_WORKERS:
                item.add_marker(pytest.mark.xdist_group(f"{name}-{index % MOST_WORKERS[name]}"))
    items.sort(key=places.__getitem__)
