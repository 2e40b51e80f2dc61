"""Destroy and sweep, when other people are in the way and when the cluster is no help."""

import time

from aws.scene import HOUR
from awslab import KEY
from ekslab.karpenter import CLASS, POOL
from harness import timestamp, wait_until
from karpenter.scene import CLUSTER, NODES, assert_in_order
from lab_steps import Steps

SMALL = {"controller": {"interruptionQueue": False}}


def blockers(bivy, name=NODES):
    return str(bivy.json("status", name)["status"])


def launch_after_first(scene, pattern):
    """As a launch would that was already on its way. Returns a list that gets the instance."""
    node_class, late = scene.custom("EC2NodeClass"), []

    def hook(call, phase):
        if phase == "after" and call.matches(pattern) and not late:
            with scene.proxy.paused():
                name = node_class["metadata"]["name"]
                late.append(scene.cluster.karpenter.launch(node_class, name))

    scene.proxy.on_call = hook
    return late


def test_nodes_that_run_other_peoples_pods_stay_until_those_end(scene, bivy):
    before = scene.add_cluster()
    scene.create(scene.nodes(**SMALL))
    (node,), instances = bivy.json("outputs", NODES)["nodeNames"], scene.instances()
    scene.run_pod("build", node)
    owner = {"apiVersion": "v1", "kind": "Node", "name": node}
    uid = scene.api.get("Node", node)["metadata"]["uid"]
    scene.run_pod("static", node, ownerReferences=[owner | {"uid": uid}])

    process = bivy.spawn("destroy", NODES)
    scene.wait_for(process, lambda: "pod default/build" in blockers(bivy))
    assert "static" not in blockers(bivy)
    assert scene.instances() == instances
    assert not scene.proxy.find("delete-nodepools")

    scene.api.within("default").delete("Pod", "build")
    process.finish()
    scene.assert_back_to(before)


def test_after_the_drain_timeout_neither_pods_nor_a_stuck_karpenter_hold_it_up(scene, bivy):
    aws_before, _ = scene.add_cluster()
    scene.create(scene.nodes(drainTimeout="2s", **SMALL))
    scene.run_pod_that_cannot_be_evicted(bivy.json("outputs", NODES)["nodeNames"][0])
    scene.cluster.karpenter.finalizes_classes = False
    began = time.monotonic()
    scene.destroy()
    assert scene.accepted("delete-nodepools")[0].started >= began + 2
    assert scene.in_aws() == aws_before
    assert scene.accepted("patch-ec2nodeclasses")


def test_a_disruption_budget_does_not_hold_up_a_cluster_that_is_going_too(scene, bivy):
    scene.create_with_own_cluster(**SMALL)
    scene.run_pod_that_cannot_be_evicted(bivy.json("outputs", NODES)["nodeNames"][0])
    assert "default/precious" not in scene.destroy("cluster", "--cascade").stderr
    assert scene.in_aws() == {}


def test_with_the_controller_dead_finalizers_go_only_after_the_instances(scene, proxy):
    before = scene.add_cluster()
    scene.create(scene.nodes(nodes=2, **SMALL))
    scene.cluster.kill_controller()
    proxy.configure(instance_delete=0.5)
    made, late = len(proxy.mutations), launch_after_first(scene, "TerminateInstances")
    launch = proxy.on_call

    def hook(call, phase):
        if phase == "before" and call.matches("patch-*"):
            assert scene.instances() == set()
        return launch(call, phase)

    proxy.on_call = hook
    scene.destroy()
    assert late
    scene.assert_back_to(before)
    assert_in_order(
        scene.changes(made),
        *("delete-nodepools", "TerminateInstances", "patch-nodeclaims", "patch-ec2nodeclasses"),
    )


def test_with_the_cluster_deleted_first_the_rest_goes_with_no_call_to_it(scene, proxy):
    aws_before, _ = scene.add_cluster()
    scene.create(scene.nodes(nodes=2, **SMALL))
    scene.cluster.stop()
    eks = Steps(proxy.endpoint).eks
    eks.delete_cluster(name=CLUSTER)
    proxy.advance(HOUR)
    proxy.calls.clear()

    late = launch_after_first(scene, "TerminateInstances")
    scene.destroy()
    assert late
    assert set(scene.in_aws()) <= set(aws_before)
    assert not proxy.find("kubernetes:*")
    assert_in_order(scene.changes(), "DeleteInstanceProfile", "TerminateInstances")


def test_an_unreachable_api_does_not_keep_a_whole_environment_alive(scene, proxy):
    """The controller runs on, and tries to replace each node that goes."""
    scene.create_with_own_cluster(nodes=2, **SMALL)
    scene.cluster.door.reachable = False
    late = launch_after_first(scene, "TerminateInstances")
    scene.destroy("cluster", "--cascade")
    assert late
    assert scene.in_aws() == {}


