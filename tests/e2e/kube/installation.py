"""Builds the image and installs the chart, once for all workers."""

import contextlib
import fcntl
import json
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness import BUILD, REPOSITORY, SANITIZERS
from kubelab import TOOLS, Api, ApiError, Lab, Object, eventually

CHART = REPOSITORY / "packaging/helm/bivy"
IMAGE = "localhost/bivy:dev"
SYSTEM = "bivy-system"
VALUES = {"image": IMAGE, "settle": "500ms", "lease": "10s"}
CONTROLLER = "app.kubernetes.io/component=controller"
"""Selects the controller's pods."""


def _newest(files: Iterable[Path]) -> float:
    return max(file.stat().st_mtime for file in files)


def build_image() -> Path:
    """As `./dev image` does, from what is built already."""
    script, archive = REPOSITORY / "packaging/image/build.sh", BUILD / "image.tar"
    inputs = [script, BUILD / "bin/bivy", BUILD / "bin/bivy-kube", *BUILD.glob("lib*/bivy/**/*")]
    with (BUILD / "image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists() or _newest([archive]) < _newest(inputs):
            subprocess.run([script, BUILD, TOOLS / "helm"], check=True)
    return archive


def upgrade(lab: Lab, *flags: str) -> None:
    """Installs the chart with `VALUES`, and `flags` such as `--set=lease=5s` on top."""
    values = [f"--set={name}={value}" for name, value in VALUES.items()]
    where = "--namespace", SYSTEM, "--create-namespace"
    lab.helm("upgrade", "--install", "bivy", CHART, *where, "--reset-values", *values, *flags)


def gather_sanitizer_reports(lab: Lab) -> None:
    """A pod's log goes with the pod, so its reports go to a folder of the node."""
    folder, link = lab.folder / "node/log/sanitizers", BUILD / "reports/pods"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o1777)
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    lab.kubectl("apply", "-f", Path(__file__).with_name("sanitizers.yaml"))
    probe = "run", "probe", f"--image={IMAGE}", "--dry-run=server", "--output=json"
    eventually(lambda: "ASAN_OPTIONS" in lab.kubectl(*probe))


def install(lab: Lab) -> None:
    """A lab that is kept between runs is brought up to date."""
    with lab.turn("chart"):
        archive, stamp = build_image(), lab.folder / "image/installed"
        if stamp.exists() and _newest([stamp]) > _newest([archive, *CHART.rglob("*")]):
            return
        if SANITIZERS:
            gather_sanitizer_reports(lab)
        lab.load(archive)
        upgrade(lab)
        if stamp.exists():
            lab.kubectl("apply", "--server-side", "--force-conflicts", "-f", CHART / "crds")
            lab.kubectl("delete", "pods", "-n", SYSTEM, "-l", CONTROLLER)
        lab.api.within(SYSTEM).wait_for("Deployment", "bivy-controller", "Available")
        stamp.touch()


def secret(name: str, data: Mapping[str, str]) -> Object:
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": dict(data)}


def describe(api: Api) -> str:
    """The state and the logs of a namespace, for the report of a failed test."""
    lines = []
    for kind in "Pool", "Claim", "Resource", "Job", "Pod":
        for item in api.all(kind):
            name, finalizers = item["metadata"]["name"], item["metadata"].get("finalizers", [])
            lines.append(f"== {kind} {name} {finalizers} {json.dumps(item.get('status'))}")
            if kind == "Pod":
                with contextlib.suppress(ApiError):  # It has not started, or has just gone.
                    lines += api.log(name).splitlines()[-40:]
    return "\n".join(lines)
