"""examples/stack, with five providers, on the lab whose EKS clusters are a real API server."""

import dataclasses
import json

import pytest

import terraformlab
from aws.workloads import everything
from awslab import INSTANT
from harness import EXAMPLES
from pools.site import NAME, pool

STACK = EXAMPLES / "stack"
LONGEST = 800
CHECK = """
set -e
kubectl -n app get serviceaccount "$BIVY_TENANT_ACCOUNT" >/dev/null
kubectl -n app get testsuite nightly >/dev/null
kubectl -n app get configmaps -o json | grep -qF "$BIVY_DATABASE_ADDRESS"
aws s3 cp "s3://$BIVY_STORAGE_BUCKETS_RESULTS_NAME/fixtures.json" -
"""


@pytest.fixture
def strict():
    return dataclasses.replace(INSTANT, global_iam=False)


@pytest.fixture(autouse=True)
def _programs(scene, bivy):
    if not terraformlab.installed():
        pytest.skip("this needs OpenTofu and the AWS CLI: run ./dev labs terraform")
    folder = bivy.folder / "terraformlab"
    bivy.env |= terraformlab.variables("tofu", folder, scene.proxy.endpoint, bivy.env["PATH"])


def run_and_check(scene, *flags):
    process = scene.bivy.spawn("run", *flags, "--", "sh", "-c", CHECK, cwd="/")
    result = process.finish(timeout=LONGEST)
    assert json.loads(result.stdout) == {"users": ["first", "second"]}


@pytest.mark.sample(1)
@pytest.mark.parametrize("way", ["run", "pool"])
def test_the_stack_serves_a_test_and_leaves_nothing(scene, bivy, way):
    if way == "run":
        run_and_check(scene, "-f", STACK / "stack.yaml")
    else:
        documents = bivy.json("convert", "-f", STACK / "stack.yaml")
        members = [
            {"metadata": {"name": d["metadata"]["name"]}, "spec": d["spec"]} for d in documents
        ]
        for entry in STACK.iterdir():
            (bivy.folder / entry.name).symlink_to(entry)
        file = bivy.write(json.dumps(pool(*members, max=1)), "pool.json")
        bivy.spawn("create", "-f", file).finish(timeout=LONGEST)
        # The lab's clusters share one API server, so no second member may be made.
        run_and_check(scene, "--pool", NAME)
        bivy.spawn("destroy", "--pool", NAME).finish(timeout=LONGEST)
    assert everything(scene) == set()
