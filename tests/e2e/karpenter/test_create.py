"""What a karpenter resource makes, and that a plain destroy takes it all away."""

import json

import pytest

from aws import policies
from aws.samples import filled_sample
from aws.scene import EXAMPLE, EXPIRES, UID
from awslab import Strict, census
from ekslab.karpenter import POOL
from harness import EXAMPLES
from karpenter.scene import CLUSTER, NODES, assert_in_order
from lab_steps import Steps

NOTHING = ({}, set())


@pytest.mark.parametrize("strict", [Strict()], ids=["slow and lagging"])
def test_the_examples_reach_ready_and_leave_both_servers_as_they_were(scene, bivy, proxy):
    path = scene.with_chart(EXAMPLE, EXAMPLES / "karpenter.yaml")
    scene.create(EXAMPLE)
    before = scene.state()
    scene.create(path)

    outputs, network = bivy.json("outputs", NODES), bivy.json("outputs", "cluster")
    nodes = scene.api.all("Node", "pool=karpenter")
    assert sorted(outputs["nodeNames"]) == [node["metadata"]["name"] for node in nodes]
    assert set(outputs["ids"]) == scene.instances()
    assert len(nodes) == len(outputs["ids"]) == 2
    launched = [item for item, tags in scene.in_aws().items() if POOL in tags]
    assert census(launched) == {
        "instance": 2,
        "volume": 2,
        "network-interface": 2,
        "launch-template": 1,
    }
    assert {item.tags[UID] for item in launched} == {scene.uid(NODES)}
    assert scene.tag_values(EXPIRES) == {scene.only("vpc").tags[EXPIRES]}

    spec = scene.custom("EC2NodeClass")["spec"]
    assert spec["subnetSelectorTerms"] == [{"id": each} for each in network["privateSubnetIds"]]
    assert spec["securityGroupSelectorTerms"] == [{"id": network["clusterSg"]}]
    assert spec["amiSelectorTerms"] == [{"alias": "bottlerocket@latest"}]
    assert scene.custom("NodePool")["spec"]["disruption"]["consolidateAfter"] == "Never"
    assert len(scene.accepted("CreateNodegroup")) == 1  # the cluster's own hosts the controller

    made = len(proxy.mutations)
    scene.create(path)
    assert proxy.mutations[made:] == []

    scene.destroy()
    scene.assert_back_to(before)
    calls = scene.changes(made)
    assert not [call for call in calls if call.matches("*Terminate*") or call.matches("patch-*")]
    placeholder = next(call for call in calls if call.service == "kubernetes")
    assert placeholder.params["name"] == outputs["nodePool"]
    assert_in_order(
        [call for call in calls if call is not placeholder],
        *("delete-nodepools", "delete-ec2nodeclasses", "delete-deployments"),
        *("delete-customresourcedefinitions", "DeleteRolePolicy", "DeleteQueue"),
    )
    scene.destroy("cluster")
    assert policies.needed_by(proxy.calls) - policies.allowed("eks", "karpenter") == set()
    scene.assert_back_to(NOTHING)


@pytest.mark.shared_data
def test_the_testsys_sample_gets_a_node_for_the_controller_and_leaves_nothing(scene, bivy):
    sample = filled_sample(bivy, "sonobuoy-test-karpenter")
    scene.create(scene.with_chart(sample))
    (group,) = scene.accepted("CreateNodegroup")
    assert [taint["key"] for taint in group.params["taints"]] == ["CriticalAddonsOnly"]
    assert len(scene.instances()) == 2
    assert scene.custom("EC2NodeClass")["spec"]["amiSelectorTerms"] == [{"id": "ami-12345678"}]
    bivy.run("destroy", "-f", sample)
    scene.assert_back_to(NOTHING)


def test_the_controllers_node_joins_under_aws_auth_and_tags_in_the_metadata_service(scene, proxy):
    steps = Steps(proxy.endpoint)
    steps.ec2.modify_instance_metadata_defaults(InstanceMetadataTags="enabled")
    role = steps.role("mapped", "ec2")
    before, _ = scene.add_cluster(with_node=False, mode="CONFIG_MAP")
    scene.create(scene.nodes(nodeRole={"arn": role}, pool=False))
    (group,) = scene.accepted("CreateNodegroup")
    assert group.params["nodeRole"].count("/") == 1
    scene.destroy()
    assert scene.in_aws() == before


