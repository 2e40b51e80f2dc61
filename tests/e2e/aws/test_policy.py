"""Each policy in docs/aws-policy allows every call that its provider makes, and no other.

tests/e2e/karpenter/test_policy.py does the same for karpenter, which needs a cluster.
"""

import json
import re

import pytest

from aws import policies
from aws.features import EXTENSIONS
from aws.fleet import NODES, Fleet
from aws.handout import STORAGE, Handout
from aws.scene import NAME
from aws.services import plant
from aws.test_ec2_nodes import Theirs
from aws.workloads import Workloads
from awslab import INSTANT, REGION
from harness import EXAMPLES

LONGEST_MANAGED_POLICY = 6144


@pytest.fixture
def strict():
    return INSTANT


def live_and_end(bivy, provider, name):
    bivy.run("doctor", "--provider", provider, "--scope", f"region={REGION}", expect=None)
    for command in ("protect", "unprotect", "destroy"):
        bivy.run(command, name)


def test_eks(scene, bivy, proxy, stranger):
    scene.create(EXAMPLES / "eks-full.yaml")
    Workloads(scene, bivy.json("outputs", NAME)["clusterName"]).one_of_each(stranger)
    live_and_end(bivy, "eks", NAME)
    scene.create(scene.manifest(**EXTENSIONS))
    bivy.run("destroy", NAME)
    policies.assert_is_least(
        "eks",
        proxy.calls,
        rare=[
            *(
                "ec2:DescribeImages",
                "ec2:DescribeSecurityGroupVpcAssociations",
            ),  # checks of a config
            *("ec2:ReplaceRoute", "eks:ListAssociatedAccessPolicies"),  # a resumed create
            "ec2:ModifyInstanceAttribute",  # a kept disk
            "iam:TagOpenIDConnectProvider",  # a handover
            # Updates.
            *("ec2:CreateLaunchTemplateVersion", "iam:UntagOpenIDConnectProvider"),
            *("eks:DescribeUpdate", "eks:UpdateAddon"),
            *("eks:UpdateNodegroupConfig", "eks:UpdateNodegroupVersion"),
        ],
    )


def test_ec2(scene, bivy, proxy):
    scene.create(Theirs(Fleet(scene)).nodes())
    live_and_end(bivy, "ec2", NODES)
    policies.assert_is_least(
        "ec2",
        proxy.calls,
        rare=[
            *("ec2:DescribeKeyPairs", "ec2:DescribeSnapshots"),  # checks of a config
            *("ec2:DescribeSecurityGroups", "ec2:DescribeSecurityGroupVpcAssociations"),
            *(
                "ec2:DeleteNetworkInterface",
                "ec2:DeleteVolume",
            ),  # those that outlive their instance
            "ec2:ModifyInstanceAttribute",  # a kept disk
            *("eks:DescribeNodegroup", "eks:ListNodegroups", "eks:UntagResource"),  # a shared entry
        ],
    )


def test_aws(scene, bivy, proxy):
    handout = Handout(scene, buckets=[{"name": "a"}], repositories=[{"name": "a"}])
    handout.maker().one_of_each()
    Workloads(scene, "ours").capability()
    plant(proxy.endpoint, handout.tags, "service")
    live_and_end(bivy, "aws", STORAGE)
    policies.assert_is_least(
        "aws",
        proxy.calls,
        rare=[
            "ec2:ModifyInstanceAttribute",  # a kept disk
            "elasticfilesystem:TagResource",  # a cluster's data
        ],
    )


def test_terraform():
    """It makes few calls of its own, and each names its action beside its service."""
    folder = policies.PLUGINS / "terraform"
    source = "".join(path.read_text() for path in folder.rglob("*.[ch]pp"))
    calls = re.findall(r'client\.(?:query|json|rest|xml)\w*\(\s*([\w:.]+),\s*("\w+")?', source)
    table = re.search(r"kArnKinds\[\] = (.*?);", source, re.DOTALL)[1]
    prefixes = {
        "aws::kCloudFormation": "cloudformation",
        "aws::kElb": "elasticloadbalancing",
        "aws::kLogs": "logs",
        "kCloudWatch": "cloudwatch",
        "kStepFunctions": "states",
    }
    assert policies.allowed("terraform") == {
        f"{prefixes[service]}:{action[1:-1]}"
        for named, action in calls
        for service in (re.findall(r"{\w+, ([\w:]+),", table) if "." in named else [named])
    }


def test_every_action_in_the_shared_code_is_in_some_policy():
    anywhere = policies.allowed(*policies.SOURCES, "list")
    named = policies.named_in(policies.PLUGINS / "aws")
    assert [word for word, names in named.items() if not names & anywhere] == []


def test_each_file_fits_in_a_managed_policy(account):
    for path in policies.FOLDER.iterdir():
        document = json.dumps(json.loads(path.read_text()), separators=(",", ":"))
        assert len(document) <= LONGEST_MANAGED_POLICY
        account.client("iam").create_policy(PolicyName=path.stem, PolicyDocument=document)
