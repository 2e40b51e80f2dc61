"""Destroy removes or names what holds a VPC or a cluster. Where waiting cannot help, it stops."""

import pytest

from aws.scene import NAME
from aws.test_debris import create
from aws.workloads import KEEP, assert_destroys, everything, listed, strangers_network
from awslab import INSTANT, REGION, AwsError, client, inject


@pytest.fixture
def strict():
    return INSTANT


def add_extras(ec2, vpc, subnet):
    """An endpoint, a gateway, an ACL and a route table. The last two are put on `subnet`."""
    service = f"com.amazonaws.{REGION}.s3"
    endpoint = ec2.create_vpc_endpoint(VpcId=vpc, ServiceName=service, VpcEndpointType="Gateway")
    gateway = ec2.create_egress_only_internet_gateway(VpcId=vpc)["EgressOnlyInternetGateway"]
    acl = ec2.create_network_acl(VpcId=vpc)["NetworkAcl"]["NetworkAclId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    links = (
        link for each in ec2.describe_network_acls()["NetworkAcls"] for link in each["Associations"]
    )
    (link,) = (each["NetworkAclAssociationId"] for each in links if each["SubnetId"] == subnet)
    ec2.replace_network_acl_association(AssociationId=link, NetworkAclId=acl)
    return [
        endpoint["VpcEndpoint"]["VpcEndpointId"],
        gateway["EgressOnlyInternetGatewayId"],
        acl,
        table,
    ]


def private_subnet(scene):
    return scene.bivy.json("outputs", NAME)["privateSubnetIds"][0]


def stops_by_itself(scene):
    """The time limit is far beyond the test's own."""
    return scene.bivy.run("destroy", NAME, "--timeout=1h", expect=3).stderr


def test_extras_go_with_our_vpc_and_neither_with_the_cluster_nor_from_another(scene, stranger):
    other = stranger.vpc()
    add_extras(stranger.ec2, other, stranger.subnet(other))
    theirs = everything(scene)
    ours = create(scene, version="1.34")
    extras = add_extras(stranger.ec2, ours.vpc_id, private_subnet(scene))
    scene.create(scene.manifest(version="1.33"), "--replace")
    assert set(extras) <= {item.id for item in everything(scene)}
    assert_destroys(scene, leaving=theirs)


def test_extras_stay_in_a_borrowed_vpc_whatever_they_name(scene, stranger):
    subnets = strangers_network(stranger)
    before = everything(scene)
    ours = create(scene, network={"subnetIds": subnets})
    made = everything(scene)
    extras = add_extras(stranger.ec2, ours.vpc_id, subnets[0])
    stranger.ec2.create_tags(Resources=extras[2:], Tags=listed(ours.tags))
    assert_destroys(scene, leaving=everything(scene) - made | before)


def test_extras_that_may_not_go_are_all_named(scene, proxy, stranger):
    ours = create(scene)
    extras = add_extras(stranger.ec2, ours.vpc_id, private_subnet(scene))
    shared = {f"kubernetes.io/cluster/{ours.name}": "shared"}
    for id, tags in zip(
        extras, (KEEP, shared, {"kubernetes.io/cluster/b": "owned"}, KEEP), strict=True
    ):
        stranger.ec2.create_tags(Resources=[id], Tags=listed(tags))
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: "DeleteVpc: " in process.log)
    scene.kill(process)
    line = next(line for line in process.log.splitlines() if "DeleteVpc: " in line)
    assert [id for id in extras if id not in line] == []
    assert set(extras) <= {item.id for item in everything(scene)}


def test_a_strangers_subnet_keeps_its_acl_and_its_route_table(scene, proxy, stranger):
    ours = create(scene)
    subnet = stranger.ec2.create_subnet(VpcId=ours.vpc_id, CidrBlock="10.0.250.0/24")["Subnet"]
    *_, acl, table = add_extras(stranger.ec2, ours.vpc_id, subnet["SubnetId"])
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: process.log.count(f"held by subnet {subnet['SubnetId']}") >= 2)
    left = {item.id for item in everything(scene)}
    assert {acl, table, f"{table}/{subnet['SubnetId']}"} <= left
    ours.ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    process.finish()
    assert everything(scene) == set()


