"""A local AWS for tests: moto behind a proxy that records, injects faults and is strict."""

from awslab.call import Call
from awslab.clients import (
    ACCOUNT,
    KEY,
    OTHER_ACCOUNT,
    OTHER_KEY,
    REGION,
    SECRET,
    client,
    client_env,
)
from awslab.errors import AwsError
from awslab.hooks import DROP, Crash, Hold, Hook, Phase, Verdict, inject
from awslab.inventory import Item, census, duplicates, inventory
from awslab.moto_process import Moto
from awslab.proxy import Proxy
from awslab.strict.config import INSTANT, Issue, Strict

__all__ = [
    "ACCOUNT",
    "DROP",
    "INSTANT",
    "KEY",
    "OTHER_ACCOUNT",
    "OTHER_KEY",
    "REGION",
    "SECRET",
    "AwsError",
    "Call",
    "Crash",
    "Hold",
    "Hook",
    "Issue",
    "Item",
    "Moto",
    "Phase",
    "Proxy",
    "Strict",
    "Verdict",
    "census",
    "client",
    "client_env",
    "duplicates",
    "inject",
    "inventory",
]
