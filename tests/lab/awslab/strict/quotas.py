"""Service Quotas. Of those that a test sets, the quotas of VPCs and addresses are enforced."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()

_BY_CODE = {
    ("vpc", "L-F678F1CE"): "Vpcs",
    ("vpc", "L-A4707A72"): "InternetGateways",
    ("vpc", "L-FE5A380F"): "NatGateways",
    ("ec2", "L-0263D0A3"): "Addresses",
    ("eks", "L-1194D53C"): "Clusters",
    ("ec2", "L-1216C47A"): "Vcpus",
    ("ec2", "L-34B43A08"): "SpotVcpus",
    ("ec2", "L-DB2E81BA"): "GpuVcpus",
}
_DEFAULTS = dict.fromkeys(_BY_CODE.values(), 5) | {"Clusters": 100, "GpuVcpus": 0}
_RAISED_BY_AWS = {"Vcpus": 1152, "SpotVcpus": 1152}
_BY_CREATE = {
    "ec2:CreateVpc": ("Vpcs", "VpcLimitExceeded"),
    "ec2:AllocateAddress": ("Addresses", "AddressLimitExceeded"),
}


def layer(context: Context, inner: Handler) -> Json:
    plural, code = _BY_CREATE.get(context.call.name, ("", ""))
    limit = context.strict.quotas.get(plural)
    if limit is not None and len(context.describe(plural)) >= limit:
        raise AwsError(code, f"The maximum number of {plural} has been reached.")
    return inner(context)


@RULES.on("service-quotas:GetServiceQuota", "service-quotas:GetAWSDefaultServiceQuota")
def _get(context: Context) -> Json:
    """An account has a value of its own only for a quota that was set or raised."""
    plural = _BY_CODE.get((context.params["ServiceCode"], context.params["QuotaCode"]), "")
    values = {**_RAISED_BY_AWS, **context.strict.quotas}
    if context.call.action == "GetAWSDefaultServiceQuota":
        values = _DEFAULTS
    if plural not in values:
        raise AwsError("NoSuchResourceException", "The request failed: no such quota")
    return {"Quota": context.params | {"Value": float(values[plural])}}