def test_an_eksctl_file_installs_the_controller_alone(scene, bivy):
    path = bivy.write("""
        apiVersion: eksctl.io/v1alpha5
        kind: ClusterConfig
        metadata: {name: demo, region: us-west-2, tags: {karpenter.sh/discovery: demo}}
        vpc: {nat: {gateway: Disable}}
        iam: {withOIDC: true}
        karpenter: {version: 1.14.1, createServiceAccount: true}
    """)
    scene.create(scene.with_chart(path))
    account = scene.api.within("kube-system").get("ServiceAccount", "karpenter")
    arn = account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
    role = scene.account.client("iam").get_role(RoleName=arn.rpartition("/")[2])["Role"]
    (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
    assert (role["Arn"], trust["Principal"]) == (arn, {"Federated": scene.only("oidc-provider").id})
    assert "system:serviceaccount:kube-system:karpenter" in json.dumps(trust)
    assert not scene.proxy.find("apply-nodepools") + scene.proxy.find("CreateQueue")
    bivy.run("destroy", "-f", path)
    scene.assert_back_to(NOTHING)


def test_a_pool_whose_new_nodes_cannot_start_keeps_its_other_nodes(scene):
    scene.add_cluster()
    scene.create(scene.nodes(nodes=2))
    first = scene.instances()
    scene.cluster.karpenter.launch_failure = "InsufficientCapacity"
    scene.create(scene.nodes(nodes=2, instanceTypes=["c5.large"]), "--timeout=6s", expect=3)
    assert len(scene.instances() & first) >= 1


def test_a_taint_comes_and_goes_with_no_extra_node_and_leaves_what_others_have_set(scene):
    scene.add_cluster()
    scene.create(scene.nodes(limits={"cpu": 64}))
    name = scene.custom("NodePool")["metadata"]["name"]
    scene.api.patch("NodePool", name, {"spec": {"limits": {"cpu": "8"}}})
    taints = [{"key": "tests", "value": "", "effect": "NoSchedule"}]
    scene.create(scene.nodes(limits={"cpu": 64}, taints=taints))
    pool = scene.custom("NodePool")["spec"]
    assert pool["limits"] == {"cpu": "8"}
    assert scene.custom("NodeClaim")["spec"]["taints"] == [{"key": "tests", "effect": "NoSchedule"}]

    scene.create(scene.nodes(limits={"cpu": 64}))
    assert (scene.custom("NodeClaim")["spec"].get("taints", []), len(scene.instances())) == ([], 1)
    scene.create(scene.nodes(limits={"cpu": 64}, nodes=0))
    assert scene.instances() == set()


def test_a_smaller_pool_loses_its_idle_nodes_and_keeps_those_with_pods(scene, bivy):
    scene.add_cluster()
    scene.create(scene.nodes(nodes=3))
    scene.create(scene.nodes(nodes=2))
    left = bivy.json("outputs", NODES)["nodeNames"]
    assert len(left) == len(scene.instances()) == 2
    for node in left:
        scene.run_pod(node, node)
    scene.create(scene.nodes(nodes=1))
    assert (bivy.json("outputs", NODES)["nodeNames"], len(scene.instances())) == (left, 2)


def test_every_setting_reaches_karpenter_and_a_changed_pool_is_updated(scene, proxy):
    before = scene.add_cluster()
    taints = [{"key": "tests", "value": "only", "effect": "NoSchedule"}]
    config = {
        "ami": "ami-12345678",
        "amiFamily": "Bottlerocket",
        "userData": '[settings]\nmotd = "$${HOME} {{ é }}"\n',
        "capacityType": "any",
        "blockDevices": [{"device": "/dev/xvdb", "size": 40, "iops": 4000, "kmsKey": "alias/k"}],
        "taints": taints,
        "limits": {"cpu": 64, "memory": "256Gi"},
        "consolidation": "whenEmpty",
        "consolidateAfter": "2m",
        "tags": {"team": "tests"},
        "controller": {"identity": "irsa"},
    }
    scene.create(scene.nodes(**config))
    node_class, pool = scene.custom("EC2NodeClass")["spec"], scene.custom("NodePool")["spec"]
    assert node_class["userData"] == config["userData"].replace("$$", "$")
    assert node_class["tags"]["team"] == "tests"
    ebs = {"volumeSize": "40Gi", "volumeType": "gp3", "iops": 4000, "kmsKeyID": "alias/k"}
    assert node_class["blockDeviceMappings"] == [
        {"deviceName": "/dev/xvdb", "ebs": ebs | {"encrypted": True, "deleteOnTermination": True}}
    ]
    assert pool["limits"] == {"cpu": "64", "memory": "256Gi"}
    assert pool["template"]["spec"]["taints"] == taints
    assert [each["values"] for each in pool["template"]["spec"]["requirements"]] == [
        ["m5.large", "m6g.large"],
        ["on-demand", "spot"],
    ]
    disruption = pool["disruption"]
    assert (disruption["consolidationPolicy"], disruption["consolidateAfter"]) == (
        "WhenEmpty",
        "120s",
    )

    first, made = scene.instances(), len(proxy.mutations)
    uid = scene.custom("NodePool")["metadata"]["uid"]
    config["limits"] = {"cpu": 32}
    scene.create(scene.nodes(**config))
    assert (scene.custom("NodePool")["spec"]["limits"], scene.instances()) == ({"cpu": "32"}, first)
    scene.create(scene.nodes(**config, instanceTypes=["c5.large"]))
    assert scene.custom("NodePool")["metadata"]["uid"] == uid
    assert len(scene.instances() - first) == len(scene.instances()) == 1
    assert {call.action.partition("-")[2] for call in scene.changes(made)} <= {
        *("deployments", "nodepools", "nodeclaims")
    }
    config |= {"instanceTypes": ["c5.large"], "nodes": 2, "tags": {"team": "others"}}
    scene.create(scene.nodes(**config))
    assert len(scene.instances()) == 2
    assert scene.custom("EC2NodeClass")["spec"]["tags"]["team"] == "others"
    assert scene.bivy.json("status", NODES, "--refresh")["status"]["drift"] == []
    scene.destroy()
    scene.assert_back_to(before)


def test_it_is_not_ready_until_the_nodes_have_joined(scene, bivy):
    before = scene.add_cluster()
    scene.cluster.karpenter.launch_failure = "InsufficientInstanceCapacity"
    process = bivy.spawn("create", "-f", scene.nodes(nodes=2))
    said = "0 of 2 nodes have joined; Launched: InsufficientInstanceCapacity"
    scene.wait_for(process, lambda: said in process.log)
    assert scene.phase(NODES) == "Creating"
    scene.destroy()
    process.finish(expect=1)
    scene.assert_back_to(before)


def test_what_cannot_work_is_refused_before_anything_is_made(scene, proxy):
    scene.add_cluster()
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}}
    for config, words, env in (
        ({"clusterName": "other"}, "no active cluster other", None),
        ({"subnetIds": ["subnet-0123"]}, "has no subnet-0123", None),
        ({"controller": {"chart": "--debug"}}, '"./--debug" not found', None),
        ({"controller": {"values": {"extraObjects": [job]}}}, "the chart's Job", None),
        ({}, "cannot run helm", scene.without_helm),
    ):
        assert words in scene.create(scene.nodes(**config), expect=1, env=env).stderr
    scene.cluster.door.admitted.clear()
    assert f"{CLUSTER} does not let these" in scene.create(scene.nodes(), expect=1).stderr
    assert proxy.mutations == []


