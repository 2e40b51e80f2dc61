"""Recording and hooks."""

import signal
import subprocess
import sys

import botocore.exceptions
import pytest

from awslab import DROP, INSTANT, AwsError, Crash, Hold, Proxy, census, client, client_env, inject
from lab_steps import Steps, refused, tagged

# Makes three gateways, with a read before each. Unsigned, as it must start quickly.
PROGRAM = """
import os, urllib.request
headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=k/20000101/us-west-2/ec2/aws4_request"}
for action in ["DescribeVpcs", "CreateInternetGateway"] * 3:
    body = f"Action={action}&Version=2016-11-15".encode()
    urllib.request.urlopen(urllib.request.Request(os.environ["AWS_ENDPOINT_URL"], body, headers))
"""
COMMAND = [sys.executable, "-c", PROGRAM]

plain = pytest.mark.parametrize("strict", [None], ids=["plain"])
both = pytest.mark.parametrize("strict", [None, INSTANT], ids=["plain", "strict"])


@both
def test_calls_are_recorded(aws, proxy):
    tags = tagged("vpc", {"a b": "c&d=é"})
    vpc = aws.vpc(**tags)
    assert aws.ec2.describe_vpcs(VpcIds=[vpc])["Vpcs"][0]["Tags"][0]["Value"] == "c&d=é"
    with refused("ResourceNotFoundException", 404):
        aws.eks.delete_cluster(name="c")
    assert [(c.name, c.mutation, c.status, c.error, c.params) for c in proxy.calls] == [
        ("ec2:CreateVpc", 1, 200, None, {"CidrBlock": "10.0.0.0/16", **tags}),
        ("ec2:DescribeVpcs", None, 200, None, {"VpcIds": [vpc]}),
        ("eks:DeleteCluster", 2, 404, "ResourceNotFoundException", {"name": "c"}),
    ]
    assert all(call.started < call.finished for call in proxy.calls)


@plain
@pytest.mark.parametrize(
    ("k", "phase", "made"), [(2, "before", 1), (2, "after", 2), (4, "after", 3)]
)
def test_crash_kills_at_the_kth_mutation(account, proxy, k, phase, made):
    proxy.on_call = crash = Crash(k, phase)
    result = crash.run(COMMAND, client_env(proxy.endpoint))
    assert result.returncode == (-signal.SIGKILL if k <= 3 else 0)
    assert (crash.call is not None) == (k <= 3)
    assert census(account.inventory()) == {"internet-gateway": made}


@plain
def test_crash_counts_only_matching_calls(proxy):
    proxy.on_call = Crash(1, "before", "CreateVpc")
    assert proxy.on_call.run(COMMAND, client_env(proxy.endpoint)).returncode == 0


@plain
def test_reuse_of_a_connection_is_recorded(aws, proxy):
    aws.sts.get_caller_identity()
    aws.sts.get_caller_identity()
    assert [call.request.reused for call in proxy.calls] == [False, True]


@plain
def test_held_call_lands_after_its_sender_died(account, proxy):
    proxy.on_call = hold = Hold("CreateInternetGateway")
    with subprocess.Popen(COMMAND, env=client_env(proxy.endpoint)) as process:
        hold.wait()
        process.kill()
    assert account.inventory() == set()
    hold.release()
    proxy.wait_idle()
    assert census(account.inventory()) == {"internet-gateway": 1}


def test_held_call_does_not_outlive_its_proxy(account):
    hold = Hold("CreateInternetGateway")
    with (
        Proxy(account.endpoint, on_call=hold) as proxy,
        subprocess.Popen(COMMAND, env=client_env(proxy.endpoint)) as process,
    ):
        hold.wait()
        process.kill()
    hold.release()
    proxy.wait_idle()
    assert account.inventory() == set()


@pytest.mark.parametrize(("phase", "made"), [("before", 1), ("after", 2)])
def test_dropped_call(account, aws, proxy, phase, made):
    proxy.on_call = inject("CreateVpc", DROP, phase)
    with pytest.raises(botocore.exceptions.ConnectionClosedError):
        aws.vpc()
    aws.vpc()
    assert census(account.inventory()) == {"vpc": made}


@pytest.mark.parametrize(
    ("service", "action"),
    [
        ("ec2", "describe_vpcs"),
        ("iam", "list_roles"),
        ("eks", "list_clusters"),
        ("logs", "describe_log_groups"),
        ("elb", "describe_load_balancers"),
    ],
)
def test_injected_error_is_in_the_services_format(proxy, service, action):
    proxy.on_call = inject(f"{service}:*", AwsError("Boom", "<a & b>", 500))
    call = getattr(client(service, proxy.endpoint), action)
    with pytest.raises(botocore.exceptions.ClientError, match=r"\(Boom\).*<a & b>"):
        call()
    call()


def test_exception_in_a_hook_fails_the_test(account):
    with (
        pytest.raises(ZeroDivisionError),
        Proxy(account.endpoint, on_call=lambda call, phase: 1 / 0) as proxy,
        pytest.raises(botocore.exceptions.ConnectionClosedError),
    ):
        Steps(proxy.endpoint).vpc()
