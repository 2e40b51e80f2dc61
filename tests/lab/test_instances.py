"""What a launch meets on AWS and not in moto."""

import pytest

from awslab import census, client
from awslab.strict.images import ARM_IMAGE, X86_IMAGE
from lab_steps import HOUR, refused, tagged


@pytest.fixture
def subnets(aws):
    vpc = aws.vpc()
    return aws.subnet(vpc, 0), aws.subnet(vpc, 1)


def shown(aws, instance):
    return aws.ec2.describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"][0]


def test_public_parameters_name_images_that_exist(aws, proxy):
    ssm = client("ssm", proxy.endpoint)
    for architecture, image_id in (("x86_64", X86_IMAGE), ("arm64", ARM_IMAGE)):
        name = f"/aws/service/bottlerocket/aws-k8s-1.33/{architecture}/latest/image_id"
        assert ssm.get_parameter(Name=name)["Parameter"]["Value"] == image_id
        (image,) = aws.ec2.describe_images(ImageIds=[image_id])["Images"]
        assert image["Architecture"] == architecture
    with refused("ParameterNotFound"):
        ssm.get_parameter(Name="/aws/service/typo")
    with refused("InvalidAMIID.NotFound"):
        aws.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)


def test_an_images_volume_outlives_a_careless_launch(account, aws):
    (instance,) = aws.ec2.run_instances(ImageId=ARM_IMAGE, MinCount=1, MaxCount=1)["Instances"]
    aws.ec2.terminate_instances(InstanceIds=[instance["InstanceId"]])
    assert census(account.inventory()) == {"volume": 1}


def test_capacity_is_short_by_type_and_subnet(aws, proxy, subnets):
    proxy.configure(no_capacity=[f"m5.* {subnets[0]}"])
    with refused("InsufficientInstanceCapacity", 500):
        aws.instance(subnets[0], InstanceType="m5.large")
    aws.instance(subnets[1], InstanceType="m5.large")
    aws.instance(subnets[0], InstanceType="c5.large")


def test_one_token_launches_again_in_another_subnet(aws, subnets):
    assert len({aws.instance(subnet, ClientToken="t") for subnet in subnets}) == 2


def test_a_new_profile_is_refused_for_a_while(aws, proxy, subnets):
    proxy.configure(role_propagation=HOUR)
    aws.iam.create_instance_profile(InstanceProfileName="p")
    with refused("InvalidParameterValue"):
        aws.instance(subnets[0], IamInstanceProfile={"Name": "p"})
    proxy.advance(HOUR)
    aws.instance(subnets[0], IamInstanceProfile={"Name": "p"})


def test_an_instance_holds_its_subnet_until_it_has_shut_down(aws, proxy, subnets):
    proxy.configure(instance_create=HOUR, instance_delete=HOUR)
    instance = aws.instance(subnets[0], **tagged("network-interface", {"a": "b"}))
    assert shown(aws, instance)["State"]["Name"] == "pending"
    (interface,) = aws.ec2.describe_network_interfaces(MaxResults=5)["NetworkInterfaces"]
    assert interface["TagSet"] == [{"Key": "a", "Value": "b"}]
    aws.ec2.terminate_instances(InstanceIds=[instance])
    assert shown(aws, instance)["State"]["Name"] == "shutting-down"
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=subnets[0])
    proxy.advance(HOUR)
    aws.ec2.delete_subnet(SubnetId=subnets[0])


def test_a_launch_can_fail_after_it_was_accepted(aws, proxy, subnets):
    proxy.configure(instance_failure="Client.VolumeLimitExceeded: full")
    instance = shown(aws, aws.instance(subnets[0]))
    assert instance["State"]["Name"] == "terminated"
    assert instance["StateReason"]["Code"] == "Client.VolumeLimitExceeded"
