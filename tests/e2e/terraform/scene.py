"""The steps that the Terraform tests share. The judgements are those of the AWS tests."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import terraformlab
from aws import scene as aws
from aws.scene import NAME, Result
from awslab import REGION, Moto, Proxy
from awslab.fixtures import Account
from harness import REPOSITORY, Argument, Bivy

MODULES = Path(__file__).with_name("modules")
EVERY_KIND, ECS = MODULES / "every-kind", MODULES / "ecs"
BASELINE = REPOSITORY / "tests/bench/rig/main.tf"
SWEEP = ("sweep", "--provider", "terraform", "--scope", f"region={REGION}")


class Scene(aws.Scene):
    """Points `bivy`, and the program that it runs, at the proxy."""

    def __init__(self, bivy: Bivy, proxy: Proxy, account: Account, program: str) -> None:
        super().__init__(bivy, proxy, account)
        self.use_program(program)

    def use_program(self, program: str) -> None:
        """Leaves only that one of `tofu` and `terraform` on the PATH."""
        self.program = program
        folder, path = self.bivy.folder / "terraformlab", self.bivy.env["PATH"]
        self.bivy.env |= terraformlab.variables(program, folder, self.proxy.endpoint, path)

    def module(self, text: str, name: str = "module") -> Path:
        """Writes a module of one file, and returns its folder."""
        return self.bivy.write(text, f"{name}/main.tf").parent

    def manifest(  # type: ignore[override]
        self,
        module: Path | str = BASELINE,
        name: str = NAME,
        spec: Mapping[str, Any] | None = None,
        **config: Any,
    ) -> Path:
        """`module` is a folder, a module source, or a file that is copied to a folder of its own.

        A field that is given as None is left out.
        """
        if isinstance(module, Path) and module.is_file():
            module = self.module(module.read_text(), f"{name}-module")
        config = {"module": str(module), "region": REGION, **config}
        fields = {"provider": "terraform", "ttl": "4h", "config": _given(config), **(spec or {})}
        document = {
            "apiVersion": "bivy.dev/v1alpha1",
            "kind": "Resource",
            "metadata": {"name": name},
            "spec": _given(fields),
        }
        return self.bivy.write(json.dumps(document), f"{name}.json")

    @contextlib.contextmanager
    def trial(self, moto: Moto) -> Iterator[None]:
        """Afterwards the account and the store are as they were, so that one kill, which costs an
        apply, can be followed by several endings."""
        self.proxy.advance()
        account = self.account
        store = {path: path.read_bytes() for path in self.bivy.state.iterdir() if path.is_file()}
        with moto.copy() as endpoint, self.proxy.diverted(endpoint):
            self.account = Account(endpoint)
            yield
        self.account = account
        # The lock file keeps its inode, so bivy does not take the store for a copy.
        for path, content in store.items():
            path.write_bytes(content)

    def sweep(self, *flags: Argument, **options: Any) -> Result:
        return self.bivy.run(*SWEEP, *flags, **options)

    def garbage(self, *flags: Argument) -> dict[str, bool]:
        return {group["uid"]: group["garbage"] for group in self.bivy.json(*SWEEP, *flags)}


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
