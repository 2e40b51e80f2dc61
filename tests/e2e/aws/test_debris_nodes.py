"""Nodes that EKS does not manage go with their cluster. What only looks like them stays."""

import pytest

from aws.scene import NAME, UID
from aws.test_debris import FIXED, create
from aws.workloads import KEEP, Workloads, everything, listed, strangers_network
from awslab import INSTANT, client


@pytest.fixture
def strict():
    return INSTANT


def destroy_leaving_all_since(scene, made, before):
    """Destroys; what came after the inventory `made` must stay. Returns what bivy said."""
    theirs = scene.snapshot(without=made - before)
    left = everything(scene) - made | before
    scene.proxy.calls.clear()
    said = scene.bivy.run("destroy", NAME).stderr
    assert everything(scene) == left, said
    scene.assert_untouched(theirs)
    return said


def test_a_self_installed_karpenters_nodes_go_from_a_borrowed_vpc(scene, proxy, stranger):
    subnets = strangers_network(stranger)
    theirs = everything(scene)
    ours = create(scene, network={"subnetIds": subnets})
    profile = ours.profile(region=None)
    role = scene.bivy.json("outputs", NAME)["nodeRoleArn"].rpartition("/")[2]
    ours.iam.add_role_to_instance_profile(InstanceProfileName=profile, RoleName=role)
    ours.node(IamInstanceProfile={"Name": profile})
    ours.template()
    replacements = []

    def hook(call, phase):
        """The controller runs on a node of its own, and launches one more as that goes."""
        if phase == "after" and call.action == "TerminateInstances" and not replacements:
            replacements.append(ours.node())

    proxy.on_call = hook
    scene.bivy.run("destroy", NAME)
    assert len(scene.accepted("TerminateInstances")) == 2
    assert everything(scene) == theirs


def test_a_sweep_finds_them_by_the_uid_once_the_cluster_is_gone(scene, stranger):
    subnets = strangers_network(stranger)
    theirs = everything(scene)
    ours, uid = create(scene, network={"subnetIds": subnets}), scene.uid()
    ours.node(), ours.profile(), ours.scaling_group(), ours.insights_logs()
    ours.eks.delete_cluster(name=ours.name)
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert everything(scene) == theirs


def test_under_a_chosen_name_look_alikes_are_named_and_left(scene, stranger):
    subnets, elsewhere = strangers_network(stranger), strangers_network(stranger)[0]
    network = {"subnetIds": subnets}
    request = {"name": "demo", "roleArn": stranger.role("earlier"), "resourcesVpcConfig": network}
    proxied = client("eks", scene.proxy.endpoint)
    proxied.create_cluster(**request)
    earlier = Workloads(scene, "demo")
    named = [earlier.node(), earlier.template(), earlier.profile()]
    named += [earlier.scaling_group(), earlier.insights_logs()]
    proxied.delete_cluster(name="demo")
    scene.proxy.advance()
    before = everything(scene)

    ours = create(scene, network=network, **FIXED)
    made = everything(scene)
    kops = ours.tags | {"k8s.io/role/node": "1"}
    named += [
        ours.node(SubnetId=elsewhere),
        ours.node(kops),
        ours.scaling_group(kops),
        ours.template(ours.tags),
        ours.profile(region=None),
        ours.insights_logs(tags={"team": "web"}),
    ]
    # Karpenter's tags would make the two groups' templates provable.
    for template in ours.ec2.describe_launch_templates()["LaunchTemplates"]:
        if template["LaunchTemplateId"] not in {item.id for item in made} | set(named):
            ours.ec2.create_tags(Resources=[template["LaunchTemplateId"]], Tags=listed(KEEP))
    said = destroy_leaving_all_since(scene, made, before)
    assert [id for id in named if id not in said] == []


def test_what_is_anothers_is_not_even_read_closely(scene, proxy, stranger):
    subnets = strangers_network(stranger)
    before = everything(scene)
    ours = create(scene, network={"subnetIds": subnets})
    made = everything(scene)
    neighbour = Workloads(scene, ours.name)
    neighbour.name, neighbour.tags = "other", {"kubernetes.io/cluster/other": "owned"}
    neighbour.karpenters_tags = neighbour.tags | {"karpenter.sh/nodepool": "default"}
    neighbour.subnets = strangers_network(stranger)
    neighbour.node(), neighbour.scaling_group(), neighbour.snapshot(None)
    unread = [neighbour.profile(), neighbour.insights_logs()]
    unread.append(neighbour.efs.create_file_system(Tags=listed(neighbour.tags))["FileSystemId"])

    for tags in (
        {f"kubernetes.io/cluster/{ours.name}": "shared"},
        ours.karpenters_tags | {UID: "another"},
        ours.karpenters_tags | neighbour.tags,
        ours.tags | {"eks:nodegroup-name": "a"},
    ):
        ours.node(tags), ours.template(tags)
    ours.profile(region="eu-west-1")
    ours.profile(tags={"team": "web"})
    joined = ours.node({"aws:eks:cluster-name": ours.name})

    assert f"{joined} serves the cluster" in destroy_leaving_all_since(scene, made, before)
    asked = str([call.params for call in proxy.calls])
    assert [id for id in [*unread, "'other'"] if id in asked] == []


def test_kept_nodes_stay_with_what_they_use(scene, stranger):
    subnets = strangers_network(stranger)
    before = everything(scene)
    ours = create(scene, network={"subnetIds": subnets})
    made = everything(scene)
    group = ours.tagged_group("nodes", ours.tags)
    node = ours.node(ours.karpenters_tags | KEEP, SecurityGroupIds=[group])
    kept = ours.scaling_group(ours.tags | KEEP)
    named = [group, node, kept, ours.profile(tags=ours.karpenters_tags | KEEP)]
    named.append(ours.insights_logs(tags=KEEP))
    said = destroy_leaving_all_since(scene, made, before)
    assert [id for id in named if id not in said] == []


def test_the_volume_of_a_kept_node_does_not_hold_up_the_cluster(scene, stranger):
    ours = create(scene, network={"subnetIds": strangers_network(stranger)})
    node, volume = ours.node(ours.karpenters_tags | KEEP), ours.volume()
    ours.ec2.attach_volume(VolumeId=volume, InstanceId=node, Device="/dev/sdf")
    assert volume in scene.bivy.run("destroy", NAME, "--timeout=60s").stderr
    assert scene.items("cluster") == []
    assert {node, volume} <= {item.id for item in everything(scene)}


def test_an_instance_that_a_strangers_group_would_replace_is_named(scene, proxy, stranger):
    ours = create(scene, network={"subnetIds": strangers_network(stranger)})
    group = ours.scaling_group({"team": "web"})
    instance = ours.instance_of(group)
    ours.ec2.create_tags(Resources=[instance], Tags=listed(ours.tags))
    said = scene.bivy.run("destroy", NAME).stderr
    assert f"{instance} belongs to the Auto Scaling group {group}" in said
    assert proxy.find("TerminateInstances") == proxy.find("DeleteAutoScalingGroup") == []


def test_addons_whose_objects_name_no_cluster_are_named(scene):
    scene.create(scene.manifest(addons=[{"name": "external-dns"}, {"name": "coredns"}]))
    (notice,) = (s for s in scene.bivy.run("destroy", NAME).stderr.splitlines() if "may have" in s)
    assert "external-dns" in notice
    assert "DNS records" in notice
