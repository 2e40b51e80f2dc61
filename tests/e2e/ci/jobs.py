"""Stand-ins for the runners of GitHub and GitLab, written from their documentation."""

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from harness import REPOSITORY, Bivy, Process
from local.documents import Document, resource

PASSWORD = "correct horse\nbattery 100% staple"
KUBECONFIG = "apiVersion: v1\nusers: [{user: {token: not-for-the-log}}]\n"

Result = subprocess.CompletedProcess[str]


def write_with_secrets(bivy: Bivy, name: str) -> Path:
    """Writes a manifest whose resource is the file NAME.alive, and has secret outputs."""
    outputs = {"host": "db.test", "password": PASSWORD, "kubeconfig": KUBECONFIG}
    bivy.write(json.dumps(outputs), f"{name}.json")
    config = {
        "create": ["sh", "-c", 'touch "$0.alive"; cat "$0.json" > "$BIVY_OUTPUTS"', name],
        "destroy": ["rm", "-f", f"{name}.alive"],
    }
    return bivy.write(json.dumps(resource(name, config, provider="exec")), f"{name}.yaml")


def _start(bivy: Bivy, argv: list[str], env: Mapping[str, str]) -> Process:
    return Process(argv, Path(mkdtemp(dir=bivy.folder)) / "log", cwd=bivy.folder, env=env)


class GitHubJob:
    """Runs the action's two scripts, and carries what they write to the later steps."""

    def __init__(self, bivy: Bivy, node: Path, **inputs: str) -> None:
        self.bivy, self.node, self.inputs = bivy, node, inputs
        self.folder = Path(mkdtemp(dir=bivy.folder))
        files = ("ENV", "OUTPUT", "PATH", "STATE", "STEP_SUMMARY")
        self.base = bivy.env | {f"GITHUB_{name}": str(self.folder / name) for name in files}
        self.base["RUNNER_TEMP"] = str(self.folder)
        for name in files:
            (self.folder / name).touch()

    def written(self, file: str) -> dict[str, str]:
        text = (self.folder / file).read_text()
        return {m[1]: m[3] for m in re.finditer(r"^(\w+)<<(\S+)\n(.*?)\n\2\n", text, re.M | re.S)}

    @property
    def env(self) -> dict[str, str]:
        """That of a later step."""
        added = (self.folder / "PATH").read_text().splitlines()
        return self.base | self.written("ENV") | {"PATH": ":".join([*added, self.base["PATH"]])}

    @property
    def summary(self) -> str:
        return (self.folder / "STEP_SUMMARY").read_text()

    def start(self, script: str = "main") -> Process:
        action = (REPOSITORY / "action.yml").read_text()
        assert all(f"\n  {name}:\n" in action for name in self.inputs)
        (file,) = re.findall(rf"^  {script}: (\S+)$", action, re.M)
        env = self.env | {f"INPUT_{name.upper()}": value for name, value in self.inputs.items()}
        env |= {f"STATE_{name}": value for name, value in self.written("STATE").items()}
        return _start(self.bivy, [str(self.node), str(REPOSITORY / file)], env)

    def run(self, script: str = "main", expect: int = 0) -> str:
        return self.start(script).finish(expect).stdout

    def step(self, script: str) -> str:
        return _start(self.bivy, ["sh", "-ec", script], self.env).finish().stdout


def commands(log: str) -> list[tuple[str, str]]:
    """The workflow commands that the runner would obey, with their properties, and their texts."""
    obeyed, stopped_until = [], None
    for line in log.splitlines():
        if not (found := re.fullmatch(r"\s*::(.*?)::(.*)", line)):
            continue
        name, text = found[1], re.sub(r"%(0A|0D|25)", lambda m: chr(int(m[1], 16)), found[2])
        if stopped_until:
            stopped_until = None if name == stopped_until else stopped_until
        elif name == "stop-commands":
            stopped_until = text
        else:
            obeyed.append((name, text))
    return obeyed


def run_gitlab_job(
    bivy: Bivy, job: Document, shell: str, script: str, **variables: str
) -> tuple[Result, Result]:
    """Returns the results of the script, with what comes before it, and of `after_script`."""
    env = bivy.env | {"CI_PROJECT_DIR": str(bivy.folder), "CI_JOB_ID": "42"}
    for name, value in job.get("variables", {}).items():
        env[name] = value.replace("$CI_PROJECT_DIR", str(bivy.folder))
    first, second = (
        _start(bivy, [shell, "-ec", "\n".join(lines)], env | variables).finish(None)
        for lines in ([*job["before_script"], script], job.get("after_script", []))
    )
    return first, second
