"""The aws provider removes what others create with its tags, and nothing else."""

import dataclasses
import json
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from aws import crowd
from aws.handout import SINCE, STORAGE, Handout, Maker
from aws.test_marked_crashes import DESTROY_CALLS
from aws.workloads import KEEP, Workloads, everything, listed
from awslab import ACCOUNT, INSTANT, REGION, Hold, census
from awslab.strict import faults
from harness import EXAMPLES
from lab_steps import Steps
from verify.passing import verify

EXAMPLE = EXAMPLES / "aws.yaml"


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def handout(scene):
    return Handout(scene)


def theirs(scene, prefix="theirs"):
    return Maker(scene.proxy.endpoint, prefix, {})


def without_anchor(scene):
    return {item for item in everything(scene) if not item.id.startswith("/bivy/")}


def begun_later():
    """The tag of a resource that begins in a minute, and so after anything that is made now."""
    return {SINCE: datetime.fromtimestamp(time.time() + 60, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}


def test_the_example_gives_its_stores_and_its_tags(scene, bivy):
    scene.create(EXAMPLE, "--label", "job=42")
    outputs, uid = bivy.json("outputs", STORAGE), scene.uid(STORAGE)
    scene.account.client("s3").head_bucket(Bucket=outputs["buckets"]["results"]["name"])
    (repository,) = scene.account.client("ecr").describe_repositories()["repositories"]
    assert outputs["repositories"]["images"]["uri"] == repository["repositoryUri"]
    assert outputs["region"] == outputs["tags"]["bivy.dev/region"] == REGION
    assert outputs["tags"]["bivy.dev/uid"] == uid
    assert {key.removeprefix("bivy.dev/") for key in outputs["tags"]} == {
        *("uid", "name", "provider", "part", "attempt", "expires", "region", "since")
    }
    bivy.run("destroy", STORAGE)
    assert everything(scene) == set()


def test_a_name_that_is_used_twice_is_refused(scene, bivy):
    config = {"buckets": [{"name": "a"}, {"name": "a"}]}
    manifest = scene.manifest(STORAGE, {"provider": "aws", "config": config})
    assert "buckets[1].name" in bivy.run("validate", "-f", manifest, expect=2).stderr


@pytest.mark.sample(1)
@pytest.mark.parametrize("by", ["destroy", "sweep"])
def test_every_kind_goes_and_no_stranger_is_touched(scene, handout, by):
    """The destroy meets slow deletes. The sweep has no state and no uid, and gets pages."""
    theirs(scene).one_of_each()
    strangers = without_anchor(scene)
    handout.maker().one_of_each()
    made = len(scene.proxy.mutations)
    if by == "destroy":
        scene.proxy.configure(cluster_delete=1, nodegroup_delete=1, nat_delete=1, instance_delete=1)
        scene.bivy.run("destroy", STORAGE)
    else:
        scene.lose_state()
        handout.expire()
        scene.proxy.configure(page_size=5, empty_pages=False)
        handout.sweep("--delete")
    assert everything(scene) == strangers

    deletes = scene.proxy.mutations[made:]
    for call in deletes:
        words = json.dumps(call.params)
        assert "theirs" not in words
        assert not [item for item in strangers if f'"{item.id}"' in words], call
    assert deletes[-1].params == {"Name": handout.anchor}
    assert {call.name for call in deletes} == DESTROY_CALLS.keys()


@pytest.mark.sample(1)
@pytest.mark.parametrize("why", ["kept", "another resource's"])
def test_every_kind_stays_if_it_is(scene, handout, why):
    tags = KEEP if why == "kept" else {"bivy.dev/uid": handout.uid[:-4] + "0000"}
    handout.maker(tags=tags).one_of_each()
    before, made = without_anchor(scene), len(scene.proxy.mutations)
    said = handout.assert_destroys(leaving=before)
    assert [call.action for call in scene.proxy.mutations[made:]] == ["DeleteParameter"]
    assert (f"vpc {scene.only('vpc').id} has the tag bivy.dev/keep" in said) == (why == "kept")


def test_what_is_older_than_the_resource_is_named_and_left(scene, handout):
    old = handout.maker("old", begun_later())
    old.subnets = theirs(scene).subnets
    names = [old.volume(), old.machine(), old.policy(), old.balancer(), template := old.template()]
    old.scaling_group("group", template)
    of_default = [{"Name": "default-for-az", "Values": ["true"]}]
    subnet = old.ec2.describe_subnets(Filters=of_default)["Subnets"][0]
    old.ec2.create_tags(Resources=[subnet["SubnetId"], subnet["VpcId"]], Tags=listed(handout.tags))
    before = without_anchor(scene)
    handout.maker().volume()
    said = handout.assert_destroys(leaving=before)
    assert f"{subnet['SubnetId']} is a default one" in said
    assert f"{subnet['VpcId']} is a default one" in said
    for name in names:
        assert f"{name} has the tags of default/{STORAGE}, but is older" in said


def test_tags_that_change_during_the_destroy_are_read_again(scene, handout, bivy):
    """A role is removed after its profile, and by then its name is a stranger's."""
    ours = handout.maker()
    ours.iam.create_instance_profile(InstanceProfileName="profile", **ours.listed)
    ours.named_role("role", "ec2")
    kept = ours.policy()
    scene.proxy.on_call = hold = Hold("DeleteInstanceProfile")
    destroy = bivy.spawn("destroy", STORAGE)
    hold.wait()
    stranger = Steps(scene.account.endpoint)
    stranger.iam.delete_role(RoleName="ours-role")
    stranger.role("ours-role")
    stranger.iam.tag_policy(PolicyArn=kept, Tags=listed(KEEP))
    hold.release()
    destroy.finish()
    assert census(everything(scene)) == {"role": 1, "policy": 1}


def test_what_was_added_to_a_strangers_objects_goes_and_they_stay(scene, handout):
    other, ours = theirs(scene), handout.maker()
    cluster, listener = other.cluster(), other.listen(balancer := other.balancer())
    file_system, instance = other.file_system(), other.machine()
    other.named_role("user", "ec2")
    other.iam.create_user(UserName="theirs")
    other.iam.create_group(GroupName="theirs")
    snapshot = other.ec2.create_snapshot(VolumeId=other.volume())["SnapshotId"]
    strangers = without_anchor(scene)

    ours.vpc_id = other.vpc_id
    ours.members(cluster, other.subnets)
    ours.listen(balancer, 81)
    ours.route(listener)
    ours.api("efs").create_access_point(FileSystemId=file_system, **ours.listed)
    ours.allow(other.groups[0], ours.security_group("ours"), **ours.on("security-group-rule"))
    ours.ec2.associate_address(AllocationId=ours.elastic_ip(), InstanceId=instance)
    acl = ours.ec2.create_network_acl(VpcId=other.vpc_id, **ours.on("network-acl"))["NetworkAcl"]
    in_subnet = [{"Name": "association.subnet-id", "Values": other.subnets[:1]}]
    (default,) = ours.ec2.describe_network_acls(Filters=in_subnet)["NetworkAcls"]
    ours.ec2.replace_network_acl_association(
        AssociationId=default["Associations"][0]["NetworkAclAssociationId"],
        NetworkAclId=acl["NetworkAclId"],
    )
    policy = {"PolicyArn": ours.policy()}
    ours.iam.attach_role_policy(RoleName="theirs-user", **policy)
    ours.iam.attach_user_policy(UserName="theirs", **policy)
    ours.iam.attach_group_policy(GroupName="theirs", **policy)
    disk = {"DeviceName": "/dev/xvda", "Ebs": {"SnapshotId": snapshot}}
    ours.ec2.register_image(Name="ours", BlockDeviceMappings=[disk], **ours.on("image"))

    handout.assert_destroys(leaving=strangers)
    named = {"clusterName": cluster}
    assert other.eks.list_addons(**named)["addons"] == []
    assert other.eks.list_fargate_profiles(**named)["fargateProfileNames"] == []
    assert other.eks.list_pod_identity_associations(**named)["associations"] == []
    assert "ours" not in str(other.eks.list_access_entries(**named)["accessEntries"])
    assert len(other.api("elbv2").describe_listeners(LoadBalancerArn=balancer)["Listeners"]) == 1
    assert len(other.api("elbv2").describe_rules(ListenerArn=listener)["Rules"]) == 1


def test_a_group_goes_by_its_template_unless_it_has_another_owner(scene, handout):
    other = theirs(scene)
    assert other.subnets
    template = handout.maker().template()
    for name, tags in {
        "kept": KEEP,
        "managed": {"eks:nodegroup-name": "nodes"},
        "another": handout.tags | {"bivy.dev/uid": "another"},
    }.items():
        other.scaling_group(name, template, Tags=listed(tags))
    plain = other.template()
    staying = {item for item in without_anchor(scene) if item.id != template}
    other.scaling_group("unmarked", template)
    other.scaling_group("marked", plain, Tags=listed(handout.tags))
    handout.assert_destroys(leaving=staying)


@pytest.mark.sample(1)
@pytest.mark.parametrize("network", ["own", "borrowed"])
def test_the_debris_of_marked_clusters_goes(scene, handout, stranger, network):
    other, ours = theirs(scene), handout.maker()
    neighbour = Workloads(scene, other.cluster())
    neighbour.balancer()
    neighbour.node()
    strangers = without_anchor(scene)
    if network == "borrowed":
        ours.vpc_id, ours.subnets = other.vpc_id, other.subnets
        ours.groups = [ours.security_group("ours")]

    Workloads(scene, ours.cluster("one")).one_of_each(stranger)
    second = Workloads(scene, ours.cluster("two"))
    second.classic_balancer()
    second.allow(ours.groups[0], second.cluster_group)
    handout.assert_destroys(leaving=strangers)


def test_debris_goes_after_someone_has_deleted_its_cluster(scene, handout):
    ours = handout.maker()
    workloads = Workloads(scene, ours.cluster())
    workloads.interface()
    workloads.classic_balancer()
    ours.eks.delete_cluster(name=workloads.name)
    handout.assert_destroys()


def test_a_kept_cluster_keeps_its_debris(scene, handout):
    ours = handout.maker(tags=KEEP)
    workloads = Workloads(scene, ours.cluster("kept-" + handout.uid.replace("-", "")))
    workloads.balancer()
    workloads.node()
    handout.assert_destroys(leaving=without_anchor(scene))


@pytest.mark.sample(1)
@pytest.mark.parametrize("action", ["iam:GetRole", "eks:ListAddons", "ec2:DescribeImages"])
def test_a_denied_read_is_not_taken_for_absence(scene, handout, bivy, action):
    theirs(scene).cluster()
    strangers = without_anchor(scene)
    handout.maker().named_role("role", "ec2")
    scene.proxy.configure(denied=[action])
    assert "cannot be listed" in bivy.run("destroy", STORAGE, expect=3).stderr
    scene.proxy.configure(denied=[])
    handout.assert_destroys(leaving=strangers)


def protect(word, why="with an explicit deny in a service control policy"):
    """Denies each call to EKS or IAM that has `word` in its parameters."""

    def hook(call, phase):
        if phase == "before" and call.service in ("eks", "iam") and word in str(call.params):
            return faults.error("denied", call.service, f"User is not authorized {why}")
        return None

    return hook


def test_a_strangers_protected_cluster_and_role_hide_and_block_nothing(scene, handout):
    theirs(scene).cluster()
    strangers = without_anchor(scene)
    handout.maker().cluster()
    scene.proxy.on_call = protect("theirs")
    said = handout.assert_destroys(leaving=strangers)
    assert "cluster theirs may not be read" in said
    assert "role theirs-control-theirs may not be read" in said


@pytest.mark.sample(0)
@pytest.mark.parametrize("by", ["destroy", "sweep"])
def test_a_protected_cluster_blocks_nothing_where_it_is_the_only_one(scene, handout, by):
    theirs(scene).cluster()
    strangers = without_anchor(scene)
    scene.proxy.on_call = protect("theirs")
    if by == "destroy":
        scene.bivy.run("destroy", STORAGE)
    else:
        handout.expire()
        handout.sweep("--delete")
    assert everything(scene) == strangers


@pytest.mark.sample(0)
def test_a_role_that_may_be_ours_blocks_the_destroy_and_hides_no_other(scene, handout, bivy):
    ours = handout.maker()
    ours.named_role("closed", "ec2")
    staying = without_anchor(scene)
    ours.named_role("open", "ec2")
    scene.proxy.on_call = protect("closed", "because no identity-based policy allows it")
    assert "ours-closed" in bivy.run("destroy", STORAGE, expect=3).stderr
    assert without_anchor(scene) == staying


def show_in_tagging_api(arn, tags):
    """The emulator's tagging API leaves out EKS and listeners."""

    def hook(call, phase):
        if phase == "after" and call.action == "GetResources":
            reply = {"ResourceTagMappingList": [{"ResourceARN": arn, "Tags": listed(tags)}]}
            call.response = dataclasses.replace(call.response, body=json.dumps(reply).encode())

    return hook


@pytest.mark.sample(0)
@pytest.mark.parametrize("marked", ["cluster/locked", "addon/locked/kube-proxy/1"])
def test_a_protected_cluster_blocks_if_the_tagging_api_shows_the_mark(scene, handout, marked):
    theirs(scene).cluster("locked")
    deny = protect("'locked'")
    show = show_in_tagging_api(f"arn:aws:eks:{REGION}:{ACCOUNT}:{marked}", handout.tags)
    scene.proxy.on_call = lambda call, phase: deny(call, phase) or show(call, phase)
    assert "explicit deny" in scene.bivy.run("destroy", STORAGE, expect=3).stderr


@pytest.mark.sample(0)
def test_a_listener_that_forwards_nowhere_goes_from_a_strangers_balancer(scene, handout):
    balancer, elb = theirs(scene).balancer(), scene.account.client("elbv2")
    strangers = without_anchor(scene)
    action = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}
    action["FixedResponseConfig"]["ContentType"] = "text/plain"
    (listener,) = elb.create_listener(
        LoadBalancerArn=balancer,
        Protocol="HTTP",
        Port=80,
        DefaultActions=[action],
        Tags=listed(handout.tags),
    )["Listeners"]
    scene.proxy.on_call = show_in_tagging_api(listener["ListenerArn"], handout.tags)
    handout.assert_destroys(leaving=strangers)
    assert elb.describe_listeners(LoadBalancerArn=balancer)["Listeners"] == []


