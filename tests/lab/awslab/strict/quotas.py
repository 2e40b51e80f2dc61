"""The quotas of VPCs and addresses. Only those that a test sets are enforced."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()

_DEFAULT = 5
_BY_CODE = {("vpc", "L-F678F1CE"): "Vpcs", ("ec2", "L-0263D0A3"): "Addresses"}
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
    """An account has a value of its own only for a quota that was set."""
    plural = _BY_CODE.get((context.params["ServiceCode"], context.params["QuotaCode"]), "")
    values = context.strict.quotas
    if context.call.action == "GetAWSDefaultServiceQuota":
        values = dict.fromkeys(_BY_CODE.values(), _DEFAULT)
    if plural not in values:
        raise AwsError("NoSuchResourceException", "The request failed: no such quota")
    return {"Quota": context.params | {"Value": float(values[plural])}}
