"""A pool on OpenStack, whose marks have the least room for labels."""

import json

from local.documents import resource
from openstack.scene import BARE
from pools.site import NAME, pool


def test_a_claim_takes_as_many_labels_as_the_marks_have_room_for(scene, bivy):
    declared = pool(resource("stack", BARE, provider="openstack"), max=1)
    scene.create(bivy.write(json.dumps(declared)))
    labels = ("-l", "job=7", "-l", "team=db")
    scene.run("claim", NAME, *labels, "-l", "one=more", expect=2)
    claim = bivy.json("claim", NAME, "--no-wait", *labels, env={"BIVY_OWNER": "ci"})
    assert claim["outputs"]["stack"]["securityGroupId"] == scene.only("security_group")["id"]

    scene.run("resume")
    (group,) = scene.sweep(env={"BIVY_STATE": str(bivy.folder / "empty")})
    assert group["expires"] == claim["expires"]
    assert group["labels"] == {
        "bivy.dev/pool": NAME,
        "bivy.dev/owner": "ci",
        "job": "7",
        "team": "db",
    }
    scene.run("destroy", "--pool", NAME)
    scene.destroy("-n", claim["namespace"])
    scene.assert_empty()
