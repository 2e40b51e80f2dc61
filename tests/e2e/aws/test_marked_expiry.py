"""The expiry and hold of an aws resource are its anchor's, for as long as that exists."""

import json

import pytest

from aws.handout import PAST, SINCE, STORAGE, Handout, Maker
from aws.scene import EXPIRES, HOLD
from aws.workloads import everything
from awslab import INSTANT, REGION, Hold, census
from awslab.strict import faults

FAR = "eu-west-1"


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def handout(scene):
    return Handout(scene, "--label", "job=42")


def anchor_tags(handout):
    ssm = handout.scene.account.client("ssm")
    reply = ssm.list_tags_for_resource(ResourceType="Parameter", ResourceId=handout.anchor)
    return {tag["Key"]: tag["Value"] for tag in reply["TagList"]}


def garbage(handout, *flags, **options):
    groups = json.loads(handout.sweep("-o", "json", *flags, **options).stdout)
    return [group["garbage"] for group in groups]


def test_extend_and_protect_change_only_the_anchor_and_stop_a_sweep(scene, handout, bivy):
    handout.maker(tags=PAST).volume()
    made = len(scene.proxy.mutations)
    bivy.run("extend", STORAGE, "--ttl", "9h")
    assert anchor_tags(handout)[EXPIRES] > handout.tags[EXPIRES]
    assert garbage(handout) == [False]

    bivy.run("protect", STORAGE)
    assert anchor_tags(handout)[HOLD] == "true"
    handout.expire()
    assert garbage(handout) == garbage(handout, "-l", "job=42") == [False]
    assert {call.params["ResourceId"] for call in scene.proxy.mutations[made:]} == {handout.anchor}
    assert bivy.json("outputs", STORAGE)["tags"] == handout.tags

    bivy.run("unprotect", STORAGE)
    handout.sweep("-l", "job=42", "--delete")
    assert everything(scene) == set()


def test_an_expired_anchor_outweighs_a_first_expiry_that_is_later(scene, handout):
    handout.maker().volume()
    handout.expire()
    handout.sweep("--delete")
    assert everything(scene) == set()


def test_a_late_arrival_is_swept_after_the_first_expiry(scene, handout):
    handout.assert_destroys()
    handout.maker().volume()
    assert garbage(handout) == [False]
    scene.set_expiry(everything(scene), 0)
    handout.sweep("--delete")
    assert everything(scene) == set()


def test_an_object_that_arrives_during_the_destroy_goes_before_the_anchor(scene, handout, bivy):
    handout.maker().volume()
    scene.proxy.on_call = hold = Hold("DeleteVolume")
    destroy = bivy.spawn("destroy", STORAGE)
    hold.wait()
    handout.maker().policy()
    hold.release()
    destroy.finish()
    assert everything(scene) == set()
    assert scene.proxy.mutations[-1].action == "DeleteParameter"


def test_an_anchor_that_cannot_be_read_is_not_gone(scene, handout, proxy):
    handout.maker(tags=PAST).volume()
    proxy.configure(denied=["ssm:GetParameter*"])
    made = len(proxy.mutations)
    handout.sweep("--delete", expect=3)
    assert proxy.mutations[made:] == []


def test_an_object_in_another_region_goes_by_the_anchor_that_it_names(scene, handout, proxy):
    far = Maker(scene.account.endpoint, "far", handout.tags | PAST)
    far.ec2 = scene.account.client("ec2", FAR)
    far.vpc(**far.on("vpc"))
    far.policy()
    (group,) = json.loads(handout.sweep("-o", "json", region=FAR).stdout)
    assert [part["kind"] for part in group["parts"]] == ["vpc"]
    assert (group["garbage"], group["expires"]) == (False, handout.tags[EXPIRES])

    def deny_at_home(call, phase):
        at_home = call.service == "ssm" and call.region == REGION
        return faults.error("denied", "ssm", "not in this region") if at_home else None

    proxy.on_call = deny_at_home
    handout.sweep("--delete", region=FAR, expect=3)
    assert census(scene.account.inventory(FAR)) == {"vpc": 1, "policy": 1}

    proxy.on_call = None
    scene.account.client("ssm").delete_parameter(Name=handout.anchor)
    handout.sweep("--delete", region=FAR)
    assert census(scene.account.inventory(FAR)) == {"policy": 1}


def test_tags_keep_their_meaning_when_the_anchor_is_made_again(scene, handout, bivy):
    ours = handout.maker()
    ours.volume()
    ours.policy()
    scene.account.client("ssm").delete_parameter(Name=handout.anchor)
    scene.create(handout.manifest)
    assert census(scene.account.inventory()) == {"volume": 1, "policy": 1}
    # The new anchor's date is not the resource's, and would make these objects look older.
    assert bivy.json("outputs", STORAGE)["tags"][SINCE] < handout.tags[SINCE]
    assert anchor_tags(handout)["bivy.dev/uid"] == handout.uid
    handout.assert_destroys()
