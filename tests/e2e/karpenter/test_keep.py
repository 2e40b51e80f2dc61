"""What destroy keeps, where that takes a real Kubernetes API."""

from aws.scene import NAME
from aws.workloads import KEEP, Workloads, listed
from awslab.cluster_api import persistent_volume
from karpenter.scene import NODES
from karpenter.test_destroy import SMALL, blockers


def test_the_reclaim_policies_are_read_from_every_page(scene, bivy):
    scene.create(scene.manifest())
    ours = Workloads(scene, bivy.json("outputs", NAME)["clusterName"])
    deleted, retained, in_tree = (ours.volume(None) for _ in range(3))
    for number in range(101):
        scene.api.create(persistent_volume(f"a-{number}", f"vol-{number}", "Retain"))
    scene.api.create(persistent_volume("deleted", deleted, "Delete"))
    scene.api.create(persistent_volume("retained", retained, "Retain"))
    scene.api.create(persistent_volume("in-tree", in_tree, "Retain", in_tree=True))
    scene.destroy(NAME)
    assert {item.id for item in scene.in_aws()} == {retained, in_tree}


def test_a_kept_node_is_not_handed_to_karpenter_and_outlives_its_pool(scene, bivy):
    before, _ = scene.add_cluster()
    scene.create(scene.nodes(**SMALL))
    (instance,) = bivy.json("outputs", NODES)["ids"]
    (template,) = (item.id for item in scene.in_aws() if item.kind == "launch-template")
    scene.account.client("ec2").create_tags(Resources=[instance, template], Tags=listed(KEEP))

    process = bivy.spawn("destroy", NODES)
    scene.wait_for(process, lambda: "Karpenter would terminate" in blockers(bivy))
    scene.cluster.kill_controller()
    said = process.finish().stderr
    assert instance in scene.instances()
    assert all(f"{id} has the tag bivy.dev/keep" in said for id in (instance, template)), said
    kinds = {item.kind for item in scene.in_aws() if item not in before}
    assert kinds - {"network-interface"} == {"instance", "volume", "launch-template"}
