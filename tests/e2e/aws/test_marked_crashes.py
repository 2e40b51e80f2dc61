"""SIGKILL around each mutating call of an aws resource."""

import pytest

from aws import test_crashes
from aws.handout import STORAGE, Handout
from aws.workloads import everything
from awslab import INSTANT, census
from harness import EXAMPLES

CREATE = ("create", "-f", EXAMPLES / "aws.yaml")
CREATE_CALLS = {"ssm:PutParameter": 1, "s3:CreateBucket": 1, "ecr:CreateRepository": 1}
DESTROY_CALLS = {
    "autoscaling:DeleteAutoScalingGroup": 2,
    "ec2:CreateTags": 1,
    "ec2:DeleteEgressOnlyInternetGateway": 1,
    "ec2:DeleteInternetGateway": 1,
    "ec2:DeleteKeyPair": 1,
    "ec2:DeleteLaunchTemplate": 1,
    "ec2:DeleteNatGateway": 1,
    "ec2:DeleteNetworkAcl": 1,
    "ec2:DeleteNetworkInterface": 1,
    "ec2:DeleteRouteTable": 1,
    "ec2:DeleteSecurityGroup": 2,
    "ec2:DeleteSnapshot": 2,
    "ec2:DeleteSubnet": 2,
    "ec2:DeleteVolume": 1,
    "ec2:DeleteVpc": 1,
    "ec2:DeleteVpcEndpoints": 1,
    "ec2:DeregisterImage": 1,
    "ec2:DetachInternetGateway": 1,
    "ec2:DisassociateRouteTable": 1,
    "ec2:ReleaseAddress": 2,
    "ec2:RevokeSecurityGroupIngress": 1,
    "ec2:TerminateInstances": 1,
    "efs:DeleteAccessPoint": 1,
    "efs:DeleteFileSystem": 1,
    "efs:DeleteMountTarget": 1,
    "eks:DeleteAccessEntry": 1,
    "eks:DeleteAddon": 1,
    "eks:DeleteCluster": 1,
    "eks:DeleteFargateProfile": 1,
    "eks:DeleteNodegroup": 1,
    "eks:DeletePodIdentityAssociation": 1,
    "elb:DeleteLoadBalancer": 1,
    "elbv2:DeleteListener": 1,
    "elbv2:DeleteLoadBalancer": 2,
    "elbv2:DeleteRule": 1,
    "elbv2:DeleteTargetGroup": 2,
    "iam:DeleteInstanceProfile": 1,
    "iam:DeleteOpenIDConnectProvider": 1,
    "iam:DeletePolicy": 1,
    "iam:DeletePolicyVersion": 1,
    "iam:DeleteRole": 5,
    "iam:DeleteRolePolicy": 1,
    "iam:DetachRolePolicy": 1,
    "iam:RemoveRoleFromInstanceProfile": 1,
    "ssm:DeleteParameter": 1,
}

crash = test_crashes.crash


def points(actions):
    """A point is named by its action, since independent calls arrive in no fixed order."""
    cases = [
        (nth, phase, action)
        for action, count in actions.items()
        for nth in range(1, count + 1)
        for phase in ("before", "after")
    ]
    return pytest.mark.parametrize("point", cases, ids=lambda point: "{1}-{2}-{0}".format(*point))


@pytest.fixture
def strict():
    return INSTANT


def finish(scene, uid, how):
    if how == "destroy":
        scene.bivy.run("destroy", STORAGE)
    else:
        scene.lose_state()
        scene.bivy.run("sweep", "--provider", "aws", "--uid", uid, "--delete")
    assert everything(scene) == set()


@pytest.mark.sample(1)
@pytest.mark.parametrize("then", ["destroy", "sweep", "resume"])
@points(CREATE_CALLS)
def test_a_killed_create_leaks_nothing(scene, crash, point, then):
    crash(point, CREATE)
    if then == "resume":
        scene.bivy.run(*CREATE)
        assert sorted(census(everything(scene)).values()) == [1, 1, 1]
    finish(scene, scene.uid(STORAGE), "sweep" if then == "sweep" else "destroy")


@pytest.mark.sample(1)
@pytest.mark.parametrize("then", ["destroy", "sweep"])
@points(DESTROY_CALLS)
def test_a_killed_destroy_leaks_nothing(scene, crash, point, then):
    handout = Handout(scene)
    handout.maker().one_of_each()
    crash(point, ("destroy", STORAGE))
    finish(scene, handout.uid, then)
