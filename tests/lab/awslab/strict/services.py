"""What S3, ECS, Lambda, RDS and other services refuse or leave out, and moto does not."""

from awslab.call import Json
from awslab.errors import AwsError, Violation
from awslab.strict import interfaces
from awslab.strict.world import Context, Rules

RULES = Rules()


def check_relayed(context: Context) -> Json:
    """Refuses a REST-XML call that is otherwise passed to moto as it is."""
    call = context.call
    if call.name == "s3:DeleteObjects":
        names = [name.lower() for name in call.request.headers]
        if not any(name.startswith(("content-md5", "x-amz-checksum-")) for name in names):
            raise Violation("InvalidRequest", "Missing required header: Content-Md5")
        if len(call.params["Delete"]["Objects"]) > 1000:
            raise Violation("MalformedXML", "A request may delete 1000 keys at most")
    return {}


def _cluster_of(context: Context) -> str:
    return str(context.params.get("cluster", "default"))


def _live_services(context: Context, arns: list[str]) -> list[str]:
    reply = context.moto.call(
        "ecs", "DescribeServices", cluster=_cluster_of(context), services=arns
    )
    return [each["serviceArn"] for each in reply["services"] if each["status"] != "INACTIVE"]


@RULES.on("ecs:ListClusters")
def _list_ecs_clusters(context: Context) -> Json:
    arns = context.forward()["clusterArns"]
    clusters = context.moto.call("ecs", "DescribeClusters", clusters=arns)["clusters"]
    return {"clusterArns": [c["clusterArn"] for c in clusters if c["status"] != "INACTIVE"]}


@RULES.on("ecs:ListServices")
def _list_ecs_services(context: Context) -> Json:
    return {"serviceArns": _live_services(context, context.forward()["serviceArns"])}


@RULES.on("ecs:CreateService", "ecs:UpdateService", "ecs:DescribeServices")
def _show_ecs_services(context: Context) -> Json:
    """moto gives a service with no network an empty one, at which Terraform crashes."""
    reply = context.forward()
    for service in reply["services"] if "services" in reply else [reply["service"]]:
        if not service.get("networkConfiguration"):
            service.pop("networkConfiguration", None)
    return reply


@RULES.on("ecs:ListTasks")
def _list_tasks(context: Context) -> Json:
    return context.forward(desiredStatus=context.params.get("desiredStatus", "RUNNING"))


@RULES.on("ecs:ListTaskDefinitions")
def _list_task_definitions(context: Context) -> Json:
    def order(arn: str) -> tuple[str, int]:
        family, _, revision = arn.rpartition(":")
        return family, int(revision)

    arns, newest_first = (
        context.forward()["taskDefinitionArns"],
        context.params.get("sort") == "DESC",
    )
    return {"taskDefinitionArns": sorted(arns, key=order, reverse=newest_first)}


@RULES.on("ecs:DeleteCluster")
def _delete_ecs_cluster(context: Context) -> Json:
    def listed(action: str, member: str, **more: str) -> list[str]:
        return list(context.moto.call("ecs", action, cluster=_cluster_of(context), **more)[member])

    inside = {
        "Services": _live_services(context, listed("ListServices", "serviceArns")),
        "Tasks": listed("ListTasks", "taskArns", desiredStatus="RUNNING"),
        "ContainerInstances": listed("ListContainerInstances", "containerInstanceArns"),
    }
    for what, arns in inside.items():
        if arns:
            message = f"The Cluster cannot be deleted while {what} are active."
            raise AwsError(f"ClusterContains{what}Exception", message)
    return context.forward()


@RULES.on("cloudformation:ListStackResources")
def _list_stack_resources(context: Context) -> Json:
    """moto makes the resources of a deleted stack again in order to list them."""
    name = context.params["StackName"]
    (stack,) = context.moto.call("cloudformation", "DescribeStacks", StackName=name)["Stacks"]
    if stack["StackStatus"] == "DELETE_COMPLETE":
        return {"StackResourceSummaries": []}
    return context.forward()


@RULES.on("events:DeleteEventBus")
def _delete_event_bus(context: Context) -> Json:
    rules = context.attempt("events", "ListRules", EventBusName=context.params["Name"]) or {}
    if rules.get("Rules"):
        raise AwsError("ValidationException", "EventBus can't be deleted since it has rules.")
    return context.forward()


def _lambda_description(name_or_arn: str) -> str:
    return f"AWS Lambda VPC ENI-{name_or_arn.rpartition(':function:')[2]}"


@RULES.on("lambda:CreateFunction")
def _create_function(context: Context) -> Json:
    reply, network = context.forward(), context.params.get("VpcConfig", {})
    description = _lambda_description(reply["FunctionName"])
    subnets, groups = network.get("SubnetIds", []), network.get("SecurityGroupIds", [])
    interfaces.occupy(context, description, subnets, groups)
    for each in context.describe("NetworkInterfaces", Description=description):
        context.overlay(each["NetworkInterfaceId"])["InterfaceType"] = "lambda"
    return reply


@RULES.on("lambda:DeleteFunction")
def _delete_function(context: Context) -> Json:
    """Its interfaces stay in use for a while, and are then left detached, as they are on AWS when
    Lambda may not delete them."""
    reply, description = context.forward(), _lambda_description(context.params["FunctionName"])

    def release() -> None:
        for each in context.describe("NetworkInterfaces", Description=description):
            context.overlay(each["NetworkInterfaceId"]).pop("Attachment", None)

    context.world.timeline.after(context.strict.nat_delete, release)
    return reply


@RULES.on("lambda:ListFunctions")
def _list_functions(context: Context) -> Json:
    return {"Functions": context.forward()["Functions"]}


def _databases(context: Context) -> list[Json]:
    instances = context.moto.call("rds", "DescribeDBInstances")["DBInstances"]
    return [*instances, *context.moto.call("rds", "DescribeDBClusters")["DBClusters"]]


@RULES.on("rds:DeleteDBInstance", "rds:DeleteDBCluster")
def _delete_database(context: Context) -> Json:
    params = context.params
    name = params.get("DBInstanceIdentifier")
    is_member = name and any(
        each.get("DBInstanceIdentifier") == name and each.get("DBClusterIdentifier")
        for each in _databases(context)
    )
    if not (is_member or params.get("SkipFinalSnapshot") or "FinalDBSnapshotIdentifier" in params):
        message = "FinalDBSnapshotIdentifier is required unless SkipFinalSnapshot is specified."
        raise AwsError("InvalidParameterCombination", message)
    return context.forward()


@RULES.on("rds:DeleteDBSubnetGroup")
def _delete_subnet_group(context: Context) -> Json:
    for database in _databases(context):
        group = database.get("DBSubnetGroup")
        name = group.get("DBSubnetGroupName") if isinstance(group, dict) else group
        if name == context.params["DBSubnetGroupName"]:
            raise AwsError("InvalidDBSubnetGroupStateFault", f"A database is still using {name}")
    return context.forward()


@RULES.on("rds:DeleteDBParameterGroup", "rds:DeleteDBClusterParameterGroup")
def _delete_parameter_group(context: Context) -> Json:
    (name,) = context.params.values()
    for database in _databases(context):
        used = [each["DBParameterGroupName"] for each in database.get("DBParameterGroups", [])]
        if name in (*used, database.get("DBClusterParameterGroup")):
            raise AwsError("InvalidDBParameterGroupState", f"A database is still using {name}")
    return context.forward()
