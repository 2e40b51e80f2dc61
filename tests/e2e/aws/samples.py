"""eksctl's and TestSys's own sample files, and what bivy should make of each."""

import re
from pathlib import Path

from harness import SHARED_DATA, Bivy

EXAMPLES, PUBLIC = "eksctl", "eksctl-public"
"""The folders of eksctl's 49 examples, and of 40 files from public projects."""

_REFUSED = {
    "15-managed-nodes": "securityGroupIds",  # of another VPC than the new one
    "17-permissions-boundary": "permissionsBoundary",  # not an ARN
    "22-managed-nodes-launch-template": "securityGroupIds",
    "29-cluster-with-karpenter": "karpenter.version",
    "35-outposts": "outpost",
    "36-outposts-vpc": "outpost",
    "37-outposts-fully-private": "outpost",
    "20-gitpod": "overrideBootstrapCommand",  # a script for an image that takes none
    "21-pangeo": "labels",  # which the kubelet refuses
    "25-k8s-configs": "private",  # public nodes, and only private subnets
}
"""The field that each refusal names."""

EKS_AND_EC2 = ["k8s-workload-test", "sonobuoy-migration-test", "sonobuoy-test"]

_VARIABLES = {
    "ASSUME_ROLE": "~",
    "AWS_REGION": "us-west-2",
    "BOTTLEROCKET_AMI_ID": "ami-12345678",
    "CLUSTER_NAME": "sample",
    "INSTANCE_TYPES": '["m5.large"]',
    "K8S_VERSION": "v1.30",
}


def refused_field(sample: Path) -> str | None:
    return _REFUSED.get(sample.stem)


def give_keys(bivy: Bivy) -> None:
    """Puts a public key in each place where a sample looks for one."""
    key = (SHARED_DATA / PUBLIC / "test-key.pub").read_text()
    for name in "id_rsa", "id_rsa_tests", "ec2_id_rsa":
        bivy.write(key, f"home/.ssh/{name}.pub")
    bivy.write(key, "test-key.pub")


def filled_sample(bivy: Bivy, name: str) -> Path:
    """A TestSys sample as a shell would fill it in. Other variables get their own names."""
    template = (SHARED_DATA / "testsys" / f"{name}.yaml").read_text()
    text = re.sub(r"\$\{(\w+)\}", lambda match: _VARIABLES.get(match[1], match[1]), template)
    return bivy.write(text.replace("\\${", "${"), f"{name}.yaml")
