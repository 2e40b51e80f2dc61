"""An EKS cluster that is used from several machines, and the pipelines of docs/ci.md."""

import shutil
import subprocess

import pytest
import yaml

from aws.scene import EXPIRES, NAME
from harness import EXAMPLES
from machines import WAYS, from_four_machines, shared_store


@pytest.fixture(params=WAYS)
def user(request, bivy):
    with shared_store(request.param, bivy, request) as client:
        yield client


def test_four_machines_create_enter_extend_and_destroy(scene, user):
    clusters = []

    def expiry():
        clusters.append(scene.only("cluster").id)
        (value,) = scene.tag_values(EXPIRES)
        return value

    printed = from_four_machines(user, scene.manifest(), NAME, "BIVY_CLUSTER_CLUSTER_NAME", expiry)
    assert clusters == [printed]
    scene.assert_empty()


def github_commands():
    jobs = yaml.safe_load((EXAMPLES / "ci/pipeline.yaml").read_text())["jobs"]
    return [job["steps"][-1]["run"] for job in jobs.values()]


def gitlab_commands():
    # This loader passes over GitLab's own tags.
    pipeline = yaml.load((EXAMPLES / "ci/gitlab-ci.yml").read_text(), yaml.BaseLoader)
    return ["\n".join(pipeline[stage]["script"]) for stage in pipeline["stages"]]


@pytest.mark.parametrize("user", ["bucket"], indirect=True)
@pytest.mark.parametrize("commands", [github_commands, gitlab_commands])
def test_a_pipelines_jobs_share_only_the_bucket(scene, user, commands):
    shutil.copy(scene.manifest(), user.folder / "eks.yaml")
    user.write('#!/bin/sh\ncat "$KUBECONFIG"\n', "test.sh").chmod(0o755)

    def job(command):
        user.move()
        env = user.env | {"BIVY_NAMESPACE": "ci-7"}
        return subprocess.check_output(["sh", "-ec", command], cwd=user.folder, env=env, text=True)

    create, test, destroy = commands()
    job(destroy)  # The create job may have failed before it ran bivy.
    job(create)
    assert scene.only("cluster").id in job(test)
    job(destroy)
    scene.assert_empty()
