"""Throttling, credentials, denial and lost replies."""

import contextlib

import botocore.exceptions
import pytest

from awslab import ACCOUNT, KEY, OTHER_ACCOUNT, OTHER_KEY, Proxy, Strict, census, client
from lab_steps import refused

READS = {"ec2": "describe_vpcs", "iam": "list_roles", "eks": "list_clusters"}
THROTTLED, EXPIRED, DENIED = {"throttle": 1}, {"expired_keys": {KEY}}, {"denied": {"*"}}


@pytest.mark.parametrize(
    ("fault", "service", "code", "status"),
    [
        (THROTTLED, "ec2", "RequestLimitExceeded", 503),
        (THROTTLED, "iam", "Throttling", 400),
        (THROTTLED, "eks", "TooManyRequestsException", 429),
        (EXPIRED, "ec2", "RequestExpired", 400),
        (EXPIRED, "iam", "ExpiredToken", 403),
        (EXPIRED, "eks", "ExpiredTokenException", 403),
        (DENIED, "ec2", "UnauthorizedOperation", 403),
        (DENIED, "iam", "AccessDenied", 403),
        (DENIED, "eks", "AccessDeniedException", 403),
    ],
)
def test_each_service_refuses_in_its_own_way(proxy, fault, service, code, status):
    read = getattr(client(service, proxy.endpoint), READS[service])
    read()
    proxy.configure(**fault)
    with refused(code, status):
        read()


def test_each_action_has_a_token_bucket_that_refills(proxy):
    proxy.configure(rates=1e-4)
    logs = client("logs", proxy.endpoint)
    for _ in range(10):
        logs.describe_log_groups()
    with refused("ThrottlingException"):
        logs.describe_log_groups()
    logs.create_log_group(logGroupName="another-bucket")
    proxy.advance(1000)
    logs.describe_log_groups()
    with refused("ThrottlingException"):
        logs.describe_log_groups()


def test_throttling_follows_the_seed_and_a_throttled_call_does_nothing(account):
    def statuses(seed):
        with Proxy(account.endpoint, Strict(throttle=0.5, seed=seed)) as proxy:
            ec2 = client("ec2", proxy.endpoint)
            for _ in range(12):
                with contextlib.suppress(botocore.exceptions.ClientError):
                    ec2.create_internet_gateway()
        return [call.status for call in proxy.calls]

    first = statuses(1)
    assert set(first) == {200, 503}
    assert census(account.inventory()) == {"internet-gateway": first.count(200)}
    assert statuses(1) == first != statuses(2)


def test_fresh_key_works_after_the_old_one_expired(proxy):
    proxy.configure(**EXPIRED)
    assert client("sts", proxy.endpoint, key="fresh").get_caller_identity()["Account"] == ACCOUNT


def test_denial_is_by_action_and_can_be_lifted(aws, proxy):
    proxy.configure(denied={"ec2:Describe*", "sts:*"})
    aws.vpc()
    aws.sts.get_caller_identity()
    with refused("UnauthorizedOperation", 403):
        aws.ec2.describe_vpcs()
    proxy.configure(denied=())
    aws.ec2.describe_vpcs()


def test_other_key_leads_to_another_account(aws, proxy):
    vpc = aws.vpc()
    aws.role("r")
    sts, iam, ec2 = (client(s, proxy.endpoint, key=OTHER_KEY) for s in ("sts", "iam", "ec2"))
    assert sts.get_caller_identity()["Account"] == OTHER_ACCOUNT
    assert iam.list_roles()["Roles"] == []
    with refused("InvalidVpcID.NotFound"):
        ec2.delete_vpc(VpcId=vpc)
    aws.ec2.delete_vpc(VpcId=vpc)


def test_blind_repeat_after_a_lost_reply_makes_a_twin_unless_it_has_a_token(account, aws, proxy):
    vpc = aws.vpc()
    proxy.configure(lost_replies=1)
    for _ in range(2):
        with pytest.raises(botocore.exceptions.ConnectionClosedError):
            aws.ec2.create_internet_gateway()
        with pytest.raises(botocore.exceptions.ConnectionClosedError):
            aws.ec2.create_route_table(VpcId=vpc, ClientToken="t")
    aws.ec2.describe_vpcs()
    assert census(account.inventory()) == {"vpc": 1, "internet-gateway": 2, "route-table": 1}
