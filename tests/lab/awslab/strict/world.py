"""The state that the strict layer keeps beside moto's, and the context of one call."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from awslab.backend import Backend
from awslab.call import Call, Json
from awslab.errors import AwsError
from awslab.strict.config import Strict
from awslab.strict.timeline import Timeline


@dataclass(frozen=True)
class Session:
    """Credentials that STS issued."""

    secret: str
    token: str
    account: str
    expires: float


class World:
    """Whatever was made past the proxy has no entry here, and counts as old and ready."""

    def __init__(self, strict: Strict) -> None:
        self.strict = strict
        self.random = random.Random(strict.seed)
        self.timeline = Timeline()
        self.sessions: dict[str, Session] = {}  # by access key
        self.births: dict[tuple[str, ...], float] = {}
        self.tokens: dict[tuple[str, ...], tuple[Json, Json]] = {}  # to parameters and reply
        self.pages: dict[str, tuple[object, Json]] = {}  # token to its query and what is left
        self.overlays: dict[str, Json] = {}  # EC2 id or EKS ARN to fields that replace moto's
        self.node_subnets: dict[str, list[str]] = {}  # by node group ARN
        self.cluster_interfaces: dict[str, list[str]] = {}  # by cluster ARN

    def configure(self, strict: Strict) -> None:
        if strict.seed != self.strict.seed:
            self.random.seed(strict.seed)
        self.strict = strict


@dataclass(frozen=True)
class Context:
    call: Call
    params: Json  # what is left of call.params for the inner layers
    world: World
    moto: Backend  # in the caller's account and region

    @property
    def strict(self) -> Strict:
        return self.world.strict

    def forward(self, **changes: Any) -> Json:
        """Has moto carry out this call."""
        return self.moto.call(self.call.service, self.call.action, **self.params | changes)

    def ec2(self, action: str, /, **params: Any) -> Json:
        return self.moto.call("ec2", action, **params)

    def describe(self, plural: str, **equal: Any) -> list[Json]:
        """The EC2 objects of one kind whose fields have these values."""
        found = self.ec2(f"Describe{plural}").get(plural, [])
        return [item for item in found if all(item.get(k) == v for k, v in equal.items())]

    def attempt(self, service: str, action: str, /, **params: Any) -> Json | None:
        """None if moto refuses, as when a test has removed the object behind the proxy's back."""
        try:
            return self.moto.call(service, action, **params)
        except AwsError as error:
            if error.status >= 500:
                raise
            return None

    def overlay(self, name: str) -> Json:
        return self.world.overlays.setdefault(name, {})

    def record_birth(self, kind: str, name: str) -> None:
        self.world.births[self._birth_key(kind, name)] = self.world.timeline.now()

    def age(self, kind: str, name: str) -> float:
        born = self.world.births.get(self._birth_key(kind, name), -math.inf)
        return self.world.timeline.now() - born

    def _birth_key(self, kind: str, name: str) -> tuple[str, ...]:
        return self.moto.account, "" if kind.startswith("iam:") else self.moto.region, kind, name


Handler = Callable[[Context], Json]
Layer = Callable[[Context, Handler], Json]


class Rules(dict[str, Handler]):
    """Handlers that stand in for moto's, by "service:Action"."""

    def on(self, *names: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register