def test_a_clusters_log_group_goes_again_when_eks_has_made_it_again(scene, handout):
    ours = handout.maker()
    ours.api("logs").create_log_group(logGroupName="/aws/eks/ours/cluster", **ours.mapped)
    ours.eks.create_cluster(
        name="ours",
        roleArn=ours.named_role("control", "eks"),
        resourcesVpcConfig={"subnetIds": ours.subnets},
        logging={"clusterLogging": [{"types": ["api"], "enabled": True}]},
        **ours.mapped,
    )
    handout.assert_destroys()
    assert len(scene.accepted("DeleteLogGroup")) == 2


def test_strangers_cost_only_the_reads_that_no_listing_can_spare(scene, proxy):
    count = 3
    crowd.add_strangers(scene.account.endpoint, count)
    for number in range(count):
        other = theirs(scene, f"theirs-{number}")
        other.identities()
        other.listen(other.balancer())
        other.scaling_group("group", other.template())
        other.file_system()
    newest = time.time()

    def begin_later(call, phase):
        """Spares the test a wait until the strangers are older than bivy's allowance for skew."""
        if phase == "after" and call.matches("GetParameter") and call.status == 200:
            reply = json.loads(call.response.body)
            reply["Parameter"]["LastModifiedDate"] = newest + 60
            call.response = dataclasses.replace(call.response, body=json.dumps(reply).encode())

    proxy.on_call = begin_later
    Handout(scene)
    proxy.calls.clear()
    scene.bivy.run("destroy", STORAGE)

    listings = len(proxy.find("ListPolicies"))
    members = ("Nodegroups", "FargateProfiles", "Capabilities", "Addons", "AccessEntries")
    assert Counter(call.action for call in proxy.calls if crowd.is_about_a_stranger(call)) == {
        # These listings have neither tags nor dates.
        "DescribeCluster": count,
        "GetOpenIDConnectProvider": 2 * count,
        "DescribeTags": listings,
        # An old cluster may have a new member.
        **{f"List{each}": count * listings for each in (*members, "PodIdentityAssociations")},
    }
    # Nothing else is asked once for each of them.
    others = Counter(call.name for call in proxy.calls if not crowd.is_about_a_stranger(call))
    assert {name for name, times in others.items() if times >= count * listings} == set()


def test_it_passes_verify(scene, pytestconfig):
    verify(scene.bivy, EXAMPLE, pytestconfig, 1)
    assert everything(scene) == set()