def test_a_strangers_object_with_a_name_of_the_charts_is_left_as_it_is(scene):
    scene.add_cluster()
    api = scene.api.within("kube-system")
    theirs = api.create(
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": "karpenter", "labels": {"by": "them"}},
        }
    )
    before = scene.state()
    assert "someone else's" in scene.create(scene.nodes(), expect=1).stderr
    assert api.get("ServiceAccount", "karpenter") == theirs
    scene.assert_back_to(before)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("ami: ami-1", "ami: needs amiFamily"),
        ("ami: ami-1, amiFamily: AL2, amiAlias: al2@latest", "instead of amiAlias"),
        ("pool: false, nodes: 2", "nodes: means nothing"),
        ("consolidateAfter: 1m", "needs consolidation"),
        ("labels: {bivy.dev/uid: x}", "bivy's or Karpenter's to set"),
        ("labels: {kubernetes.io/hostname: x}", "bivy's or Karpenter's to set"),
        ("labels: {'a b': c}", "is not a key"),
        ("taints: [{key: 'a b', effect: NoSchedule}]", "taints[0].key"),
        ("taints: [{key: a, effect: NoExecute}, {key: a, effect: NoExecute}]", "listed twice"),
        ("tags: {karpenter.sh/nodepool: x}", "bivy's or Karpenter's to set"),
        ("tags: {bivy.dev/hold: x}", "reserved prefix"),
        ("blockDevices: [{device: /dev/xvda, size: 9, kmsKey: '*'}]", "kmsKey"),
        ("controller: {version: 0.37.0}", "controller.version"),
    ],
)
def test_a_bad_config_is_refused_with_no_network(bivy, config, words):
    text = f"""
        apiVersion: bivy.dev/v1alpha1
        kind: Resource
        metadata: {{name: nodes}}
        spec: {{provider: karpenter, config: {{clusterName: c, {config}}}}}
    """
    assert words in bivy.run("validate", "-f", bivy.write(text), expect=2).stderr
