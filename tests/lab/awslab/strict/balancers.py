"""Load balancers and VPC endpoints, which hold subnets and groups through interfaces of theirs."""

from awslab.call import Json
from awslab.strict import filters, interfaces
from awslab.strict.world import Context, Rules

RULES = Rules()


def _description(name_or_arn: str) -> str:
    return "ELB " + name_or_arn.rpartition(":loadbalancer/")[2]


@RULES.on("elb:CreateLoadBalancer", "elbv2:CreateLoadBalancer")
def _create_balancer(context: Context) -> Json:
    params, reply = context.params, context.forward()
    name = params.get("LoadBalancerName") or reply["LoadBalancers"][0]["LoadBalancerArn"]
    interfaces.occupy(
        context, _description(name), params.get("Subnets", []), params.get("SecurityGroups", [])
    )
    return reply


@RULES.on("elb:DeleteLoadBalancer", "elbv2:DeleteLoadBalancer")
def _delete_balancer(context: Context) -> Json:
    """It is gone from listings at once, but its interfaces linger."""
    name = context.params.get("LoadBalancerName") or context.params["LoadBalancerArn"]
    reply = context.forward()
    context.world.timeline.after(
        context.strict.nat_delete, lambda: interfaces.vacate(context, _description(name))
    )
    return reply


@RULES.on("ec2:CreateVpcEndpoint")
def _create_endpoint(context: Context) -> Json:
    """moto's own interfaces would look detached, and hold no group."""
    subnets = context.params.pop("SubnetIds", [])
    context.params.setdefault("VpcEndpointType", "Gateway")
    tables = context.params.pop("RouteTableIds", [])  # moto fails to remove its routes again
    reply = context.forward()
    context.overlay(reply["VpcEndpoint"]["VpcEndpointId"])["RouteTableIds"] = tables
    description = f"VPC Endpoint Interface {reply['VpcEndpoint']['VpcEndpointId']}"
    interfaces.occupy(context, description, subnets, context.params.get("SecurityGroupIds", []))
    return reply


@RULES.on("ec2:DescribeVpcEndpoints")
def _describe_endpoints(context: Context) -> Json:
    keep = filters.take(context.params, {"vpc-endpoint-id": "VpcEndpointId", "vpc-id": "VpcId"})
    listed = context.forward()["VpcEndpoints"]
    shown = [each | context.overlay(each["VpcEndpointId"]) for each in listed]
    return {"VpcEndpoints": [each for each in shown if keep(each) and each["State"] != "deleted"]}


@RULES.on("ec2:DeleteVpcEndpoints")
def _delete_endpoints(context: Context) -> Json:
    ids = context.params["VpcEndpointIds"]

    def finish() -> None:
        context.forward()
        for endpoint_id in ids:
            context.overlay(endpoint_id).clear()
            interfaces.vacate(context, f"VPC Endpoint Interface {endpoint_id}")

    for endpoint_id in ids:
        context.overlay(endpoint_id)["State"] = "deleting"
    context.world.timeline.after(context.strict.nat_delete, finish)
    return {"Unsuccessful": []}
