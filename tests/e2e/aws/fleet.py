"""The steps and the judgements that the tests of the ec2 provider share."""

import base64
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aws.scene import UID, Scene
from awslab import REGION, Item, duplicates
from awslab.call import Json
from awslab.strict.images import X86_IMAGE
from awslab.strict.instances import subnet_of
from lab_steps import Steps

NODES = "nodes"
AWKWARD = "a b+c/d=e&f%20 é*'\"<x>"
SWEEP_EC2 = ("sweep", "--provider", "ec2", "--scope", f"region={REGION}")


class Fleet:
    """One ec2 resource, called NODES, in a network that is someone else's."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.bivy, self.proxy = scene, scene.bivy, scene.proxy
        self.stranger = Steps(scene.account.endpoint)
        self.borrowed: set[Item] = set()

    @functools.cached_property
    def subnets(self) -> list[str]:
        vpc = self.stranger.vpc()
        subnets = [self.stranger.subnet(vpc, index) for index in range(2)]
        self.borrowed = self.scene.account.inventory()
        return subnets

    def manifest(self, spec: Mapping[str, Any] | None = None, **config: Any) -> Path:
        image = {} if "amiParameter" in config else {"ami": X86_IMAGE}
        fields = {"provider": "ec2", "config": image | config, **(spec or {})}
        return self.scene.manifest(NODES, fields)

    def launches(self) -> list[tuple[str, str]]:
        """The type and subnet of each request so far."""
        calls = self.proxy.find("RunInstances")
        return [(call.params["InstanceType"], subnet_of(call.params)) for call in calls]

    def user_data(self) -> str:
        return base64.b64decode(self.proxy.find("RunInstances")[-1].params["UserData"]).decode()

    def ever_launched(self) -> dict[str, Json]:
        """By id, with those that were terminated since."""
        reservations = self.stranger.ec2.describe_instances()["Reservations"]
        return {i["InstanceId"]: i for each in reservations for i in each["Instances"]}

    def assert_ready(self, count: int) -> None:
        """Just `count` instances were ever launched, and the resource's outputs name them."""
        ids = self.bivy.json("outputs", NODES)["ids"]
        assert sorted(ids) == sorted(self.ever_launched())
        instances = self.scene.items("instance")
        assert len(instances) == count
        assert duplicates(instances) == []
        assert {item.tags[UID] for item in instances} == {self.scene.uid(NODES)}

    def assert_destroys(self) -> None:
        result = self.bivy.run("destroy", NODES)
        assert self.scene.account.inventory() == self.borrowed, result.stderr
