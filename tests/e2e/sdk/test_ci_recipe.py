"""The last step of each workflow in examples/ci, with the packaged bivy, on the AWS lab."""

import shutil
import time

import pytest
import yaml

from aws.scene import EXAMPLE, EXPIRES, Scene
from awslab import REGION
from harness import EXAMPLES, Process, timestamp
from sdk.tools import run


def step(workflow):
    (job,) = yaml.safe_load((EXAMPLES / "ci" / workflow).read_text())["jobs"].values()
    return ["sh", "-ec", job["steps"][-1]["run"]]


@pytest.fixture
def scene(bivy, usr, proxy, account):
    scene = Scene(bivy, proxy, account)
    bivy.env |= {"GITHUB_RUN_ID": "7", "AWS_REGION": REGION}
    shutil.copy(EXAMPLE, bivy.folder / "eks.yaml")
    script = '#!/bin/sh\necho "testing $BIVY_CLUSTER_CLUSTER_NAME"; exec cat\n'
    bivy.write(script, "test.sh").chmod(0o755)
    return scene


@pytest.fixture
def job(bivy, scene):
    """It has reached its test, which lasts until its input is closed."""
    with Process(step("test.yaml"), bivy.folder / "job", cwd=bivy.folder, env=bivy.env) as process:
        try:
            scene.wait_for(process, lambda: "testing" in process.output)
            yield process
        finally:
            process.kill()


def test_a_job_gets_a_cluster_and_leaves_nothing(scene, job):
    assert job.output == f"testing {scene.only('cluster').id}\n"
    assert scene.tag_values("bivy.dev/label/job") == {"7"}
    job.finish()
    scene.assert_empty()


def test_the_sweep_removes_a_lost_jobs_cluster_once_it_has_expired(bivy, scene, job):
    bivy.kill_guardians()
    scene.kill(job)
    scene.lose_state()
    items = scene.account.inventory()
    assert max(map(timestamp, scene.tag_values(EXPIRES))) <= time.time() + 15 * 60 + 1

    run(*step("sweep.yaml"), cwd=bivy.folder, env=bivy.env)
    assert scene.account.inventory() == items
    scene.set_expiry(items, time.time() - 3600)
    run(*step("sweep.yaml"), cwd=bivy.folder, env=bivy.env)
    scene.assert_empty()
