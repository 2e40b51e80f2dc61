"""What a karpenter resource makes only if it is missing, when others come to use it."""

import json

import pytest

from aws.scene import UID
from aws.test_vanished import not_ready, observed
from awslab import Hold
from awslab.strict.images import X86_IMAGE
from karpenter.scene import CLUSTER, NODES
from karpenter.test_crashes import crash
from karpenter.test_destroy import blockers
from lab_steps import Steps

AGENT = "eks-pod-identity-agent"
IDENTITIES = pytest.mark.parametrize("identity", ["podIdentity", "irsa"])


def small(identity="podIdentity"):
    return {"controller": {"interruptionQueue": False, "identity": identity}}


def owners(scene, identity, cluster=CLUSTER):
    """The uid on the agent or the OIDC provider, if there is one."""
    if identity == "irsa":
        iam = scene.account.client("iam")
        return [
            tag["Value"]
            for item in scene.items("oidc-provider")
            for tag in iam.get_open_id_connect_provider(OpenIDConnectProviderArn=item.id)["Tags"]
            if tag["Key"] == UID
        ]
    eks = Steps(scene.proxy.endpoint).eks
    return [
        eks.describe_addon(clusterName=cluster, addonName=name)["addon"]["tags"][UID]
        for name in eks.list_addons(clusterName=cluster)["addons"]
    ]


def add_strangers_workload(scene, identity):
    """Returns the id that a destroy should name, and a function that removes the workload."""
    steps = Steps(scene.proxy.endpoint)
    if identity == "irsa":
        principal = {"Federated": scene.only("oidc-provider").id}
        actions = ["sts:AssumeRoleWithWebIdentity"]
    else:
        principal = {"Service": "pods.eks.amazonaws.com"}
        actions = ["sts:AssumeRole", "sts:TagSession"]
    statement = {"Effect": "Allow", "Principal": principal, "Action": actions}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    role = steps.iam.create_role(RoleName="workload", AssumeRolePolicyDocument=trust)["Role"]
    if identity == "irsa":
        return "role workload", lambda: steps.iam.delete_role(RoleName="workload")
    association = steps.eks.create_pod_identity_association(
        clusterName=CLUSTER, namespace="default", serviceAccount="work", roleArn=role["Arn"]
    )["association"]["associationId"]

    def remove():
        steps.eks.delete_pod_identity_association(clusterName=CLUSTER, associationId=association)
        steps.iam.delete_role(RoleName="workload")

    return association, remove


@IDENTITIES
def test_the_agent_or_provider_stays_while_a_stranger_uses_it(scene, bivy, identity):
    before = scene.add_cluster()
    scene.create(scene.nodes(**small(identity)))
    name, remove = add_strangers_workload(scene, identity)
    process = bivy.spawn("destroy", NODES)
    scene.wait_for(process, lambda: name in process.log)
    assert owners(scene, identity) == [scene.uid(NODES)]
    assert scene.instances() == set()
    remove()
    process.finish()
    scene.assert_back_to(before)


@IDENTITIES
def test_a_destroy_that_was_killed_leaves_it_to_the_next_karpenter(scene, bivy, identity):
    before = scene.add_cluster()
    scene.create(scene.nodes("first", pool=False, **small(identity)))
    first = scene.uid("first")
    crash(scene, (1, "before", "DeleteRolePolicy"), "destroy", "first")
    eks = Steps(scene.proxy.endpoint).eks
    for each in eks.list_pod_identity_associations(clusterName=CLUSTER)["associations"]:
        eks.delete_pod_identity_association(
            clusterName=CLUSTER, associationId=each["associationId"]
        )
    scene.create(scene.nodes(pool=False, **small(identity)))

    process = bivy.spawn("destroy", "first")
    scene.wait_for(process, lambda: "others have come to use it" in process.log)
    assert owners(scene, identity) == [first]
    assert not_ready(bivy, NODES) == {}
    scene.destroy()
    process.finish()
    scene.assert_back_to(before)


def test_a_create_waits_for_a_delete_that_is_on_its_way(scene, bivy):
    before = scene.add_cluster()
    scene.create(scene.nodes("first", pool=False, **small("irsa")))
    scene.proxy.on_call = hold = Hold("DeleteOpenIDConnectProvider")
    first = bivy.spawn("destroy", "first")
    hold.wait()
    second = bivy.spawn("create", "-f", scene.nodes(pool=False, **small("irsa")))
    try:
        scene.wait_for(second, lambda: "is being removed" in second.log)
    finally:
        hold.release()
    first.finish()
    second.finish()
    assert owners(scene, "irsa") == [scene.uid(NODES)]
    scene.destroy()
    scene.assert_back_to(before)


