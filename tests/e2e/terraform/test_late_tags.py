"""The AWS provider tags zones and images in a second call, and bivy is killed before that call."""

import dataclasses
import json
import signal

import pytest

from aws.scene import NAME, UID
from aws.workloads import everything
from awslab import INSTANT, REGION, Crash, client
from terraformlab import PROGRAMS

LONGEST_APPLY = 600
ZONE = "shared.test"
# The comment fills all that a zone allows, in bytes.
COMMENT = "é" * 128
CHILD = f"""
variable "comment" {{}}
resource "aws_route53_zone" "this" {{
  name    = "{ZONE}"
  comment = var.comment # Says who owns it.
}}
"""
WITH_ZONE = f"""
module "dns" {{
  source  = "../modules/dns"
  comment = "{COMMENT}"
}}
"""
# Only the apply knows the image's description. Its snapshot is a stranger's.
WITH_IMAGE = {
    "variable": {"snapshot": {}},
    "resource": {
        "terraform_data": {"build": {"input": "7"}},
        "aws_ami": {
            "this": {
                "name": "ours",
                "description": 'Build "${terraform_data.build.output}"',
                "root_device_name": "/dev/xvda",
                "ebs_block_device": {"device_name": "/dev/xvda", "snapshot_id": "${var.snapshot}"},
            }
        },
    },
}


@pytest.fixture
def strict():
    """Given an endpoint, the AWS provider signs global calls for its own region."""
    return dataclasses.replace(INSTANT, global_iam=False)


@pytest.fixture
def project(bivy):
    bivy.write(CHILD, "project/modules/dns/main.tf")
    bivy.write(WITH_ZONE, "project/zone/main.tf")
    bivy.write(json.dumps(WITH_IMAGE), "project/image/main.tf.json")
    return bivy.folder / "project"


@pytest.fixture
def snapshot(stranger):
    volume = stranger.ec2.create_volume(AvailabilityZone=f"{REGION}a", Size=1)
    return stranger.ec2.create_snapshot(VolumeId=volume["VolumeId"])["SnapshotId"]


@pytest.fixture
def strangers(scene, stranger, snapshot):
    config = {"Comment": "Managed by Terraform"}
    route53 = client("route53", stranger.endpoint)
    route53.create_hosted_zone(Name=ZONE, CallerReference="1", HostedZoneConfig=config)
    stranger.ec2.register_image(Name="theirs", Description='Build "7"')
    return everything(scene)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run(scene, *command):
    return scene.bivy.spawn(*command).finish(timeout=LONGEST_APPLY).stderr


def kill_after(scene, strangers, action, manifest):
    """Returns the call, which has made an object with no tags."""
    scene.proxy.on_call = crash = Crash(1, "after", action)
    result = crash.run(scene.bivy.argv("create", "-f", manifest), scene.bivy.env, LONGEST_APPLY)
    assert result.returncode == -signal.SIGKILL, result.stderr
    scene.proxy.wait_idle()
    scene.proxy.on_call = None
    assert [item for item in everything(scene) - strangers if not item.tags]
    return crash.call


def end(scene, strangers, ending, manifest):
    uid = scene.uid()
    if ending == "resume":
        said = run(scene, "create", "-f", manifest)
        assert {item.tags.get(UID) for item in everything(scene) - strangers} == {uid}, said
    if ending == "sweep":
        scene.lose_state()
        said = scene.sweep("--uid", uid, "--delete").stderr
    else:
        said = run(scene, "destroy", NAME)
    assert everything(scene) == strangers, said


@pytest.mark.sample(1)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("ending", ["destroy", "sweep"])
def test_a_zone_with_no_tags_goes(scene, project, strangers, ending):
    before, manifest = contents(project), scene.manifest(project / "zone")
    call = kill_after(scene, strangers, "CreateHostedZone", manifest)
    own, mark = call.params["HostedZoneConfig"]["Comment"].split(" ", 1)
    assert own.startswith(COMMENT[:50])
    assert mark.startswith(f"(bivy.dev/1 terraform {scene.uid()} module 1 ")
    end(scene, strangers, ending, manifest)
    assert contents(project) == before


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("ending", ["destroy", "sweep", "resume"])
def test_an_image_with_no_tags_goes(scene, project, strangers, snapshot, ending):
    before = contents(project)
    manifest = scene.manifest(project / "image", vars={"snapshot": snapshot})
    call = kill_after(scene, strangers, "RegisterImage", manifest)
    assert call.params["Description"].startswith('Build "7" (bivy.dev/1 ')
    end(scene, strangers, ending, manifest)
    assert {each.params["Description"] for each in scene.proxy.find("RegisterImage")} == {
        call.params["Description"]
    }
    assert contents(project) == before


@pytest.mark.sample(0)
def test_a_zone_behind_the_users_own_link_is_unmarked(scene, project):
    (project / "modules").rename(project / "elsewhere")
    (project / "modules").symlink_to("elsewhere")
    before = contents(project)
    said = scene.create(scene.manifest(project / "zone"), expect=None).stderr
    assert "no mark covers module.dns.aws_route53_zone.this" in said
    assert not scene.proxy.find("CreateHostedZone")
    assert contents(project) == before
