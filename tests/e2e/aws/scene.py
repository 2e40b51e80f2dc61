"""The steps and the judgements that the AWS tests share."""

import contextlib
import functools
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from awslab import REGION, SECRET, Call, Item, Proxy, census, duplicates
from awslab.clients import aws_variables
from awslab.cluster_api import ClusterApi
from awslab.fixtures import Account
from harness import EXAMPLES, Argument, Bivy, Process, wait_until

EXAMPLE = EXAMPLES / "eks.yaml"
NAME = "cluster"
SWEEP = ("sweep", "--provider", "eks", "--scope", f"region={REGION}")
UID, EXPIRES, HOLD = "bivy.dev/uid", "bivy.dev/expires", "bivy.dev/hold"

HOUR = 3600
"""A transition of this length lasts until the test moves the lab's clock on."""

EXAMPLE_CENSUS = Counter(
    {
        "vpc": 1,
        "subnet": 4,
        "internet-gateway": 1,
        "gateway-attachment": 1,
        "address": 1,
        "nat-gateway": 1,
        "route-table": 2,
        "route": 2,
        "route-table-association": 4,
        "role": 2,
        "attached-policy": 4,
        "instance-profile": 1,
        "profile-role": 1,
        "cluster": 1,
        "nodegroup": 1,
        "launch-template": 1,
    }
)
_BUSY_SERVICES = ("EC2", "EKS", "IAM", "ELASTIC_LOAD_BALANCING_V2")
_MADE_BY_EKS = ("security-group", "network-interface")

Result = subprocess.CompletedProcess[str]
Snapshot = dict[Item, dict[str, str]]


