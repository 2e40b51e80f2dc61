"""bivy reads the real programs' plans, and refuses before anything of the module is made."""

import pytest

from aws.workloads import everything
from awslab import INSTANT
from terraform.scene import ECS, EVERY_KIND
from terraformlab import PROGRAMS

# Each resource named `bad` or `unmarked` is refused, and none named `fine` is.
MANY_FAULTS = """
variable "vpc" {}
variable "profile" { default = null }

provider "aws" { profile = var.profile }

import {
  to = aws_vpc.bad
  id = var.vpc
}
resource "aws_vpc" "bad" {}
resource "aws_default_vpc" "bad" {}
resource "aws_default_security_group" "bad" { vpc_id = var.vpc }
resource "aws_sqs_queue" "bad" { name = "taken" }
resource "aws_sns_topic" "bad" { name = "taken" }
resource "aws_ecs_cluster" "bad" { name = "taken" }
resource "aws_cloudwatch_event_rule" "bad" {
  name                = "taken"
  schedule_expression = "rate(1 hour)"
}
resource "aws_kms_key" "bad" { region = "eu-west-1" }
resource "aws_eip" "bad" { tags = { "bivy.dev/uid" = "mine" } }
resource "aws_cloudwatch_log_group" "bad" { skip_destroy = true }
resource "aws_db_instance" "bad" { instance_class = "db.t3.micro" }
resource "aws_efs_file_system" "bad" {
  lifecycle { prevent_destroy = true }
}
resource "aws_vpc_ipv4_cidr_block_association" "unmarked" {
  vpc_id     = var.vpc
  cidr_block = "10.1.0.0/16"
}

resource "random_id" "fine" { byte_length = 4 }
resource "aws_sqs_queue" "fine" { name = "taken-${random_id.fine.hex}" }
resource "aws_sns_topic" "fine" { name = "free" }
resource "aws_vpc" "fine" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = random_id.fine.hex }
  # lifecycle { prevent_destroy = true }
}
locals { vpc = aws_vpc.fine.id }
module "child" {
  source   = "./child"
  for_each = toset(["a"])
  vpc      = local.vpc
}
"""
CHILD = """
variable "vpc" {}
resource "aws_default_security_group" "fine" { vpc_id = var.vpc }
"""
REFUSALS = {
    "aws_vpc.bad": "it imports",
    "aws_default_vpc.bad": "it takes over a default",
    "aws_default_security_group.bad": "it takes over a part",
    "aws_sqs_queue.bad": "its name is taken",
    "aws_sns_topic.bad": "its name is taken",
    "aws_ecs_cluster.bad": "its name is taken",
    "aws_cloudwatch_event_rule.bad": "its name is taken",
    "aws_kms_key.bad": "it is in eu-west-1",
    "aws_eip.bad": "it gets the tag bivy.dev/uid",
    "aws_cloudwatch_log_group.bad": "skip_destroy",
    "aws_db_instance.bad": "the provider cannot destroy it",
    "aws_efs_file_system.bad": "prevent_destroy",
}


@pytest.fixture
def strict():
    return INSTANT


def refusal_of(scene, manifest):
    """Returns what bivy says as one line, after checking that only its anchor was touched."""
    before = {item: item.tags for item in everything(scene)}
    result = scene.create(manifest, expect=None)
    assert result.returncode != 0, result.stderr
    assert {item: item.tags for item in everything(scene)} == before
    assert {call.service for call in scene.proxy.mutations} <= {"ssm"}
    return " ".join(result.stderr.split())


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_refusal_is_given_at_once_and_the_account_is_unchanged(scene, account):
    vpc = account.client("ec2").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    account.client("sqs").create_queue(QueueName="taken")
    account.client("sns").create_topic(Name="taken")
    account.client("ecs").create_cluster(clusterName="taken")
    account.client("events").put_rule(Name="taken", ScheduleExpression="rate(1 hour)")
    module = scene.module(MANY_FAULTS)
    scene.module(CHILD, "module/child")

    said = refusal_of(scene, scene.manifest(module, vars={"vpc": vpc}))

    assert [name for name, why in REFUSALS.items() if f"{name}: {why}" not in said] == [], said
    assert "no mark covers aws_vpc_ipv4_cidr_block_association.unmarked," in said
    refusals = said[said.index("its plan is refused") :]
    assert ".fine" not in refusals
    assert "provider aws" not in refusals


@pytest.mark.sample(0)
@pytest.mark.parametrize("module", [ECS, EVERY_KIND], ids=["ecs", "every-kind"])
def test_a_taken_name_is_all_that_stops_an_everyday_module(scene, account, module):
    account.client("ecs").create_cluster(clusterName="ecs")
    account.client("sns").create_topic(Name="every-kind")

    said = refusal_of(scene, scene.manifest(module))

    assert "main: its name is taken" in said
    assert ". Also," not in said
