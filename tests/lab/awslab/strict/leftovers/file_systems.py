"""EFS mount targets, whose interface lingers and holds security groups, as moto's does not."""

from awslab.call import Json
from awslab.strict import interfaces
from awslab.strict.world import Context, Rules

RULES = Rules()


def _description(target_id: str) -> str:
    return f"EFS mount target ({target_id})"


@RULES.on("efs:CreateMountTarget")
def _create(context: Context) -> Json:
    params, reply = context.params, context.forward()
    description = _description(reply["MountTargetId"])
    interfaces.occupy(context, description, [params["SubnetId"]], params.get("SecurityGroups", []))
    return reply


@RULES.on("efs:DeleteMountTarget")
def _delete(context: Context) -> Json:
    reply = context.forward()
    description = _description(context.params["MountTargetId"])
    context.world.timeline.after(
        context.strict.nat_delete, lambda: interfaces.vacate(context, description)
    )
    return reply
