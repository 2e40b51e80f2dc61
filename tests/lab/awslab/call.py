"""What the proxy records of one request."""

from dataclasses import dataclass, field
from email.message import Message
from fnmatch import fnmatchcase
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # path and query, as sent
    headers: Message
    body: bytes
    reused: bool = False  # its connection has carried an earlier request


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(eq=False)
class Call:
    service: str  # botocore's name for it: "ec2", "elbv2"
    action: str
    mutating: bool
    request: Request = field(repr=False)
    params: Json = field(default_factory=dict)  # as boto3 takes them; empty if malformed
    region: str = ""
    key: str = ""
    mutation: int | None = None  # counts the mutating calls from 1, in order of arrival
    started: float = 0.0  # time.monotonic()
    finished: float | None = None
    status: int | None = None  # the cloud's answer, or the hook's; None if there was neither
    error: str | None = None  # the code that went with that status
    dropped: bool = False  # the client got no reply
    response: Response | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return f"{self.service}:{self.action}"

    def matches(self, pattern: str) -> bool:
        """Compares with a pattern such as "ec2:Describe*". Without a colon, any service will do."""
        return fnmatchcase(self.name if ":" in pattern else self.action, pattern)