class Scene:
    """Points `bivy` at the proxy. A resource is called NAME unless a test says otherwise."""

    def __init__(self, bivy: Bivy, proxy: Proxy, account: Account) -> None:
        self.bivy, self.proxy, self.account = bivy, proxy, account
        bivy.env |= aws_variables(proxy.endpoint) | {"BIVY_SETTLE": "400ms"}
        self.use_an_endpoint_for_each_service()
        self.servers = contextlib.ExitStack()

    @functools.cached_property
    def cluster_api(self) -> ClusterApi:
        """Until this is first used, no cluster's endpoint answers."""
        return self.servers.enter_context(ClusterApi(self.proxy))

    def manifest(
        self, name: str = NAME, spec: Mapping[str, Any] | None = None, **config: Any
    ) -> Path:
        """With no config it is smaller than the example: no NAT gateway and no nodes."""
        config = {"network": {"nat": "none"}, **config}
        fields = {"provider": "eks", "ttl": "4h", "config": config, **(spec or {})}
        document = {
            "apiVersion": "bivy.dev/v1alpha1",
            "kind": "Resource",
            "metadata": {"name": name},
            "spec": {key: value for key, value in fields.items() if value is not None},
        }
        return self.bivy.write(json.dumps(document), f"{name}.json")

    def use_profiles(self, **keys: str) -> None:
        """Replaces the shared credentials file, at one stroke, and has bivy read it."""
        text = "".join(
            f"[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n"
            for profile, key in keys.items()
        )
        path = self.bivy.write(text, "credentials.new").replace(self.bivy.folder / "credentials")
        self.bivy.env["AWS_SHARED_CREDENTIALS_FILE"] = str(path)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            self.bivy.env.pop(name, None)

    def use_an_endpoint_for_each_service(self) -> None:
        """As on AWS, where bivy's limit on requests holds for each of them apart."""
        for number, service in enumerate(_BUSY_SERVICES):
            endpoint = self.proxy.endpoint.replace("127.0.0.1", f"service-{number}.localhost")
            self.bivy.env[f"AWS_ENDPOINT_URL_{service}"] = endpoint

    def use_endpoint(self, endpoint: str) -> None:
        """Sends the calls of every service there."""
        for service in _BUSY_SERVICES:
            del self.bivy.env[f"AWS_ENDPOINT_URL_{service}"]
        self.bivy.env["AWS_ENDPOINT_URL"] = endpoint

    def create(self, manifest: Path | None = None, *flags: Argument, **options: Any) -> Result:
        return self.bivy.run("create", "-f", manifest or self.manifest(), *flags, **options)

    def create_until(self, action: str, manifest: Path = EXAMPLE, *flags: Argument) -> Process:
        """Starts a create, and returns once the cloud has accepted `action`."""
        process = self.bivy.spawn("create", "-f", manifest, *flags)
        self.wait_for(process, lambda: self.accepted(action))
        return process

    def wait_for(self, process: Process, predicate: Callable[[], object]) -> None:
        """Fails at once, showing why, if `process` ends first."""
        wait_until(lambda: process.poll() is not None or predicate())
        assert predicate(), f"bivy exited {process.returncode} too soon:\n{process.log}"

    def kill(self, process: Process) -> None:
        process.kill()
        process.wait()
        self.proxy.wait_idle()

    def lose_state(self) -> None:
        shutil.rmtree(self.bivy.state)

    def sweep(self, *flags: Argument, **options: Any) -> Result:
        return self.bivy.run(*SWEEP, *flags, **options)

    def garbage(self, *flags: Argument) -> dict[str, bool]:
        """What a sweep that only lists says of each uid."""
        return {group["uid"]: group["garbage"] for group in self.bivy.json(*SWEEP, *flags)}

    def uid(self, name: str = NAME) -> str:
        return str(self.bivy.json("status", name)["metadata"]["uid"])

    def phase(self, name: str = NAME) -> str:
        return str(self.bivy.json("status", name)["status"]["phase"])

    def snapshot(self, without: Container[Item] = ()) -> Snapshot:
        """Unlike an inventory, it differs when a tag does."""
        return {item: item.tags for item in self.account.inventory() if item not in without}

    def items(self, kind: str) -> list[Item]:
        return sorted(item for item in self.account.inventory() if item.kind == kind)

    def only(self, kind: str) -> Item:
        (item,) = self.items(kind)
        return item

    def tag_values(self, key: str) -> set[str | None]:
        """The values of a tag, over the objects that carry an expiry."""
        return {item.tags.get(key) for item in self.account.inventory() if EXPIRES in item.tags}

    def set_expiry(self, items: Iterable[Item], when: float) -> None:
        """Rewrites marks past the proxy, which spares a test the wait for a real expiry."""
        value = datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        tags = [{"Key": EXPIRES, "Value": value}]
        ec2, iam, eks = (self.account.client(service) for service in ("ec2", "iam", "eks"))
        for item in (item for item in items if EXPIRES in item.tags):
            if item.kind == "role":
                iam.tag_role(RoleName=item.id, Tags=tags)
            elif item.kind == "instance-profile":
                iam.tag_instance_profile(InstanceProfileName=item.id, Tags=tags)
            elif item.kind == "cluster":
                arn = eks.describe_cluster(name=item.id)["cluster"]["arn"]
                eks.tag_resource(resourceArn=arn, tags={EXPIRES: value})
            else:
                ec2.create_tags(Resources=[item.id], Tags=tags)

    def accepted(self, pattern: str) -> list[Call]:
        return [call for call in self.proxy.find(pattern) if call.finished and call.status == 200]

    def assert_untouched(self, snapshot: Snapshot, since: int = 0) -> None:
        """It is all still there, and no mutating call past the first `since` has named it."""
        now = self.snapshot()
        assert {item: now.get(item) for item in snapshot} == snapshot
        for call in self.proxy.mutations[since:]:
            words = json.dumps(call.params)
            assert not [item for item in snapshot if f'"{item.id}"' in words], call

    def assert_ready(self, expected: Mapping[str, int] = EXAMPLE_CENSUS) -> None:
        """The account holds just the expected objects, one of each part, all of this resource."""
        document = self.bivy.json("status", NAME)
        assert document["status"]["phase"] == "Ready"
        items = self.account.inventory()
        assert census(item for item in items if item.kind not in _MADE_BY_EKS) == Counter(expected)
        assert duplicates(items) == []
        uids = {item.tags[UID] for item in items if UID in item.tags}
        assert uids == {document["metadata"]["uid"]}

    def assert_empty(self) -> None:
        assert self.account.inventory() == set()

    def assert_destroys(self, leaving: Iterable[Item] = (), **options: Any) -> Result:
        result = self.bivy.run("destroy", NAME, **options)
        assert self.account.inventory() == set(leaving), result.stderr
        return result
