"""The scripts of packaging/gitlab/bivy.yml, in both shells that a runner may use."""

import functools
from pathlib import Path

import pytest
import yaml

from ci.jobs import KUBECONFIG, PASSWORD, run_gitlab_job, write_with_secrets
from harness import REPOSITORY
from local.documents import BROKEN, phases, remains, resource, write
from pools.site import NAME, pool

JOB = yaml.safe_load((REPOSITORY / "packaging/gitlab/bivy.yml").read_text())[".bivy"]


@pytest.fixture(params=["bash", "sh"])
def job(bivy, request):
    return functools.partial(run_gitlab_job, bivy, JOB, request.param)


def test_a_job_gets_the_outputs_and_is_cleaned_up_though_it_fails(bivy, job):
    write_with_secrets(bivy, "db")
    del bivy.env["BIVY_STATE"]
    script = 'test -e db.alive; printf %s "$BIVY_DB_PASSWORD" | cat - "$KUBECONFIG" > seen'
    script += '; echo "$KUBECONFIG" > path; rm -rf .bivy*; exit 7'
    first, after = job(script, BIVY_CI_FILE="db.yaml", BIVY_CI_FLAGS="--ttl 2h")
    assert (first.returncode, after.returncode) == (7, 0), first.stdout + first.stderr
    assert (bivy.folder / "seen").read_text() == PASSWORD + KUBECONFIG
    assert "horse" not in first.stdout + first.stderr
    assert first.stdout.count(":bivy_create") == 2
    assert not (bivy.folder / "db.alive").exists()
    assert not Path((bivy.folder / "path").read_text().strip()).exists()
    assert "db: destroy took" in (bivy.folder / "bivy-artifacts/timeline.svg").read_text()


def test_a_failed_create_ends_the_job_with_its_cause(bivy, job):
    manifest = write(bivy, resource("env", {"processes": [BROKEN]}, onFailure="keep"))
    first, _ = job("touch ran", BIVY_CI_FILE=str(manifest))
    assert first.returncode == 1
    assert "no luck" in first.stdout.rpartition("section_end")[2]
    assert not (bivy.folder / "ran").exists()
    assert remains(bivy) == []


def test_a_claim_is_given_up(bivy, job):
    bivy.run("create", "-f", write(bivy, pool(resource("env"), size=2)))
    first, after = job('test -d "$BIVY_ENV_DIRECTORY"', BIVY_CI_POOL=NAME)
    assert (first.returncode, after.returncode) == (0, 0)
    assert len(bivy.json("list")) == 1


def test_in_a_namespace_that_it_was_given_it_destroys_only_its_own(bivy, job):
    bivy.env["BIVY_NAMESPACE"] = "team"
    bivy.run("create", "-f", write(bivy, resource("theirs")))
    manifest = write(bivy, resource("env", {"files": {"a": "${var.n}"}}))
    script = 'test -d "$BIVY_ENV_DIRECTORY"; test -z "$BIVY_THEIRS_DIRECTORY"'
    first, _ = job(script, BIVY_CI_FILE=str(manifest), BIVY_CI_FLAGS="--var n=7")
    assert first.returncode == 0
    assert phases(bivy) == {"theirs": "Ready"}


def test_a_create_that_is_refused_destroys_nothing_of_that_name(bivy, job):
    bivy.env["BIVY_NAMESPACE"] = "team"
    bivy.run("create", "-f", write(bivy, resource("env", {"files": {"a": "theirs"}})))
    manifest = write(bivy, resource("env", {"files": {"a": "ours"}}))
    first, _ = job("true", BIVY_CI_FILE=str(manifest))
    assert first.returncode == 1
    assert phases(bivy) == {"env": "Ready"}
