"""Instance types, by moto's copy of EC2's data: which exist, where, and for which images."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import clusters, images
from awslab.strict.offers import templates
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def zones_offering(context: Context, kind: str) -> set[str]:
    offerings = context.ec2(
        "DescribeInstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": [kind]}],
    )["InstanceTypeOfferings"]
    return {each["Location"] for each in offerings}


def _fault(context: Context, kind: str, architecture: str) -> str | None:
    filters = [{"Name": "instance-type", "Values": [kind]}]
    found = context.ec2("DescribeInstanceTypes", Filters=filters)["InstanceTypes"]
    if not found:
        return f"The following supplied instance types do not exist: [{kind}]"
    if architecture not in found[0]["ProcessorInfo"]["SupportedArchitectures"]:
        return f"The architecture of {kind} does not match the architecture of the specified AMI"
    return None


def _not_in(kind: str, zone: str) -> str:
    return f"Your requested instance type ({kind}) is not supported in {zone}"


def _check_group(context: Context) -> None:
    params = context.params
    data = templates.data_of(context, params)
    architecture = "arm64" if "ARM" in params.get("amiType", "") else "x86_64"
    if "ImageId" in data:
        architecture = images.require(context, data["ImageId"])["Architecture"]
    kinds = params.get("instanceTypes") or [data.get("InstanceType", "t3.medium")]
    for kind in kinds:
        if fault := _fault(context, kind, architecture):
            raise clusters.invalid(fault)
    offered = set().union(*(zones_offering(context, kind) for kind in kinds))
    for subnet in clusters.require_subnets(context, params["subnets"]):
        if subnet["AvailabilityZone"] not in offered:
            raise AwsError("InvalidRequestException", _not_in(kinds[0], subnet["AvailabilityZone"]))
    _check_key(context, data)


def _check_key(context: Context, launch: Json) -> None:
    if "KeyName" in launch and not context.describe("KeyPairs", KeyName=launch["KeyName"]):
        raise AwsError(
            "InvalidKeyPair.NotFound", f"The key pair {launch['KeyName']} does not exist"
        )


def _check_launch(context: Context) -> None:
    params = context.params
    kind, image = params["InstanceType"], images.require(context, params["ImageId"])
    if fault := _fault(context, kind, image["Architecture"]):
        raise AwsError("InvalidParameterValue", fault)
    if subnet_id := params.get("NetworkInterfaces", [params])[0].get("SubnetId"):
        zone = context.describe("Subnets", SubnetId=subnet_id)[0]["AvailabilityZone"]
        if zone not in zones_offering(context, kind):
            raise AwsError("Unsupported", _not_in(kind, zone))
    _check_key(context, params)


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    if context.call.name == "eks:CreateNodegroup":
        _check_group(context)
    elif context.call.name == "ec2:RunInstances" and {"InstanceType", "ImageId"} <= set(params):
        _check_launch(context)
    elif context.call.name == "ec2:DescribeSnapshots" and (public := images.snapshots(params)):
        return {"Snapshots": public}
    return inner(context)


@RULES.on("ec2:DescribeSecurityGroupVpcAssociations")
def _describe_associations(_: Context) -> Json:
    """moto cannot associate a group with a further VPC."""
    return {"SecurityGroupVpcAssociations": []}
