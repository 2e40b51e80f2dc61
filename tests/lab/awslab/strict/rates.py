"""The token buckets that AWS documents for EC2, Elastic Load Balancing and CloudWatch Logs.

EKS and IAM publish no rates. Theirs are assumed, so that a flood of calls does not go unnoticed.
"""

from typing import NamedTuple

from awslab.call import Call, Json
from awslab.strict import faults
from awslab.strict.world import Context, Handler


class Rate(NamedTuple):
    capacity: float
    per_second: float


_EC2_READ, _EC2_UNFILTERED, _EC2_WRITE = Rate(100, 20), Rate(50, 10), Rate(50, 5)
_EC2_OWN = {
    **dict.fromkeys(("CreateNatGateway", "DeleteNatGateway"), Rate(10, 1)),
    **dict.fromkeys(("CreateTags", "DeleteTags"), Rate(100, 10)),
    **dict.fromkeys(("CreateVpcEndpoint", "DeleteVpcEndpoints"), Rate(4, 0.3)),
    **dict.fromkeys(("DeleteNetworkInterface", "DeleteSnapshot", "DeleteVolume"), Rate(100, 5)),
    "RunInstances": Rate(5, 2),
}
_COSTLY_UNFILTERED = ("Instances", "NetworkInterfaces", "SecurityGroups", "Snapshots", "Volumes")
_ELB_ACCOUNT = Rate(40, 10)
_LOGS_OWN = dict.fromkeys(("CreateLogGroup", "DeleteLogGroup", "DescribeLogGroups"), Rate(10, 10))
_LOGS = Rate(5, 5)
_ASSUMED = Rate(20, 10)


def _bucket(call: Call) -> tuple[str, Rate] | None:
    """The name of the bucket that a call draws on, and its size."""
    if call.service == "ec2":
        if not call.params and call.action.removeprefix("Describe") in _COSTLY_UNFILTERED:
            return f"{call.name} unfiltered", _EC2_UNFILTERED
        return call.name, _EC2_OWN.get(call.action, _EC2_WRITE if call.mutating else _EC2_READ)
    if call.service in ("elb", "elbv2"):
        return call.service, _ELB_ACCOUNT
    if call.service == "logs":
        return call.name, _LOGS_OWN.get(call.action, _LOGS)
    return (call.name, _ASSUMED) if call.service in ("eks", "iam") else None


def layer(context: Context, inner: Handler) -> Json:
    bucket = _bucket(context.call) if context.strict.rates else None
    if bucket is None:
        return inner(context)
    name, rate = bucket
    state = context.overlay(f"rate {context.moto.account} {context.moto.region} {name}")
    now = context.world.timeline.now()
    refill = (now - state.get("at", now)) * rate.per_second * context.strict.rates
    tokens = min(rate.capacity, state.get("tokens", rate.capacity) + refill)
    state.update(at=now, tokens=tokens - 1 if tokens >= 1 else tokens)
    if tokens < 1:
        raise faults.error("throttled", context.call.service, "Rate exceeded")
    return inner(context)
