"""bivy and Terraform, each set up to make and remove the environment of examples/eks.yaml."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import terraformlab
from awslab.clients import REGION, aws_variables
from harness import EXAMPLES, Bivy
from local.documents import resource, write

MODULE = "module"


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
    env = _lay_out_module(folder, endpoint)
    program = [str(terraformlab.LAB / "bin/terraform"), f"-chdir={folder / MODULE}"]
    subprocess.run([*program, "init"], env=env, stdout=subprocess.DEVNULL, check=True)
    flags = ["-auto-approve", "-input=false", "-no-color"]
    return Commands([*program, "apply", *flags], [*program, "destroy", *flags], env)


def terraform_under_bivy(folder: Path, endpoint: str) -> Commands:
    user = Bivy(folder)
    config = {"module": f"./{MODULE}", "region": REGION}
    manifest = write(user, resource("cluster", config, provider="terraform"))
    return Commands(
        user.argv("create", "-f", manifest),
        user.argv("destroy", "cluster"),
        user.env | _lay_out_module(folder, endpoint),
    )


def _lay_out_module(folder: Path, endpoint: str) -> dict[str, str]:
    """Returns Terraform's environment, in which the mirror and CHECKPOINT_DISABLE keep it off the
    network. It has none of the lab's savings of CPU time, which a user would not have."""
    (folder / MODULE).mkdir()
    shutil.copy(Path(__file__).with_name("main.tf"), folder / MODULE)
    settings = folder / "offline.rc"
    mirror = f'filesystem_mirror {{ path = "{terraformlab.LAB}/plugins" }}'
    settings.write_text(f"provider_installation {{\n{mirror}\n}}\n")
    return aws_variables(endpoint) | {
        "PATH": os.pathsep.join([str(terraformlab.LAB / "bin"), os.defpath]),
        "HOME": str(folder),
        "TF_CLI_CONFIG_FILE": str(settings),
        "CHECKPOINT_DISABLE": "1",
    }
