"""The kinds of EC2 object that the strict layer follows."""

from dataclasses import dataclass

from awslab.errors import AwsError


@dataclass(frozen=True)
class Kind:
    prefix: str
    id_key: str
    not_found: str


KINDS = {
    "Vpcs": Kind("vpc", "VpcId", "InvalidVpcID.NotFound"),
    "Subnets": Kind("subnet", "SubnetId", "InvalidSubnetID.NotFound"),
    "InternetGateways": Kind("igw", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"),
    "NatGateways": Kind("nat", "NatGatewayId", "NatGatewayNotFound"),
    "Addresses": Kind("eipalloc", "AllocationId", "InvalidAllocationID.NotFound"),
    "RouteTables": Kind("rtb", "RouteTableId", "InvalidRouteTableID.NotFound"),
    "SecurityGroups": Kind("sg", "GroupId", "InvalidGroup.NotFound"),
    "NetworkInterfaces": Kind("eni", "NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound"),
    "LaunchTemplates": Kind("lt", "LaunchTemplateId", "InvalidLaunchTemplateId.NotFound"),
    "Instances": Kind("i", "InstanceId", "InvalidInstanceID.NotFound"),
    "Volumes": Kind("vol", "VolumeId", "InvalidVolume.NotFound"),
    "KeyPairs": Kind("key", "KeyPairId", "InvalidKeyPair.NotFound"),
}
"""By the plural in the name of their Describe action."""

_BY_PREFIX = {kind.prefix: kind for kind in KINDS.values()}


def not_found(object_id: str, kind: Kind | None = None) -> AwsError:
    kind = kind or _BY_PREFIX[object_id.partition("-")[0]]
    return AwsError(kind.not_found, f"The ID '{object_id}' does not exist")
