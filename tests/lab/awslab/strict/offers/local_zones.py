"""The Local Zones of `Strict.local_zones`. To moto, their subnets are in the first zone."""

from awslab.call import Json
from awslab.strict.world import Context, Handler


def layer(context: Context, inner: Handler) -> Json:
    params, zones = context.params, context.strict.local_zones
    if not zones:
        return inner(context)
    if context.call.name == "ec2:CreateSubnet" and (zone := params["AvailabilityZone"]) in zones:
        params["AvailabilityZone"] = f"{context.moto.region}a"
        reply = inner(context)
        context.overlay(reply["Subnet"]["SubnetId"])["AvailabilityZone"] = zone
        return reply
    reply = inner(context)
    if context.call.name == "ec2:DescribeAvailabilityZones" and "Filters" not in params:
        listed = [{"ZoneName": zone, "ZoneType": "local-zone"} for zone in zones]
        reply["AvailabilityZones"] += listed
    elif context.call.name == "ec2:DescribeInstanceTypeOfferings":
        offerings = reply["InstanceTypeOfferings"]
        kinds = {each["InstanceType"] for each in offerings}
        offerings += [{"InstanceType": kind, "Location": zone} for kind in kinds for zone in zones]
    return reply