def test_a_cluster_that_stays_and_cannot_be_entered_loses_its_nodes_in_the_end(scene, bivy, proxy):
    before = scene.add_cluster()
    scene.create(scene.nodes(drainTimeout="3s", **SMALL))
    scene.cluster.door.reachable = False
    made, began = len(proxy.mutations), time.monotonic()
    process = bivy.spawn("destroy", NODES)
    scene.wait_for(process, lambda: "the nodes have been terminated" in blockers(bivy))
    assert proxy.mutations[made].started >= began + 3
    assert_in_order(scene.changes(made), "DeleteInstanceProfile", "TerminateInstances")
    assert not [tags for tags in scene.in_aws().values() if POOL in tags]
    assert scene.phase(NODES) == "Destroying"

    scene.cluster.door.reachable = True
    process.finish()
    scene.assert_back_to(before)


def test_a_denied_listing_is_named_and_the_roles_profiles_are_found(scene, bivy, proxy, account):
    aws_before, inside_before = scene.add_cluster()
    scene.create(scene.nodes(**SMALL))
    iam, role = account.client("iam"), bivy.json("outputs", NODES)["nodeRoleArn"].rpartition("/")[2]
    for name, cluster in ("c_1", CLUSTER), ("other_1", "other"):
        tags = {f"kubernetes.io/cluster/{cluster}": "owned", CLASS: "gone"}
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        iam.create_instance_profile(InstanceProfileName=name, Tags=listed)
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)

    proxy.configure(denied=["iam:ListInstanceProfilesForRole"])
    scene.destroy(expect=3)
    assert "iam:ListInstanceProfilesForRole" in blockers(bivy)
    assert scene.instances() == set()
    assert not scene.api.all("Deployment")

    proxy.configure(denied=[])
    bivy.run("resume")
    assert not iam.get_instance_profile(InstanceProfileName="other_1")["InstanceProfile"]["Roles"]
    iam.delete_instance_profile(InstanceProfileName="other_1")
    scene.assert_back_to((aws_before, inside_before))


def test_an_installed_karpenter_is_borrowed_and_outlives_the_pools_that_use_it(scene, bivy, proxy):
    before = scene.add_cluster()
    scene.create(scene.nodes("first", **SMALL))
    made, firsts = len(proxy.mutations), scene.instances()
    assert "is used as it is" in scene.create(scene.nodes(), env=scene.without_helm).stderr
    applied = [call.action for call in scene.changes(made) if call.service == "kubernetes"]
    assert applied == ["apply-ec2nodeclasses", "apply-nodepools", "apply-deployments"]
    seconds, pool = scene.instances() - firsts, bivy.json("outputs", NODES)["nodePool"]

    process = bivy.spawn("destroy", "first")
    scene.wait_for(process, lambda: f"NodePool {pool}" in blockers(bivy, "first"))
    scene.kill(process)
    assert scene.instances() == seconds

    controller = scene.api.within("kube-system").get("Deployment", "karpenter")
    made = len(proxy.mutations)
    scene.destroy()
    assert scene.api.within("kube-system").get("Deployment", "karpenter") == controller
    assert not [
        call for call in proxy.mutations[made:] if "karpenter" in call.params.get("name", "")
    ]
    scene.destroy("first")
    scene.assert_back_to(before)


def test_with_the_state_lost_a_sweep_finds_everything_once_it_has_expired(scene, bivy):
    before = scene.add_cluster(with_node=False)
    scene.create(scene.nodes())
    uid = scene.uid(NODES)
    scene.lose_state()
    scene.sweep("--delete")
    assert scene.instances()
    # As `extend` would: the instances keep the expiry that they were launched with.
    anchors = (item for item in scene.in_aws() if item.kind in ("role", "instance-profile"))
    scene.set_expiry(anchors, time.time() - HOUR)
    (listed,) = bivy.json("list", "--provider=karpenter")
    assert (listed["uid"], listed["costPerHour"] > 0) == (uid, True)
    assert timestamp(listed["expires"]) < time.time()
    assert uid[:12] in scene.sweep("--delete", env=scene.without_helm).stdout
    scene.assert_back_to(before)


def test_a_sweep_that_cannot_enter_the_cluster_spares_another_pool(scene, proxy):
    aws_before, _ = scene.add_cluster()
    scene.create(scene.nodes(**SMALL))
    theirs, uid = scene.add_strangers_pool(), scene.uid(NODES)
    scene.lose_state()
    scene.cluster.door.admitted.remove(KEY)
    made = len(proxy.mutations)

    process = scene.bivy.spawn("sweep", "--provider=karpenter", "--uid", uid, "--delete")
    scene.wait_for(process, lambda: f"instance {theirs}" in process.log)
    wait_until(lambda: scene.instances() == {theirs})
    assert f"bivy.dev/uid={uid} are not looked for" in process.log
    assert not scene.accepted("DeleteRolePolicy") + scene.accepted("DeletePodIdentityAssociation")
    assert theirs not in str([call.params for call in proxy.mutations[made:]])

    scene.cluster.stop()
    scene.account.client("ec2").terminate_instances(InstanceIds=[theirs])
    process.finish()
    left = {item: tags for item, tags in scene.in_aws().items() if item not in aws_before}
    assert [
        item
        for item, tags in left.items()
        if "theirs" not in (*item.id.split("/"), tags.get(CLASS))
    ] == []
    assert scene.members() == []