def test_each_protection_stops_the_destroy_and_says_how_to_lift_it(scene):
    ours, elb = create(scene), client("elbv2", scene.proxy.endpoint)
    node, balancer, group = ours.node(), ours.balancer(), ours.scaling_group()
    member = ours.instance_of(group)

    def protect_cluster(on):
        ours.eks.update_cluster_config(name=ours.name, deletionProtection=on)

    def protect_group(on):
        level = "prevent-force-deletion" if on else "none"
        ours.autoscaling.update_auto_scaling_group(
            AutoScalingGroupName=group, DeletionProtection=level
        )

    def keep_member(on):
        (ours.ec2.create_tags if on else ours.ec2.delete_tags)(
            Resources=[member], Tags=listed(KEEP)
        )

    def protect_node(on):
        ours.ec2.modify_instance_attribute(InstanceId=node, DisableApiTermination={"Value": on})

    def protect_balancer(on):
        attribute = {"Key": "deletion_protection.enabled", "Value": str(on).lower()}
        elb.modify_load_balancer_attributes(LoadBalancerArn=balancer, Attributes=[attribute])

    advice = {
        protect_group: "--deletion-protection none",
        keep_member: f"its instance {member} has the tag bivy.dev/keep",
        protect_node: f"--instance-id {node} --no-disable-api-termination",
        protect_balancer: "Key=deletion_protection.enabled,Value=false",
        protect_cluster: f"--name {ours.name} --no-deletion-protection",
    }
    for protect in advice:
        protect(True)
    for protect, words in advice.items():
        assert words in stops_by_itself(scene)
        protect(False)
    assert_destroys(scene)


def test_a_capability_that_is_kept_or_not_listed_stops_the_destroy(scene, proxy):
    ours = create(scene)
    ours.capability(tags=KEEP)
    assert "bivy.dev/keep" in stops_by_itself(scene)
    lacking = "Unable to determine service/operation name to be authorized"
    error = AwsError("AccessDeniedException", lacking, 403)
    ours.eks.delete_capability(clusterName=ours.name, capabilityName="argo")
    ours.capability()
    proxy.on_call = inject("ListCapabilities", error, times=1000)
    scene.lose_state()
    uid = scene.only("cluster").tags["bivy.dev/uid"]
    said = scene.sweep("--uid", uid, "--delete", "--timeout=1h", expect=3).stderr
    assert "Cluster has capabilities attached" in said
    assert "aws eks list-capabilities" in said


def test_a_region_with_no_fargate_or_capabilities_holds_nothing_up(scene, proxy):
    create(scene)
    denials = {
        "ListFargateProfiles": "Account 123456789012 is not authorized to use this service",
        "ListCapabilities": "Unable to determine service/operation name to be authorized",
    }

    def hook(call, phase):
        words = denials.get(call.action)
        return words and AwsError("AccessDeniedException", words, 403)

    proxy.on_call = hook
    assert_destroys(scene)


def test_a_policy_that_denies_those_listings_proves_nothing(scene, proxy, stranger):
    create(scene).capacity(stranger)
    proxy.configure(denied=["eks:ListFargateProfiles"])
    assert "ListFargateProfiles was denied" in stops_by_itself(scene)
    assert scene.only("cluster")


def test_a_route_waits_for_ec2_to_see_the_gateways_attachment(scene, proxy):
    words = "route table rtb-1 and network gateway igw-1 belong to different networks"
    proxy.on_call = inject("CreateRoute", AwsError("InvalidParameterValue", words))
    scene.create()
    assert [call.error for call in proxy.find("CreateRoute")] == ["InvalidParameterValue", None]
