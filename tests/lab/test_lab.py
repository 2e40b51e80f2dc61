"""moto, the inventory and the command line."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from awslab import OTHER_KEY, census, client, client_env, duplicates, inventory
from awslab.backend import Backend
from lab_steps import Steps, tagged

CNI_POLICY = "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"


def test_reset_empties_the_account(moto, account):
    assert account.inventory(wide=True) == set()
    Steps(account.endpoint).nodegroup_request()
    account.client("logs").create_log_group(logGroupName="g")
    assert census(account.inventory(wide=True)).keys() >= {"vpc", "role", "cluster", "log-group"}
    moto.reset()
    assert account.inventory(wide=True) == set()


def test_a_copy_has_the_account_and_changes_nothing_in_it(moto, account):
    Steps(account.endpoint).vpc()
    for _ in range(2):
        with moto.copy() as endpoint:
            Steps(endpoint).vpc()
            assert census(inventory(endpoint)) == {"vpc": 2}
    assert census(account.inventory()) == {"vpc": 1}


def test_inventory_bears_a_delete_between_its_calls(account, monkeypatch):
    iam, call = account.client("iam"), Backend.call
    for name in ("goes", "stays"):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")

    def delete_first(backend, service, action, **params):
        if params.get("RoleName") == "goes":
            iam.delete_role(RoleName="goes")
        return call(backend, service, action, **params)

    monkeypatch.setattr(Backend, "call", delete_first)
    assert set(map(str, account.inventory())) == {"role:stays"}


def test_inventory_shows_links(account):
    aws = Steps(account.endpoint)
    vpc = aws.vpc()
    subnet, group = aws.subnet(vpc), aws.group(vpc)
    table = aws.ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    aws.role("r")
    aws.iam.create_instance_profile(InstanceProfileName="p")
    gateway = aws.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    before = account.inventory()

    aws.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    aws.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    aws.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    aws.ec2.authorize_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="10.0.0.0/8"
    )
    aws.iam.attach_role_policy(RoleName="r", PolicyArn=CNI_POLICY)
    aws.iam.add_role_to_instance_profile(InstanceProfileName="p", RoleName="r")
    assert set(map(str, account.inventory() - before)) == {
        f"gateway-attachment:{gateway}/{vpc}",
        f"route-table-association:{table}/{subnet}",
        f"route:{table}/0.0.0.0/0",
        f"security-group-rule:{group}/ingress/tcp:22-22/10.0.0.0/8",
        "attached-policy:r/AmazonEKS_CNI_Policy",
        "profile-role:p/r",
    }


def test_inventory_shows_duplicates(account):
    aws = Steps(account.endpoint)
    ids = [aws.vpc(**tagged("vpc", {"bivy.dev/uid": uid, "bivy.dev/part": "vpc"})) for uid in "aab"]
    (twins,) = duplicates(account.inventory())
    assert {item.id for item in twins} == set(ids[:2])


def test_inventory_is_of_one_account_and_region(account):
    account.client("ec2", key=OTHER_KEY).create_vpc(CidrBlock="10.0.0.0/16")
    account.client("ec2", "eu-west-1").create_internet_gateway()
    assert account.inventory() == set()
    assert census(account.inventory(key=OTHER_KEY)) == {"vpc": 1}
    assert census(account.inventory("eu-west-1")) == {"internet-gateway": 1}


def test_client_env_hides_the_users_settings_and_stays_on_loopback(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "production")
    env = client_env("http://127.0.0.1:1")
    assert "AWS_PROFILE" not in env
    assert env["AWS_EC2_METADATA_DISABLED"] == "true"
    with pytest.raises(ValueError, match="refusing"):
        client_env("http://cloud.invalid")


@pytest.mark.parametrize(("flags", "bare"), [([], False), (["--plain"], True)])
def test_command_serves_until_interrupted(flags, bare):
    command = [sys.executable, "-m", "awslab", *flags]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as lab:
        try:
            name, endpoint = lab.stdout.readline().decode().strip().split("=")
            assert name == "export AWS_ENDPOINT_URL"
            reply = client("sts", endpoint).get_caller_identity()
            assert (
                "server" in reply["ResponseMetadata"]["HTTPHeaders"]
            ) == bare  # moto names itself
            lab.send_signal(signal.SIGINT)
            assert lab.wait(30) == 0
        finally:
            lab.kill()
