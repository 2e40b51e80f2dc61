import fcntl
import os
from importlib.util import find_spec

import pytest
import yaml

from harness import BUILD, Bivy
from sdk.tools import follow, run, search_path, toy_cloud

collect_ignore = [] if find_spec("moto") else ["test_ci_recipe.py", "test_tutorial.py"]


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` gives a folder that `fill` has filled, once for all test processes."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        folder = shared / name
        with (shared / f"{name}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                folder.mkdir()
                fill(folder)
                lock.write("filled")
            lock.seek(0)
            assert lock.read(), f"an earlier test could not make {folder}"
        return folder

    return make


@pytest.fixture(scope="session")
def packages(once):
    """The Debian packages, and under root/ what they hold."""

    def fill(folder):
        options = ("-B", folder, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip")
        run("cpack", "--config", BUILD / "CPackConfig.cmake", *options, cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, "root", cwd=folder)

    return once("packages", fill)


@pytest.fixture(scope="session")
def guided(once, packages):
    """Where the guide has been followed: its project is acme/, and what it printed is `output`."""
    prefix = packages / "root" / "usr"

    def fill(folder):
        with Bivy(folder) as author:
            env = author.env | {"PATH": search_path(prefix), "CXX": "g++"}
            guide = prefix / "share/doc/bivy/docs/writing-a-provider.md"
            (folder / "output").write_text(follow(guide, folder, env))

    return once("guided", fill)


@pytest.fixture
def plugin(guided):
    return guided / "acme" / "build" / "acme.so"


@pytest.fixture
def document(guided):
    return yaml.safe_load((guided / "acme" / "manifest.yaml").read_text())


@pytest.fixture
def usr(packages, bivy, monkeypatch):
    """The unpacked packages' prefix. `bivy` runs the program that is there."""
    prefix = packages / "root" / "usr"
    monkeypatch.setattr("harness.PROGRAM", prefix / "bin" / "bivy")
    bivy.env["PATH"] = search_path(prefix)
    return prefix


@pytest.fixture
def cloud(bivy):
    with toy_cloud(bivy.folder) as started:
        bivy.env |= {"ACME_URL": started.url, "TOY_URL": started.url}
        yield started
