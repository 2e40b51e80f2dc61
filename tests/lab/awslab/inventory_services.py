"""The objects of storage, messaging, databases and other services, with what is in them."""

from collections.abc import Callable, Iterator

from awslab.backend import Backend
from awslab.errors import AwsError
from awslab.item import Item, tags_in

Source = Callable[[Backend], Iterator[Item]]


def sources_in_use(moto: Backend) -> list[Source]:
    """A service that was never called is empty, and asking it would make moto load it."""
    in_use = moto.services_in_use()
    return [source for service, source in _SOURCES.items() if service in in_use]


def _s3(moto: Backend) -> Iterator[Item]:
    for bucket in moto.call("s3", "ListBuckets", BucketRegion=moto.region)["Buckets"]:
        name = bucket["Name"]
        try:
            tags = moto.call("s3", "GetBucketTagging", Bucket=name)["TagSet"]
        except AwsError as error:
            if error.code != "NoSuchTagSet":
                raise
            tags = []
        yield Item("bucket", name, tags_in(tags))
        listing = moto.call("s3", "ListObjectVersions", Bucket=name, EncodingType="url")
        for version in listing.get("Versions", []) + listing.get("DeleteMarkers", []):
            yield Item("object-version", f"{name}/{version['Key']}/{version['VersionId']}")
        for upload in moto.call("s3", "ListMultipartUploads", Bucket=name).get("Uploads", []):
            yield Item("upload", f"{name}/{upload['UploadId']}")


def _ecr(moto: Backend) -> Iterator[Item]:
    for found in moto.call("ecr", "DescribeRepositories")["repositories"]:
        tags = moto.call("ecr", "ListTagsForResource", resourceArn=found["repositoryArn"])
        yield Item("repository", found["repositoryName"], tags_in(tags.get("tags")))


def _sqs(moto: Backend) -> Iterator[Item]:
    for url in moto.call("sqs", "ListQueues")["QueueUrls"]:
        tags = moto.call("sqs", "ListQueueTags", QueueUrl=url).get("Tags", {})
        yield Item("queue", url.rpartition("/")[2], tags)


def _sns(moto: Backend) -> Iterator[Item]:
    for found in moto.call("sns", "ListTopics")["Topics"]:
        tags = moto.call("sns", "ListTagsForResource", ResourceArn=found["TopicArn"])
        yield Item("topic", found["TopicArn"].rpartition(":")[2], tags_in(tags.get("Tags")))
    for found in moto.call("sns", "ListSubscriptions")["Subscriptions"]:
        yield Item("subscription", found["SubscriptionArn"].split(":", 5)[5])


def _dynamodb(moto: Backend) -> Iterator[Item]:
    for name in moto.call("dynamodb", "ListTables")["TableNames"]:
        arn = moto.call("dynamodb", "DescribeTable", TableName=name)["Table"]["TableArn"]
        tags = moto.call("dynamodb", "ListTagsOfResource", ResourceArn=arn)["Tags"]
        yield Item("table", name, tags_in(tags))


def _logs(moto: Backend) -> Iterator[Item]:
    for found in moto.call("logs", "DescribeLogGroups")["logGroups"]:
        name = found["logGroupName"]
        if name.startswith("/aws/eks/"):  # a crowded account has too many to read each
            yield Item("log-group", name)
        else:
            tags = moto.call("logs", "ListTagsLogGroup", logGroupName=name).get("tags", {})
            yield Item("log-group", name, tags)


def _route53(moto: Backend) -> Iterator[Item]:
    for zone in moto.call("route53", "ListHostedZones")["HostedZones"]:
        zone_id = zone["Id"].rpartition("/")[2]
        tags = moto.call(
            "route53", "ListTagsForResource", ResourceType="hostedzone", ResourceId=zone_id
        )
        yield Item("hosted-zone", zone_id, tags_in(tags["ResourceTagSet"].get("Tags")))
        records = moto.call("route53", "ListResourceRecordSets", HostedZoneId=zone_id)
        for record in records["ResourceRecordSets"]:
            if record["Type"] not in ("NS", "SOA") or record["Name"] != zone["Name"]:
                yield Item("record", f"{zone_id}/{record['Name']}/{record['Type']}")


def _lambda(moto: Backend) -> Iterator[Item]:
    for found in moto.call("lambda", "ListFunctions")["Functions"]:
        tags = moto.call("lambda", "ListTags", Resource=found["FunctionArn"]).get("Tags", {})
        yield Item("function", found["FunctionName"], tags)
    for found in moto.call("lambda", "ListEventSourceMappings")["EventSourceMappings"]:
        yield Item("event-source-mapping", found["UUID"])


