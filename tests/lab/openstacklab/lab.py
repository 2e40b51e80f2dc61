"""Starts an empty cloud in a folder."""

import base64
import json
import os
import random
import secrets
import shutil
import socket
from pathlib import Path
from typing import Any

from openstacklab.api import HOST, REGION, SERVICES, Api
from openstacklab.processes import PREFIX, PYTHON, READY, TREE, LabError, Processes

TEMPLATES = Path(__file__).parent / "templates"
PAGE = 5
"""The most items in a page. Small, so that ordinary listings have several."""
MEMBER = ("member", "load-balancer_member", "creator")
"""Octavia and Barbican each demand a role of their own."""


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_ports() -> dict[str, int]:
    """Below the range that the kernel hands out, as the services take a while to claim them."""
    while True:
        first = random.SystemRandom().randrange(20000, 30000)
        ports = {name: first + index for index, name in enumerate(SERVICES)}
        if not any(map(_listening, ports.values())):
            return ports


def cloud_entry(user: Api, auth_url: str) -> dict[str, Any]:
    """The user's entry in clouds.yaml."""
    auth = {
        "auth_url": auth_url,
        "username": user.name,
        "password": user.password,
        "project_name": user.name,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }
    return {"region_name": REGION, "auth": auth}


class Lab:
    """All that it knows is in `folder`, so several programs can share one running cloud."""

    def __init__(self, folder: Path) -> None:
        self.processes = Processes(folder)
        self.folder = self.processes.folder

    @property
    def ports(self) -> dict[str, int]:
        return dict(json.loads((self.folder / "etc/ports.json").read_text()))

    def login(self, name: str, at: str = "") -> Api:
        return Api(self.ports, name, (self.folder / "etc/password").read_text(), at)

    def add_project(self, name: str, roles: tuple[str, ...] = MEMBER) -> Api:
        """A new project, and a user of the same name who has these roles in it."""
        admin = self.login("admin")
        project = admin.create("project", name=name, domain_id="default")
        user = admin.create("user", name=name, domain_id="default", password=admin.password)
        for role in admin.on("role", "GET")["roles"]:
            if role["name"] in roles:
                admin.on("project", "PUT", f"/{project}/users/{user}/roles/{role['id']}")
        return self.login(name)

    def start(self) -> None:
        if not READY.exists():
            raise LabError("the OpenStack lab is not installed: run ./dev labs openstack")
        if self.processes.running():
            raise LabError(f"a lab is already running in {self.folder}")
        with self.processes.stopped_on_failure():
            self.configure()
            shutil.copytree(PREFIX / "schemas/db", self.folder / "db", dirs_exist_ok=True)
            self.start_database()
            for name in SERVICES:
                self.processes.spawn(name, PYTHON, self.folder / f"etc/run-{name}.py")
            request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=amphora"
            files = "-keyout state/amphora.key -out state/amphora.pem"
            self.processes.run("openssl", "openssl", *request.split(), *files.split())
            self._seed()

    def configure(self) -> None:
        stamp = self.folder / ".openstack-lab"
        if self.folder.exists() and any(self.folder.iterdir()) and not stamp.exists():
            raise LabError(f"{self.folder} is not empty, and is not a lab's")
        for part in "db", "etc", "logs", "pids", "state", "state/keys":
            shutil.rmtree(self.folder / part, ignore_errors=True)
            (self.folder / part).mkdir(0o700, parents=True)
        stamp.touch()
        for key in "01":
            (self.folder / "state/keys" / key).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))

        etc, ports, password = self.folder / "etc", _free_ports(), secrets.token_hex(12)
        (etc / "ports.json").write_text(json.dumps(ports))
        (etc / "password").write_text(password)
        values = {
            "keystone": f"http://{HOST}:{ports['keystone']}",
            "dir": self.folder,
            "tree": TREE,
            "page": PAGE,
            "password": password,
        }
        values["login"] = (TEMPLATES / "login.conf").read_text().format(**values)
        for name, port in ports.items():
            for suffix, target in (".conf", f"{name}.conf"), (".py.in", f"run-{name}.py"):
                text = "".join((TEMPLATES / (n + suffix)).read_text() for n in ("common", name))
                (etc / target).write_text(text.format(name=name, port=port, **values))

        plugin = etc / "lab-1.dist-info"
        plugin.mkdir()
        (plugin / "METADATA").write_text("Name: lab\nVersion: 1\n")
        (plugin / "entry_points.txt").write_text(
            "[neutron.ml2.mechanism_drivers]\nlab = __main__:Binder\n"
            "[octavia.api.drivers]\novn = __main__:Ovn\n"
        )

    def start_database(self, *extra: str) -> None:
        """It has no TCP port: the only way in is a socket in a folder of mode 0700."""
        base = TREE / "usr" if (TREE / "usr/sbin/mariadbd").exists() else Path("/usr")
        options = (
            f"--no-defaults --basedir={base} --datadir={self.folder}/db --socket=socket "
            "--skip-networking --skip-grant-tables --character-set-server=utf8 "
            "--max-connections=500 --innodb-file-per-table=0 --innodb-log-file-size=16M "
            "--innodb-flush-log-at-trx-commit=0 --innodb-stats-persistent=0 --debug-no-sync"
        )
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        self.processes.spawn("mariadb", base / "sbin/mariadbd", *options.split(), *as_root, *extra)
        self.processes.wait("mariadb", (self.folder / "db/socket").exists)

    def _wait(self, name: str) -> None:
        port = self.ports[name]
        self.processes.wait(name, lambda: _listening(port))

    def _reach(self, stage: str, text: str = "") -> None:
        """Lets the services go on that wait for this stage."""
        (self.folder / "state/next").write_text(text)
        (self.folder / "state/next").rename(self.folder / "state" / stage)

    def _seed(self) -> None:
        self._wait("keystone")
        self._seed_catalog(self.login("admin"))
        service = self.add_project("service", ("admin", "service"))
        self._wait("placement")
        self._reach("catalog")
        self._wait("glance")
        service.upload_image(name="tiny", visibility="public")
        service.upload_image(name="amphora", tags=["amphora"])
        self._wait("neutron")
        self._seed_networks(service)
        self._wait("nova")
        self._seed_flavors(service)
        for name in "cinder", "octavia", "barbican", "manila":
            self._wait(name)
        self._seed_share_type(service)

    def _seed_catalog(self, admin: Api) -> None:
        admin.create("region", id=REGION)
        for name, (kind, path) in SERVICES.items():
            service = admin.create("service", name=name, type=kind)
            url = f"http://{HOST}:{self.ports[name]}{path}"
            for interface in "public", "internal":
                admin.create(
                    "endpoint", service_id=service, interface=interface, region_id=REGION, url=url
                )
        for role in "service", "load-balancer_member", "creator":
            admin.create("role", name=role)

    def _seed_networks(self, service: Api) -> None:
        for name, cidr in ("public", "203.0.113.0/24"), ("octavia-management", "198.51.100.0/24"):
            network = service.create("network", name=name, **{"router:external": name == "public"})
            service.create("subnet", network_id=network, cidr=cidr, ip_version=4, enable_dhcp=False)
        self._reach("management", network)

    def _seed_flavors(self, service: Api) -> None:
        for id, name in ("1", "small"), ("2", "unschedulable"):
            service.create("flavor", id=id, name=name, vcpus=1, ram=512, disk=1)
        service.create("flavor", id="3", name="diskless", vcpus=1, ram=512, disk=0)
        service.on("flavor", "POST", "/2/os-extra_specs", {"extra_specs": {"resources:VGPU": "1"}})
        room_for_amphorae = {"quota_set": {"instances": -1, "cores": -1}}
        service.call("nova", "PUT", f"/v2.1/os-quota-sets/{service.project}", room_for_amphorae)

    def _seed_share_type(self, service: Api) -> None:
        specs = {"driver_handles_share_servers": False, "snapshot_support": True}
        share_type = {"share_type": {"name": "lab", "extra_specs": specs}}
        service.call("manila", "POST", f"/v2/{service.project}/types", share_type)
