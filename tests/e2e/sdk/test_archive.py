"""The relocatable archive: in a bare root, and as the action and the GitLab template install it."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest
import yaml

from ci.jobs import GitHubJob, run_gitlab_job
from harness import BUILD, REPOSITORY
from local.documents import resource, write
from sdk.tools import run

pytestmark = [pytest.mark.uses_bivyd, pytest.mark.uses_clang]  # A sanitized build is not packed.
GLIBC = (
    "ld-linux-x86-64.so.2",
    *(
        f"lib{name}"
        for name in ("c.so.6", "m.so.6", "dl.so.2", "pthread.so.0", "resolv.so.2", "rt.so.1")
    ),
)


@pytest.fixture(scope="session")
def archive(once, packages, ci_lab):
    """It comes after `packages`, since both write the build's install manifest."""

    def fill(folder):
        run(REPOSITORY / "packaging/archive/build.sh", BUILD, ci_lab, folder, cwd=folder)

    (file,) = once("archive", fill).glob("*.tar.gz")
    return file


@pytest.fixture
def release(archive, bivy):
    """The URL of a folder that has the archive, for a machine that has no bivy."""
    folder = bivy.folder / "release"
    folder.mkdir()
    (folder / archive.name).symlink_to(archive)
    (folder / "SHA256SUMS").write_text(
        f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n"
    )
    bivy.env["PATH"] = os.defpath
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_runs_in_a_root_that_has_only_an_older_glibc_than_ubuntu_22_04(bivy, archive, ci_lab):
    root = bivy.folder / "bare"
    for folder in ("lib64", "proc", "dev", "tmp", "opt/some where"):
        (root / folder).mkdir(parents=True)
    (glibc,) = ci_lab.glob("*/sysroot/lib64")
    for name in GLIBC:
        shutil.copy(glibc / name, root / "lib64")
    run("tar", "-xzf", archive, "-C", root / "opt/some where", cwd=bivy.folder)
    program = "/opt/some where/bivy/bin/bivy"
    # The process is a bivy that waits for its input, as the root has no other program.
    waiter = {"name": "waiter", "command": [program, "run", "-f", "/tmp/fifo", "--", "x"]}
    os.mkfifo(root / "tmp/fifo")
    (root / "tmp/m.yaml").write_text(json.dumps(resource("env", {"processes": [waiter]})))

    def inside(*words):
        mounts = 'mount -R /proc "$0/proc"; mount -R /dev "$0/dev"; exec chroot "$0" "$@" 2>&1'
        env = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp", "AWS_EC2_METADATA_DISABLED": "true"}
        return run(
            "unshare", "-rm", "sh", "-ec", mounts, root, program, *words, cwd=bivy.folder, env=env
        )

    assert [each["name"] for each in json.loads(inside("plugins", "-o", "json"))] == [
        each["name"] for each in bivy.json("plugins")
    ]
    log = inside("run", "-f", "/tmp/m.yaml", "--", program, "list")
    assert "/env  local" in log
    assert "the test passed" in log
    with pytest.raises(AssertionError, match=r"127\.0\.0\.1:1"):
        inside("status", "--server=127.0.0.1:1", "--timeout=1s")


def test_the_action_installs_it(bivy, release, ci_lab):
    manifest = write(bivy, resource("env"))
    job = GitHubJob(bivy, ci_lab / "bin/node", file=str(manifest), **{"download-url": release})
    job.run()
    assert job.step("command -v bivy").startswith(str(job.folder))
    job.run("post")
    assert bivy.json("list") == []


def test_the_action_finds_the_release_that_it_is_pinned_to(bivy, release, ci_lab):
    (bivy.folder / "release/team/bivy/releases/download").mkdir(parents=True)
    (bivy.folder / "release/team/bivy/releases/download/v1.2.3").symlink_to(bivy.folder / "release")
    bivy.env |= {
        "GITHUB_SERVER_URL": release,
        "GITHUB_ACTION_REPOSITORY": "team/bivy",
        "GITHUB_ACTION_REF": "v1.2.3",
    }
    job = GitHubJob(bivy, ci_lab / "bin/node")
    job.run()
    assert job.step("bivy --version").startswith("bivy ")


def test_the_template_installs_it_and_neither_takes_a_wrong_checksum(
    bivy, release, archive, ci_lab
):
    template = yaml.safe_load((REPOSITORY / "packaging/gitlab/bivy.yml").read_text())

    def install():
        job = template[".bivy-install"]
        return run_gitlab_job(bivy, job, "sh", "bivy --version", BIVY_DOWNLOAD_URL=release)[0]

    assert install().stdout.startswith("bivy ")
    folder = Path(f"{bivy.folder}.tmp")
    shutil.rmtree(folder)
    (bivy.folder / "release/SHA256SUMS").write_text(f"{'0' * 64}  {archive.name}\n")
    assert install().returncode == 1
    assert [each.name for each in folder.glob("*/bivy*")] == [archive.name]
    job = GitHubJob(bivy, ci_lab / "bin/node", **{"download-url": release})
    assert "does not have the checksum" in job.run(expect=1)
