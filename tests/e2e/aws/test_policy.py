"""docs/aws-policy.json allows every call that the AWS providers make, and no other."""

import json
import re

import pytest

from aws.scene import NAME
from aws.workloads import Workloads
from awslab import INSTANT
from awslab.wire import models
from harness import EXAMPLES, REPOSITORY

POLICY = json.loads((REPOSITORY / "docs" / "aws-policy.json").read_text())
SERVICES = (
    *("autoscaling", "ec2", "efs", "eks", "elb", "elbv2", "events"),
    *("iam", "logs", "service-quotas", "sqs", "ssm"),
)
LONGEST_MANAGED_POLICY = 6144


@pytest.fixture
def strict():
    return INSTANT


def iam_name(service, action):
    return f"{models.service(service).signing_name}:{action}"


def allowed():
    """Less what AWS checks in the course of other calls."""
    direct = [each for each in POLICY["Statement"] if not each["Sid"].startswith("Implied")]
    return {action for statement in direct for action in statement["Action"]}


def named_in_the_source():
    """For each action that is spelt out there, its IAM names in the services that have one."""
    folders = [REPOSITORY / "plugins" / name for name in ("aws", "ec2", "eks", "karpenter")]
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.[ch]pp"))
    names = {
        word: {iam_name(each, word) for each in SERVICES if models.operation(each, word)}
        for word in re.findall(r'"([A-Z]\w+)"', source)
    }
    return [candidates for candidates in names.values() if candidates]


def test_the_policy_is_what_the_code_calls(scene, bivy, proxy, stranger):
    """Actions whose names are put together show in a run; rare ones show in the source."""
    scene.create(EXAMPLES / "eks-full.yaml")
    made = len(proxy.calls)
    Workloads(scene, bivy.json("outputs", NAME)["clusterName"]).one_of_each(stranger)
    del proxy.calls[made:]
    for command in ("protect", "unprotect", "destroy"):
        bivy.run(command, NAME)

    calls = (call for call in proxy.calls if call.service not in ("sts", "kubernetes"))
    called = {iam_name(call.service, call.action) for call in calls}
    named = named_in_the_source()
    assert called - allowed() == set()
    assert [candidates for candidates in named if not candidates & allowed()] == []
    assert allowed() - called.union(*named) == set()


def test_the_policy_fits_in_a_managed_policy(account):
    document = json.dumps(POLICY, separators=(",", ":"))
    assert len(document) <= LONGEST_MANAGED_POLICY
    account.client("iam").create_policy(PolicyName="bivy", PolicyDocument=document)
