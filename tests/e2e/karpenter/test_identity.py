"""The controller's role: that its pod gets it, and what it allows."""

import json

from awslab import ACCOUNT, REGION
from karpenter.scene import NODES

KEY_ID = "1234abcd-12ab-34cd-56ef-1234567890ab"
OTHER_ACCOUNT = f"arn:aws:kms:{REGION}:210987654321"
THROUGH_EC2 = {"kms:ViaService": f"ec2.{REGION}.amazonaws.com"}


def disks(*keys):
    return [
        {"device": f"/dev/xvd{d}", "size": 20, "kmsKey": k}
        for d, k in zip("abcd", keys, strict=False)
    ]


def test_the_controller_gets_its_role_from_api_servers_that_are_behind(scene, proxy):
    """The one that takes the dry runs catches up. The one that admits the pod never does."""
    before = scene.add_cluster()
    scene.cluster.identity.is_behind = lambda dry: not dry or len(proxy.find("try-pods")) < 3
    scene.create(scene.nodes(pool=False))
    assert len(proxy.find("try-pods")) >= 3
    assert len(proxy.find("apply-deployments")) == 1
    scene.destroy()
    scene.assert_back_to(before)


def test_the_node_roles_own_policy_is_sent_as_it_was_written(scene):
    untagged = {"Null": {"aws:RequestTag/team": "true"}}
    denial = {"Effect": "Deny", "Action": "ec2:*", "Resource": "*", "Condition": untagged}
    policy = {"Version": "2012-10-17", "Statement": [denial]}
    scene.add_cluster()
    scene.create(scene.nodes(pool=False, nodeRole={"inlinePolicy": policy}))
    assert policy in [
        json.loads(c.params["PolicyDocument"]) for c in scene.accepted("PutRolePolicy")
    ]


def test_the_role_may_use_just_the_pools_keys_and_another_key_keeps_the_controller(scene, proxy):
    def may_use(key_id, context=THROUGH_EC2):
        arn = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{key_id}"
        return scene.cluster.identity.allows("kms:Decrypt", arn, context)

    before = scene.add_cluster()
    keys = KEY_ID, "alias/disks", f"{OTHER_ACCOUNT}:key/mrk-1", f"{OTHER_ACCOUNT}:alias/theirs"
    scene.create(scene.nodes(blockDevices=disks(*keys)))
    assert len(scene.instances()) == 1
    assert may_use(KEY_ID)
    assert not may_use(KEY_ID, {})
    assert not may_use("another", THROUGH_EC2 | {"kms:ResourceAliases": "alias/theirs"})

    borrower = scene.nodes("second", blockDevices=disks("alias/second"))
    warned = scene.bivy.run("plan", "--check", "-f", borrower)
    assert "must be allowed to use alias/second" in warned.stdout + warned.stderr

    made = len(proxy.mutations)
    scene.create(scene.nodes(NODES, blockDevices=disks("another")), "--replace")
    assert may_use("another")
    assert not may_use(KEY_ID)
    assert "karpenter" not in {call.params.get("name") for call in scene.changes(made)}
    scene.destroy()
    scene.assert_back_to(before)
