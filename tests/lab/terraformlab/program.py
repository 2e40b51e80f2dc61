"""OpenTofu or Terraform by itself, with no bivy."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from awslab.clients import aws_variables
from terraformlab.lab import variables

_UNATTENDED = ("-input=false", "-no-color")


class Program:
    """Works on a copy of `module` in `folder`, which is initialized at once."""

    def __init__(
        self, name: str, module: Path, folder: Path, endpoint: str, env: Mapping[str, str] = {}
    ) -> None:
        self.name = name
        self.module = shutil.copytree(module, folder / "module")
        self.env = aws_variables(endpoint) | variables(name, folder / "lab", endpoint)
        self.env |= {"HOME": str(folder), **env}
        self.run("init", *_UNATTENDED)

    def run(self, *args: str) -> str:
        result = subprocess.run(
            [self.name, *args], cwd=self.module, env=self.env, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{self.name} {args[0]}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def plan(self, *flags: str) -> Any:
        """Returns the plan as `show -json` prints it."""
        self.run("plan", "-out=plan", *_UNATTENDED, *flags)
        return json.loads(self.run("show", "-json", "plan"))

    def apply(self, *flags: str) -> str:
        return self.run("apply", "-auto-approve", *_UNATTENDED, *flags)

    def destroy(self, *flags: str) -> str:
        return self.run("destroy", "-auto-approve", *_UNATTENDED, *flags)
