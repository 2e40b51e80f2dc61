"""pytest fixtures: one moto per test process; an empty account and a new proxy per test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from awslab.clients import KEY, REGION, account_of, client
from awslab.inventory import Item, inventory
from awslab.moto_process import Moto
from awslab.proxy import Proxy
from awslab.strict.config import Strict


@dataclass(frozen=True)
class Account:
    """The account as moto has it, past the proxy: for planting things and for judging."""

    endpoint: str

    def client(self, service: str, region: str = REGION, key: str = KEY) -> Any:
        return client(service, self.endpoint, region, key)

    def inventory(self, region: str = REGION, key: str = KEY, wide: bool = False) -> set[Item]:
        return inventory(self.endpoint, region, account_of(key), wide)


@pytest.fixture(scope="session")
def moto(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Moto]:
    with Moto(log=tmp_path_factory.mktemp("moto") / "moto.log") as server:
        yield server


@pytest.fixture
def account(moto: Moto) -> Account:
    """An account whose inventory is empty."""
    moto.reset()
    return Account(moto.endpoint)


@pytest.fixture
def strict() -> Strict | None:
    """The settings of `proxy`. Override or parametrize it; None gives bare moto's behaviour."""
    return Strict()


@pytest.fixture
def proxy(account: Account, strict: Strict | None) -> Iterator[Proxy]:
    """Fails the test if violations are left; a test that expects some clears the list."""
    with Proxy(account.endpoint, strict) as running:
        yield running
    assert not running.violations, "\n".join(running.violations)
