"""bivy and Terraform, each set up to make and remove the environment of examples/eks.yaml."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from awslab.clients import aws_variables
from harness import EXAMPLES, Bivy


@dataclass(frozen=True)
class Commands:
    create: list[str]
    destroy: list[str]
    env: dict[str, str]


Tool = Callable[[Path, str], Commands]
"""Takes an empty folder and the proxy's endpoint."""


def bivy(folder: Path, endpoint: str) -> Commands:
    user = Bivy(folder)
    return Commands(
        user.argv("create", "-f", EXAMPLES / "eks.yaml"),
        user.argv("destroy", "cluster"),
        user.env | aws_variables(endpoint),
    )


def terraform(folder: Path, endpoint: str) -> Commands:
    """The mirror and CHECKPOINT_DISABLE keep it off the network."""
    lab = Path(os.environ["BIVY_TERRAFORM_LAB"])
    shutil.copy(Path(__file__).with_name("main.tf"), folder)
    settings = folder / "offline.rc"
    mirror = f'filesystem_mirror {{ path = "{lab}/plugins" }}'
    settings.write_text(f"provider_installation {{\n{mirror}\n}}\n")
    env = aws_variables(endpoint) | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "TF_CLI_CONFIG_FILE": str(settings),
        "CHECKPOINT_DISABLE": "1",
    }
    program = [str(lab / "bin/terraform"), f"-chdir={folder}"]
    subprocess.run([*program, "init"], env=env, stdout=subprocess.DEVNULL, check=True)
    flags = ["-auto-approve", "-input=false", "-no-color"]
    return Commands([*program, "apply", *flags], [*program, "destroy", *flags], env)
