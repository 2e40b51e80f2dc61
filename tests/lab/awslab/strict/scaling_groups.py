"""What moto does not remember of Auto Scaling groups: metrics, and each instance's template."""

from awslab.call import Json
from awslab.strict.world import Context, Handler

_ALL_METRICS = ["GroupDesiredCapacity", "GroupInServiceInstances"]


def _with_first_templates(context: Context, reply: Json) -> Json:
    """moto shows each instance with the template that its group has now."""
    for group in reply["AutoScalingGroups"]:
        mixed = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
        template = mixed.get("LaunchTemplateSpecification") or group.get("LaunchTemplate")
        for instance in group.get("Instances", []) if template else []:
            overlay = context.overlay(instance["InstanceId"])
            instance["LaunchTemplate"] = overlay.setdefault("lab:template", template)
    return reply


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    match context.call.name:
        case "autoscaling:EnableMetricsCollection":
            params.setdefault("Metrics", _ALL_METRICS)
        case "autoscaling:DisableMetricsCollection":
            none = params | {"Granularity": "1Minute"}
            return context.moto.call("autoscaling", "EnableMetricsCollection", **none)
        case "autoscaling:UpdateAutoScalingGroup":
            groups = context.moto.call("autoscaling", "DescribeAutoScalingGroups")
            _with_first_templates(context, groups)
        case "autoscaling:DescribeAutoScalingGroups":
            return _with_first_templates(context, inner(context))
    return inner(context)
