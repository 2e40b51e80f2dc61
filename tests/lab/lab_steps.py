"""Steps that the lab's own tests share: a correct client, and the means to be a wrong one."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import botocore.exceptions
import pytest

from awslab import KEY, REGION, SECRET, client
from awslab.backend import send
from awslab.call import Json, Response

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
HOUR = 3600


@contextlib.contextmanager
def refused(code: str, status: int = 400) -> Iterator[None]:
    with pytest.raises(botocore.exceptions.ClientError) as caught:
        yield
    reply = caught.value.response
    assert (reply["Error"]["Code"], reply["ResponseMetadata"]["HTTPStatusCode"]) == (code, status)


def tagged(kind: str, tags: dict[str, str]) -> Json:
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": listed}]}


class Steps:
    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint

    @functools.cached_property
    def ec2(self) -> Any:
        return client("ec2", self.endpoint)

    @functools.cached_property
    def iam(self) -> Any:
        return client("iam", self.endpoint)

    @functools.cached_property
    def eks(self) -> Any:
        return client("eks", self.endpoint)

    @functools.cached_property
    def sts(self) -> Any:
        return client("sts", self.endpoint)

    def sign(self, service: str, method: str, target: str, body: str = "") -> dict[str, str]:
        headers = {"Content-Type": "application/json"} if service == "eks" else FORM
        request = botocore.awsrequest.AWSRequest(method, self.endpoint + target, headers, body)
        region = "us-east-1" if service == "iam" else REGION
        credentials = botocore.credentials.Credentials(KEY, SECRET)
        botocore.auth.SigV4Auth(credentials, service, region).add_auth(request)
        return dict(request.headers)

    def raw(self, service: str, body: str, method: str = "POST", target: str = "/") -> Response:
        headers = self.sign(service, method, target, body)
        return send(self.endpoint, method, target, headers, body.encode())

    def vpc(self, **more: Any) -> str:
        return str(self.ec2.create_vpc(CidrBlock="10.0.0.0/16", **more)["Vpc"]["VpcId"])

    def subnet(self, vpc: str, index: int = 0) -> str:
        reply = self.ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.0.{index}.0/24", AvailabilityZone=REGION + "abc"[index]
        )
        return str(reply["Subnet"]["SubnetId"])

    def gateway(self, vpc: str) -> str:
        gateway = self.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        self.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
        return str(gateway)

    def group(self, vpc: str, name: str = "g") -> str:
        reply = self.ec2.create_security_group(GroupName=name, Description=name, VpcId=vpc)
        return str(reply["GroupId"])

    def address(self) -> str:
        return str(self.ec2.allocate_address(Domain="vpc")["AllocationId"])

    def nat(self, subnet: str, address: str, **more: Any) -> str:
        reply = self.ec2.create_nat_gateway(SubnetId=subnet, AllocationId=address, **more)
        return str(reply["NatGateway"]["NatGatewayId"])

    def instance(self, subnet: str, **more: Any) -> str:
        reply = self.ec2.run_instances(
            ImageId="ami-12345678", MinCount=1, MaxCount=1, SubnetId=subnet, **more
        )
        return str(reply["Instances"][0]["InstanceId"])

    def role(self, name: str, trusts: str = "eks", **more: Any) -> str:
        principal = {"Service": f"{trusts}.amazonaws.com"}
        statement = {"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"}
        trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        reply = self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust, **more)
        return str(reply["Role"]["Arn"])

    def cluster_request(self) -> Json:
        """Makes what a cluster needs, and returns the parameters that create it."""
        vpc = self.vpc()
        network = {"subnetIds": [self.subnet(vpc, 0), self.subnet(vpc, 1)]}
        return {"name": "c", "roleArn": self.role("control"), "resourcesVpcConfig": network}

    def nodegroup_request(self) -> Json:
        """Makes a cluster and a node role, and returns the parameters that create a node group."""
        cluster = self.eks.create_cluster(**self.cluster_request())["cluster"]
        return {
            "clusterName": "c",
            "nodegroupName": "n",
            "nodeRole": self.role("node", "ec2"),
            "subnets": cluster["resourcesVpcConfig"]["subnetIds"],
        }
