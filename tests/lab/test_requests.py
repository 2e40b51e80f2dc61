"""Requests are checked against the service model, and signatures recomputed."""

import json
import urllib.parse
from datetime import datetime

import botocore.auth
import pytest

from awslab import OTHER_ACCOUNT, SECRET, client
from awslab.backend import send
from lab_steps import FORM, HOUR, refused

EC2 = "Version=2016-11-15&Action="
IAM = "Version=2010-05-08&Action="
NATS = EC2 + "DescribeNatGateways&"
ROLE = IAM + "CreateRole&RoleName=r&AssumeRolePolicyDocument=%7B%7D&"
CLUSTER = {"name": "c", "roleArn": "r", "resourcesVpcConfig": {}}


def assert_caught(proxy, code, clue):
    (violation,) = proxy.violations
    assert clue in violation
    assert proxy.calls[-1].error == code
    proxy.violations.clear()


@pytest.mark.parametrize(
    ("body", "code", "clue"),
    [
        (EC2 + "DescribeVpc", "InvalidAction", "DescribeVpc"),
        ("Action=DescribeVpcs", "MissingParameter", "Version"),
        (EC2 + "DeleteVpc", "MissingParameter", "VpcId"),
        (EC2 + "DescribeVpcs&Filters.1.Name=vpc-id", "UnknownParameter", "Filters"),
        (NATS + "Filter.1.Name=state&Filter.1.Values.1=x", "UnknownParameter", "Filter.1.Values"),
        (NATS + "Filter.0.Name=state", "UnknownParameter", "from 1"),
        (NATS + "Filter.1.Name=vpcid&Filter.1.Value.1=x", "InvalidParameterValue", "vpcid"),
        (NATS + "NatGatewayId=x", "InvalidParameterValue", "list"),
        (NATS + "MaxResults=many", "InvalidParameterValue", "integer"),
        (NATS + "MaxResults=1", "InvalidParameterValue", "minimum"),
        (NATS + "MaxResults=5&MaxResults=6", "InvalidParameterValue", "twice"),
        (EC2 + "AllocateAddress&Domain=VPC", "InvalidParameterValue", "Domain"),
        (
            EC2 + "DescribeInstances&InstanceId.1=i-1&MaxResults=5",
            "InvalidParameterCombination",
            "",
        ),
        (ROLE + "Tags.1.Key=k&Tags.1.Value=v", "ValidationError", "Tags.member.N"),
        (ROLE + "Tags.member.1.Key=k&Tags.member.1.Value=a,b", "ValidationError", "must match"),
        (ROLE + "Path=/no-slash", "ValidationError", "Path"),
    ],
)
def test_malformed_query_is_refused(aws, proxy, body, code, clue):
    assert aws.raw("iam" if body.startswith(IAM) else "ec2", body).status == 400
    assert_caught(proxy, code, clue)


@pytest.mark.parametrize(
    ("change", "clue"),
    [
        ({"Version": "1.33"}, "Version"),
        ({"version": 1.33}, "string"),
        ({"roleArn": None}, "required"),
        ({"tags": {}}, "minimum"),
        ({"resourcesVpcConfig": {"subnets": []}}, "resourcesVpcConfig.subnets"),
        ({"accessConfig": {"authenticationMode": "api"}}, "authenticationMode"),
    ],
)
def test_malformed_json_is_refused(aws, proxy, change, clue):
    assert aws.raw("eks", json.dumps(CLUSTER | change), "POST", "/clusters").status == 400
    assert_caught(proxy, "InvalidParameterException", clue)


def test_wrong_path_or_query_is_refused(aws, proxy):
    aws.raw("eks", "", "GET", "/clusters/c/nodegroups")
    assert_caught(proxy, "UnknownOperationException", "nodegroups")
    aws.raw("eks", "", "GET", "/clusters?MaxResults=5")
    assert_caught(proxy, "InvalidParameterException", "MaxResults")


def test_well_formed_requests_pass(aws):
    assert aws.raw("ec2", NATS + "Filter.1.Name=state&Filter.1.Value.1=x").status == 200
    assert aws.raw("iam", ROLE + "Tags.member.1.Key=a/b&Tags.member.1.Value=").status == 200
    assert aws.raw("eks", "", "GET", "/clusters?maxResults=5").status == 200


def test_what_moto_lacks_is_not_a_404(aws, proxy):
    with refused("NotImplementedByLab", 501):
        aws.eks.list_updates(name="c")
    assert_caught(proxy, "NotImplementedByLab", "ListUpdates")


@pytest.mark.parametrize(
    ("service", "action", "code", "status"),
    [
        ("ec2", "describe_vpcs", "AuthFailure", 401),
        ("sts", "get_caller_identity", "SignatureDoesNotMatch", 403),
        ("eks", "list_clusters", "InvalidSignatureException", 403),
    ],
)
def test_wrong_secret_is_refused(proxy, service, action, code, status):
    with refused(code, status):
        getattr(client(service, proxy.endpoint, secret=SECRET + "x"), action)()
    assert_caught(proxy, code, "canonical request")
    getattr(client(service, proxy.endpoint), action)()


def test_signature_covers_body_and_query(aws, proxy):
    headers = aws.sign("ec2", "POST", "/", EC2 + "DescribeVpcs")
    send(proxy.endpoint, "POST", "/", headers, f"{EC2}DescribeSubnets".encode())
    assert_caught(proxy, "AuthFailure", "does not match")
    # Signed as sent, but AWS escapes the query before it hashes it.
    aws.raw("eks", "", "GET", "/clusters?nextToken=a/b")
    assert_caught(proxy, "InvalidSignatureException", "nextToken=a%2Fb")


def test_unsigned_stale_and_misscoped_requests_are_refused(aws, proxy, monkeypatch):
    send(proxy.endpoint, "POST", "/", FORM, f"{EC2}DescribeVpcs".encode())
    assert_caught(proxy, "MissingAuthenticationToken", "not signed")

    headers = aws.sign("iam", "POST", "/", IAM + "ListRoles")
    headers["Authorization"] = headers["Authorization"].replace("us-east-1", "us-west-2")
    send(proxy.endpoint, "POST", "/", headers, f"{IAM}ListRoles".encode())
    assert_caught(proxy, "SignatureDoesNotMatch", "valid region")

    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: datetime(2020, 1, 1))
    aws.raw("ec2", EC2 + "DescribeVpcs")
    assert_caught(proxy, "AuthFailure", "expired")


def test_presigned_url_is_checked(aws, proxy):
    url = aws.sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
    target = "/?" + urllib.parse.urlsplit(url).query
    assert send(proxy.endpoint, "GET", target, {}, b"").status == 200
    send(proxy.endpoint, "GET", target.replace("Expires=60", "Expires=61"), {}, b"")
    assert_caught(proxy, "SignatureDoesNotMatch", "does not match")


def test_assumed_role_has_its_own_account_token_and_expiry(aws, proxy):
    role = f"arn:aws:iam::{OTHER_ACCOUNT}:role/r"
    issued = aws.sts.assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    keys = {"key": issued["AccessKeyId"], "secret": issued["SecretAccessKey"]}
    with refused("SignatureDoesNotMatch", 403):
        client("sts", proxy.endpoint, **keys).get_caller_identity()
    assert_caught(proxy, "SignatureDoesNotMatch", "security token")
    sts = client("sts", proxy.endpoint, **keys, token=issued["SessionToken"])
    assert sts.get_caller_identity()["Account"] == OTHER_ACCOUNT
    proxy.advance(HOUR)
    with refused("ExpiredToken", 403):
        sts.get_caller_identity()
