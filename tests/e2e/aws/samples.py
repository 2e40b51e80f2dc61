"""eksctl's and TestSys's own sample files, and what bivy should make of each."""

import re
from pathlib import Path

from harness import SHARED_DATA, Bivy

SELF_CONTAINED = [1, 3, 6, 9, 11, 16, 18, 25, 26, 34, 41, 45, 46, 49]
"""The eksctl samples that are accepted and name nothing that must exist, by number."""
NEEDING_OBJECTS = [4, 10, 19, 20, 38, 40]
"""Accepted too, but they name subnets, keys or principals."""

EKS_AND_EC2 = ["k8s-workload-test", "sonobuoy-migration-test", "sonobuoy-test"]

_VARIABLES = {
    "ASSUME_ROLE": "~",
    "AWS_REGION": "us-west-2",
    "BOTTLEROCKET_AMI_ID": "ami-12345678",
    "CLUSTER_NAME": "sample",
    "INSTANCE_TYPES": '["m5.large"]',
    "K8S_VERSION": "v1.30",
}


def eksctl_sample(number: int) -> Path:
    (path,) = (SHARED_DATA / "eksctl").glob(f"{number:02}-*.yaml")
    return path


def filled_sample(bivy: Bivy, name: str) -> Path:
    """A TestSys sample as a shell would fill it in. Other variables get their own names."""
    template = (SHARED_DATA / "testsys" / f"{name}.yaml").read_text()
    text = re.sub(r"\$\{(\w+)\}", lambda match: _VARIABLES.get(match[1], match[1]), template)
    return bivy.write(text.replace("\\${", "${"), f"{name}.yaml")
