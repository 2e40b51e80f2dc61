"""Unpacks Debian 12's OpenStack packages into the cache, and builds the empty databases.

Nothing is installed on the system: apt would bring open-iscsi, udev and systemd along with Nova and
Cinder, and start services.
"""

import re
import shlex
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openstacklab.api import SERVICES
from openstacklab.lab import Lab
from openstacklab.processes import PREFIX, PYTHON, READY, TREE, LabError, libraries, plain_path

LIBRARIES = ("openstackclient", "octaviaclient", "pymysql", "sqlalchemy-ext", "waitress")
PACKAGES = [f"python3-{name}" for name in (*SERVICES, *LIBRARIES)]
PASTE_PACKAGES = [
    f"{name}-common" for name in ("neutron", "glance", "nova", "cinder", "manila", "barbican")
]
UNPACKED = re.compile(r"python|pycadf|mariadb-server-core|lib(?!.*(systemd|udev|iscsi|isns))")
"""Which of the dependencies that the system lacks are needed."""

CELL0 = "mysql+pymysql://lab@localhost/nova_cell0?unix_socket=db/socket"
MIGRATIONS = {
    "neutron": ("neutron-db-manage", "upgrade heads"),
    "nova": (
        "nova-manage",
        "api_db sync",
        f"cell_v2 map_cell0 --database_connection {CELL0}",
        "cell_v2 create_cell --name cell1",
        "db sync",
    ),
    "keystone": ("keystone-manage", "db_sync"),
    "cinder": ("cinder-manage", "db sync"),
    "glance": ("glance-manage", "db sync"),
    "placement": ("placement-manage", "db sync"),
    "octavia": ("octavia-db-manage", "upgrade head"),
    "manila": ("manila-manage", "db sync"),
}
"""Barbican makes its tables when it starts."""


def install() -> None:
    """Needs current apt lists, /usr/bin/python3 and openssl."""
    shutil.rmtree(plain_path(PREFIX), ignore_errors=True)
    for part in "debs", "tree", "bin":
        (PREFIX / part).mkdir(parents=True)
    _unpack()
    _make_python()
    _build_schemas()
    READY.touch()


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=PREFIX / "debs")
    if done.returncode:
        raise LabError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def _unpack() -> None:
    simulate = "apt-get install --simulate --no-install-recommends mariadb-server-core"
    lacking = re.findall(r"^Inst (\S+) \(", _run(*simulate.split(), *PACKAGES), re.MULTILINE)
    _run("apt-get", "download", *{*filter(UNPACKED.match, lacking), *PACKAGES, *PASTE_PACKAGES})
    for package in list(PREFIX.glob("debs/*.deb")):
        _run("dpkg-deb", "--extract", package, TREE)
        package.unlink()


def _make_python() -> None:
    venv = PREFIX / "venv"
    _run("/usr/bin/python3", "-m", "venv", "--without-pip", "--system-site-packages", venv)
    unpacked = str(TREE / "usr/lib/python3/dist-packages")
    site = next(venv.glob("lib/*/site-packages"))
    (site / "lab.pth").write_text(f"import site; site.addsitedir({unpacked!r})\n")
    client = PREFIX / "bin/openstack"
    client.write_text(
        f"#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(libraries())} "
        f'exec {PYTHON} -E -m openstackclient.shell "$@"\n'
    )
    client.chmod(0o755)


def _build_schemas() -> None:
    lab = Lab(PREFIX / "schemas")

    def migrate(name: str) -> None:
        tool, *steps = MIGRATIONS[name]
        for step in steps:
            arguments = f"--config-file etc/{name}.conf {step}".split()
            lab.processes.run(name, PYTHON, TREE / "usr/bin" / tool, *arguments)

    with lab.processes.stopped_on_failure():
        lab.configure()
        script = lab.folder / "etc/init.sql"
        databases = (*SERVICES, "nova_api", "nova_cell0")
        script.write_text("".join(f"CREATE DATABASE {name};\n" for name in databases))
        lab.start_database(f"--init-file={script}")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(migrate, MIGRATIONS))
        lab.processes.stop("mariadb", signal.SIGTERM)
