"""The environment in which one of the two programs runs offline."""

import os
import shlex
from pathlib import Path

from awslab.clients import HOST, require_loopback

PROGRAMS = ("tofu", "terraform")
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LAB = Path(os.environ.get("BIVY_TERRAFORM_LAB") or _CACHE / "bivy/labs/terraform")

_REGISTRIES = ("registry.terraform.io", "registry.opentofu.org")
_PACKAGES = LAB / "plugins" / _REGISTRIES[0]


def installed() -> bool:
    return all((LAB / "bin" / program).exists() for program in PROGRAMS) and all(
        (_PACKAGES / "hashicorp" / provider).is_dir() for provider in ("aws", "random")
    )


def variables(program: str, folder: Path, endpoint: str, path: str = os.defpath) -> dict[str, str]:
    """Sets up `folder`, and returns what to add to the AWS lab's variables.

    The new PATH has `program`, the AWS CLI, and the folders of `path` that hold neither program.
    """
    require_loopback(endpoint)
    programs = folder / program
    if not programs.exists():
        programs.mkdir(parents=True)
        for name in (program, "aws"):
            (programs / name).symlink_to(LAB / "bin" / name)
    others = [
        each
        for each in path.split(os.pathsep)
        if not any(Path(each, name).exists() for name in PROGRAMS)
    ]
    return {
        "PATH": os.pathsep.join([str(programs), *others]),
        "TF_CLI_CONFIG_FILE": str(_write_mirror(folder)),
        "CHECKPOINT_DISABLE": "1",
        # S3 Control puts the account id before its host, which an address does not allow.
        "AWS_ENDPOINT_URL_S3_CONTROL": endpoint.replace(HOST, "s3-control.localhost"),
        # Go asks DNS for names under .localhost. As its HTTP proxy, the lab gets those requests
        # with no look-up, and refuses any that is meant for another host.
        "HTTP_PROXY": endpoint,
        "HTTPS_PROXY": endpoint,
        "NO_PROXY": HOST,
        # These save CPU time, and change nothing that the programs do.
        "GOGC": "800",
        "TF_DISABLE_PLUGIN_TLS": "1",
    }


def _write_mirror(folder: Path) -> Path:
    """Returns the CLI's config file.

    Both programs link to an unpacked package, and hash it in every command. So each package here
    is a script that becomes the provider, and not the provider's 1.3 GB.
    """
    config, mirror = folder / "offline.tfrc", folder / "mirror"
    if config.exists():
        return config
    for provider in _PACKAGES.glob("*/*/*/*/terraform-provider-*"):
        for registry in _REGISTRIES:
            script = mirror / registry / provider.relative_to(_PACKAGES)
            script.parent.mkdir(parents=True)
            # dash would drop the mark's variables, whose names have dots and slashes.
            script.write_text(f'#!/bin/bash\nexec {shlex.quote(str(provider))} "$@"\n')
            script.chmod(0o755)
    config.write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}"\n  }}\n}}\n'
    )
    return config