def test_a_borrower_with_no_pool_keeps_the_controller_and_can_be_repeated(scene, bivy, proxy):
    before = scene.add_cluster()
    manifests = scene.nodes("first", pool=False, **small()), scene.nodes(pool=False)
    for manifest in manifests:
        scene.create(manifest)
    made = len(proxy.mutations)
    for manifest in manifests:
        scene.create(manifest)
    assert proxy.mutations[made:] == []

    process = bivy.spawn("destroy", "first")
    scene.wait_for(process, lambda: f"resource default/{NODES}" in blockers(bivy, "first"))
    assert scene.api.within("kube-system").get("Deployment", "karpenter")
    scene.destroy()
    process.finish()
    scene.assert_back_to(before)


def test_definitions_stay_while_a_later_karpenter_uses_them(scene, bivy):
    before = scene.add_cluster()
    scene.create(scene.nodes(pool=False, **small()))
    api = scene.api.within("kube-system")
    ours = api.get("Deployment", "karpenter")
    metadata = {"name": "theirs", "labels": {"app.kubernetes.io/name": "karpenter"}}
    api.create(ours | {"metadata": metadata, "spec": ours["spec"] | {"replicas": 0}, "status": {}})
    process = bivy.spawn("destroy", NODES)
    scene.wait_for(process, lambda: "Deployment kube-system/theirs" in process.log)
    assert not scene.proxy.find("delete-customresourcedefinitions")
    api.delete("Deployment", "theirs")
    process.finish()
    scene.assert_back_to(before)


@IDENTITIES
def test_an_eks_resource_can_replace_or_drop_what_karpenter_uses(scene, bivy, identity):
    def cluster(tag):
        if identity == "irsa":
            return scene.manifest(oidcProvider=True, tags={"version": tag})
        return scene.manifest(addons=[{"name": AGENT, "tags": {"version": tag}}])

    scene.create(cluster("1"))
    scene.create(scene.nodes(clusterName="${cluster.clusterName}", pool=False, **small(identity)))
    name = scene.only("cluster").id
    if identity != "irsa":  # whose provider has no setting that the cluster lacks
        scene.create(cluster("2"), "--replace")
        assert owners(scene, identity, name) == [scene.uid()]

    tags = {"tags": {"version": "1"}} if identity == "irsa" else {}
    scene.create(scene.manifest(**tags), "--replace")
    assert owners(scene, identity, name) == [scene.uid(NODES)]
    scene.create(scene.nodes(clusterName="${cluster.clusterName}", pool=False, **small(identity)))
    scene.create(cluster("1"))
    assert owners(scene, identity, name) == [scene.uid()]
    assert not_ready(bivy, NODES) == {}

    scene.create(scene.manifest(**tags), "--replace")
    scene.destroy()
    assert owners(scene, identity, name) == []
    scene.destroy("cluster")
    assert scene.in_aws() == {}


def test_an_inherited_provider_goes_even_after_its_cluster(scene, bivy):
    scene.create(scene.manifest(oidcProvider=True, nodeGroups=[{"name": "a"}]))
    scene.create(scene.nodes(clusterName="${cluster.clusterName}", pool=False, **small("irsa")))
    sweep = ("sweep", "--provider=eks", "--uid", scene.uid(), "--delete", "--state=elsewhere")
    bivy.run(*sweep)
    assert owners(scene, "irsa") == [scene.uid(NODES)]
    scene.destroy()
    assert scene.in_aws() == {}


def test_a_pool_inherits_the_entry_that_an_ec2_resource_made(scene, bivy, proxy):
    stranger, eks = Steps(scene.account.endpoint), Steps(proxy.endpoint).eks
    role = stranger.role("node", "ec2")
    stranger.iam.create_instance_profile(InstanceProfileName="p")
    stranger.iam.add_role_to_instance_profile(InstanceProfileName="p", RoleName="node")
    before = scene.add_cluster()
    network = eks.describe_cluster(name=CLUSTER)["cluster"]["resourcesVpcConfig"]
    config = {
        "ami": X86_IMAGE,
        "subnetIds": network["subnetIds"],
        "instanceProfile": "p",
        "cluster": {"name": CLUSTER, "family": "bottlerocket"},
    }
    scene.create(scene.manifest("machines", {"provider": "ec2", "config": config}))
    scene.create(scene.nodes(nodeRole={"arn": role}, **small()))
    bivy.run("destroy", "machines")
    entry = eks.describe_access_entry(clusterName=CLUSTER, principalArn=role)["accessEntry"]
    assert entry["tags"][UID] == scene.uid(NODES)
    scene.destroy()
    scene.assert_back_to(before)


def test_parts_that_lead_nowhere_are_not_ready_and_swept_ones_are_absent(scene, bivy, account):
    before = scene.add_cluster(with_node=False)
    scene.create(scene.nodes())
    assert not_ready(bivy, NODES) == {}
    sqs = account.client("sqs")
    sqs.delete_queue(QueueUrl=sqs.list_queues()["QueueUrls"][0])
    assert set(not_ready(bivy, NODES)) == {"queue", "ec2-events.target", "health-events.target"}

    elsewhere = {"BIVY_STATE": str(bivy.folder / "other-state")}
    scene.sweep("--uid", scene.uid(NODES), "--delete", env=elsewhere)
    scene.assert_back_to(before)
    assert set(observed(bivy, NODES).values()) == {"Absent"}