def _rds(moto: Backend) -> Iterator[Item]:
    for kind, noun, name_key in (
        ("db-instance", "DBInstance", "Identifier"),
        ("db-cluster", "DBCluster", "Identifier"),
        ("db-snapshot", "DBSnapshot", "Identifier"),
        ("db-cluster-snapshot", "DBClusterSnapshot", "Identifier"),
        ("db-subnet-group", "DBSubnetGroup", "Name"),
        ("db-parameter-group", "DBParameterGroup", "Name"),
        ("db-cluster-parameter-group", "DBClusterParameterGroup", "Name"),
    ):
        for found in moto.call("rds", f"Describe{noun}s")[f"{noun}s"]:
            name = found[noun + name_key]
            if not name.startswith("default") and found.get("SnapshotType") != "automated":
                tags = moto.call("rds", "ListTagsForResource", ResourceName=found[f"{noun}Arn"])
                yield Item(kind, name, tags_in(tags.get("TagList")))


def _secrets(moto: Backend) -> Iterator[Item]:
    """One that waits out its recovery window still has its name, and so is listed."""
    listing = moto.call("secretsmanager", "ListSecrets", IncludePlannedDeletion=True)
    for found in listing["SecretList"]:
        yield Item("secret", found["Name"], tags_in(found.get("Tags")))


def _ssm(moto: Backend) -> Iterator[Item]:
    for found in moto.call("ssm", "DescribeParameters")["Parameters"]:
        name = found["Name"]
        if not name.startswith("/aws/"):
            tags = moto.call(
                "ssm", "ListTagsForResource", ResourceType="Parameter", ResourceId=name
            )
            yield Item("parameter", name, tags_in(tags.get("TagList")))


def _kms(moto: Backend) -> Iterator[Item]:
    """A key that is scheduled for deletion counts as gone."""
    aliases = moto.call("kms", "ListAliases")["Aliases"]
    of_aws = {a.get("TargetKeyId") for a in aliases if a["AliasName"].startswith("alias/aws/")}
    yield from (
        Item("key-alias", a["AliasName"]) for a in aliases if a.get("TargetKeyId") not in of_aws
    )
    for key_id in {key["KeyId"] for key in moto.call("kms", "ListKeys")["Keys"]} - of_aws:
        state = moto.call("kms", "DescribeKey", KeyId=key_id)["KeyMetadata"]["KeyState"]
        if state != "PendingDeletion":
            tags = moto.call("kms", "ListResourceTags", KeyId=key_id).get("Tags")
            yield Item("kms-key", key_id, tags_in(tags, "TagKey", "TagValue"))


def _cloudformation(moto: Backend) -> Iterator[Item]:
    for found in moto.call("cloudformation", "DescribeStacks")["Stacks"]:
        yield Item("stack", found["StackName"], tags_in(found.get("Tags")))


def _ecs(moto: Backend) -> Iterator[Item]:
    """ECS goes on describing what was deleted or deregistered, as INACTIVE."""

    def item(kind: str, arn: str) -> Item:
        tags = moto.call("ecs", "ListTagsForResource", resourceArn=arn).get("tags")
        return Item(kind, arn.partition("/")[2], tags_in(tags, "key", "value"))

    for arn in moto.call("ecs", "ListClusters")["clusterArns"]:
        (cluster,) = moto.call("ecs", "DescribeClusters", clusters=[arn])["clusters"]
        if cluster["status"] != "INACTIVE":
            yield item("ecs-cluster", arn)
        arns = moto.call("ecs", "ListServices", cluster=arn)["serviceArns"]
        for service in moto.call("ecs", "DescribeServices", cluster=arn, services=arns)["services"]:
            if service["status"] != "INACTIVE":
                yield item("ecs-service", service["serviceArn"])
        for task in moto.call("ecs", "ListTasks", cluster=arn, desiredStatus="RUNNING")["taskArns"]:
            yield Item("ecs-task", task.partition("/")[2])
    for arn in moto.call("ecs", "ListTaskDefinitions")["taskDefinitionArns"]:
        yield item("task-definition", arn)


def _events(moto: Backend) -> Iterator[Item]:
    def item(kind: str, arn: str) -> Item:
        tags = moto.call("events", "ListTagsForResource", ResourceARN=arn).get("Tags")
        return Item(kind, arn.partition("/")[2], tags_in(tags))

    for bus in moto.call("events", "ListEventBuses")["EventBuses"]:
        if bus["Name"] != "default":
            yield item("event-bus", bus["Arn"])
        for found in moto.call("events", "ListRules", EventBusName=bus["Name"])["Rules"]:
            yield (rule := item("event-rule", found["Arn"]))
            which = {"Rule": found["Name"], "EventBusName": bus["Name"]}
            for target in moto.call("events", "ListTargetsByRule", **which)["Targets"]:
                yield Item("event-target", f"{rule.id}/{target['Id']}")


_SOURCES: dict[str, Source] = {
    "s3": _s3,
    "ecr": _ecr,
    "sqs": _sqs,
    "sns": _sns,
    "dynamodb": _dynamodb,
    "logs": _logs,
    "route53": _route53,
    "lambda": _lambda,
    "rds": _rds,
    "secretsmanager": _secrets,
    "ssm": _ssm,
    "kms": _kms,
    "cloudformation": _cloudformation,
    "ecs": _ecs,
    "events": _events,
}
