"""Plants one object of every service kind, each with something in it or linked to it."""

import functools
import io
import json
import zipfile
from collections.abc import Collection, Mapping
from typing import Any

from awslab import ACCOUNT, REGION, client

KEYS = ("plain", "a folder/<odd> & plus+ 100%.txt", "bell\a")
"""The keys in a planted bucket. The last cannot be written in XML."""

KINDS = {
    *("bucket", "object-version", "upload", "repository", "queue", "topic", "subscription"),
    *("table", "log-group", "hosted-zone", "record", "function", "event-source-mapping"),
    *("db-instance", "db-cluster", "db-snapshot", "db-cluster-snapshot", "db-subnet-group"),
    *("db-parameter-group", "db-cluster-parameter-group", "secret", "parameter", "kms-key"),
    *("key-alias", "stack", "ecs-cluster", "ecs-service", "ecs-task", "task-definition"),
    *("event-bus", "event-rule", "event-target"),
}
"""The inventory's kinds of what `plant` makes, beside a role and a network."""


def plant(
    endpoint: str, tags: Mapping[str, str], prefix: str, only: Collection[str] | None = None
) -> None:
    """Every object is called `prefix`, or begins with it, and has `tags`. `only` names some of
    Planter.SERVICES."""
    planter = Planter(endpoint, tags, prefix)
    for service in only or Planter.SERVICES:
        getattr(planter, service)()


def own_endpoints(endpoint: str) -> dict[str, str]:
    """Variables that give each service a host, as on AWS, where bivy limits requests by host."""
    services = (
        *("S3", "ECR", "SQS", "SNS", "DYNAMODB", "CLOUDWATCH_LOGS", "ROUTE_53", "LAMBDA", "RDS"),
        *("SECRETS_MANAGER", "SSM", "KMS", "CLOUDFORMATION", "ECS", "EVENTBRIDGE"),
    )
    return {
        f"AWS_ENDPOINT_URL_{service}": endpoint.replace("127.0.0.1", f"other-{number}.localhost")
        for number, service in enumerate(services)
    }


@functools.lru_cache(maxsize=64)
def api(service: str, endpoint: str) -> Any:
    return client(service, endpoint)


class Planter:
    SERVICES = (
        *("bucket", "repository", "queue", "topic", "table", "log_group", "hosted_zone"),
        *("function", "databases", "secret", "parameter", "key", "stack", "containers", "rules"),
    )

    def __init__(self, endpoint: str, tags: Mapping[str, str], name: str) -> None:
        self.endpoint, self.tags, self.name = endpoint, dict(tags), name

    def api(self, service: str) -> Any:
        return api(service, self.endpoint)

    def tagged(self, member: str = "Tags", key: str = "Key", value: str = "Value") -> Any:
        """The argument that carries the tags as a list, which some calls refuse if it is empty."""
        return {member: [{key: k, value: v} for k, v in self.tags.items()]} if self.tags else {}

    def mapped(self, member: str) -> Any:
        return {member: self.tags} if self.tags else {}

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"

    @functools.cached_property
    def network(self) -> tuple[list[str], str]:
        """Two subnets and a security group, in a VPC of their own."""
        ec2 = self.api("ec2")

        def spec(kind: str) -> Any:
            tags = self.tagged()
            return {"TagSpecifications": [{"ResourceType": kind, **tags}]} if tags else {}

        vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16", **spec("vpc"))["Vpc"]["VpcId"]
        subnets = [
            ec2.create_subnet(
                VpcId=vpc,
                CidrBlock=f"10.9.{n}.0/24",
                AvailabilityZone=REGION + zone,
                **spec("subnet"),
            )["Subnet"]["SubnetId"]
            for n, zone in enumerate("ab")
        ]
        group = ec2.create_security_group(
            VpcId=vpc, GroupName=self.name, Description=self.name, **spec("security-group")
        )
        return subnets, group["GroupId"]

    def bucket(self) -> None:
        s3, bucket = self.api("s3"), {"Bucket": self.name}
        config = {"LocationConstraint": REGION, **self.tagged()}
        s3.create_bucket(**bucket, CreateBucketConfiguration=config)
        s3.put_object(**bucket, Key="unversioned", Body=b"0")
        s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
        for key in (*KEYS, KEYS[0]):
            s3.put_object(**bucket, Key=key, Body=b"1")
        s3.delete_object(**bucket, Key=KEYS[0])
        s3.create_multipart_upload(**bucket, Key="half/an upload")

    def repository(self) -> None:
        ecr = self.api("ecr")
        ecr.create_repository(repositoryName=self.name, **self.tagged("tags"))
        kind = "application/vnd.docker.distribution.manifest.v2+json"
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "layers": []})
        ecr.put_image(repositoryName=self.name, imageManifest=manifest, imageTag="latest")

    def queue(self) -> None:
        sqs = self.api("sqs")
        url = sqs.create_queue(QueueName=self.name, **self.mapped("tags"))["QueueUrl"]
        sqs.send_message(QueueUrl=url, MessageBody="hello")

    def topic(self) -> None:
        sns = self.api("sns")
        arn = sns.create_topic(Name=self.name, **self.tagged())["TopicArn"]
        sns.subscribe(TopicArn=arn, Protocol="sqs", Endpoint=self.arn("sqs", self.name))

    def table(self, **more: Any) -> None:
        dynamodb = self.api("dynamodb")
        dynamodb.create_table(
            TableName=self.name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
            **self.tagged(),
            **more,
        )
        dynamodb.put_item(TableName=self.name, Item={"id": {"S": "1"}})

    def log_group(self) -> None:
        logs = self.api("logs")
        logs.create_log_group(logGroupName=f"/{self.name}", **self.mapped("tags"))
        logs.create_log_stream(logGroupName=f"/{self.name}", logStreamName="first")

    def hosted_zone(self) -> None:
        route53, domain = self.api("route53"), f"{self.name}.test."
        zone = route53.create_hosted_zone(Name=domain, CallerReference=self.name)["HostedZone"]
        zone_id = zone["Id"].rpartition("/")[2]
        if self.tags:
            route53.change_tags_for_resource(
                ResourceType="hostedzone", ResourceId=zone_id, **self.tagged("AddTags")
            )
        records = [
            {"Name": name + domain, "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]}
            for name, kind, value in (
                ("", "TXT", '"a <text> & more"'),
                ("www.", "A", "192.0.2.1"),
                ("child.", "NS", "ns.test."),
            )
        ]
        changes = [{"Action": "CREATE", "ResourceRecordSet": record} for record in records]
        route53.change_resource_record_sets(HostedZoneId=zone_id, ChangeBatch={"Changes": changes})

    def function(self) -> None:
        """It gets its network interfaces only if `endpoint` is a strict proxy's."""
        trust = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}}
        policy = {"Version": "2012-10-17", "Statement": [trust | {"Action": "sts:AssumeRole"}]}
        role = self.api("iam").create_role(
            RoleName=f"{self.name}-function",
            AssumeRolePolicyDocument=json.dumps(policy),
            **self.tagged(),
        )
        code = io.BytesIO()
        with zipfile.ZipFile(code, "w") as archive:
            archive.writestr("main.py", "def handle(event, context): pass")
        subnets, group = self.network
        self.api("lambda").create_function(
            FunctionName=self.name,
            Runtime="python3.12",
            Handler="main.handle",
            Role=role["Role"]["Arn"],
            Code={"ZipFile": code.getvalue()},
            VpcConfig={"SubnetIds": subnets, "SecurityGroupIds": [group]},
            **self.mapped("Tags"),
        )
        source = f"{self.name}-events"
        self.api("sqs").create_queue(QueueName=source, **self.mapped("tags"))
        self.api("lambda").create_event_source_mapping(
            FunctionName=self.name, EventSourceArn=self.arn("sqs", source)
        )

    def databases(self, **more: Any) -> None:
        rds, name, tags = self.api("rds"), self.name, self.tagged()
        subnets, group = self.network
        rds.create_db_subnet_group(
            DBSubnetGroupName=name, DBSubnetGroupDescription=name, SubnetIds=subnets, **tags
        )
        rds.create_db_parameter_group(
            DBParameterGroupName=name, DBParameterGroupFamily="postgres16", Description=name, **tags
        )
        rds.create_db_cluster_parameter_group(
            DBClusterParameterGroupName=f"{name}-aurora",
            DBParameterGroupFamily="aurora-postgresql16",
            Description=name,
            **tags,
        )
        common = {
            **{"MasterUsername": "tester", "MasterUserPassword": "not-a-secret"},
            **{"DBSubnetGroupName": name, "VpcSecurityGroupIds": [group], **tags, **more},
        }
        rds.create_db_instance(
            DBInstanceIdentifier=name,
            DBInstanceClass="db.t3.micro",
            Engine="postgres",
            AllocatedStorage=20,
            DBParameterGroupName=name,
            **common,
        )
        rds.create_db_snapshot(DBInstanceIdentifier=name, DBSnapshotIdentifier=name, **tags)
        aurora = {"DBClusterIdentifier": name, "Engine": "aurora-postgresql"}
        rds.create_db_cluster(**aurora, DBClusterParameterGroupName=f"{name}-aurora", **common)
        # The reader has no tags, like one that Aurora's auto scaling adds.
        for member, its_tags in (("writer", tags), ("reader", {})):
            rds.create_db_instance(
                DBInstanceIdentifier=f"{name}-{member}",
                DBInstanceClass="db.t3.medium",
                **aurora,
                **its_tags,
            )
        rds.create_db_cluster_snapshot(
            DBClusterIdentifier=name, DBClusterSnapshotIdentifier=name, **tags
        )

    def secret(self) -> None:
        """The second one waits out a recovery window, as `terraform destroy` leaves it."""
        secrets = self.api("secretsmanager")
        for name in (self.name, f"{self.name}-deleted"):
            secrets.create_secret(Name=name, SecretString="not-a-secret", **self.tagged())
        secrets.delete_secret(SecretId=f"{self.name}-deleted")

    def parameter(self) -> None:
        name = f"/{self.name}/setting"
        self.api("ssm").put_parameter(Name=name, Type="String", Value="1", **self.tagged())

    def key(self) -> None:
        kms = self.api("kms")
        key = kms.create_key(**self.tagged("Tags", "TagKey", "TagValue"))["KeyMetadata"]
        kms.create_alias(AliasName=f"alias/{self.name}", TargetKeyId=key["KeyId"])

    def stack(self, **more: Any) -> None:
        queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": f"{self.name}-in-stack"}}
        template = json.dumps({"Resources": {"Queue": queue}})
        self.api("cloudformation").create_stack(
            StackName=self.name, TemplateBody=template, **self.tagged(), **more
        )

    def containers(self) -> None:
        ecs, name, tags = self.api("ecs"), self.name, self.tagged("tags", "key", "value")
        ecs.create_cluster(clusterName=name, **tags)
        container = {"name": "main", "image": "example.test/main", "memory": 64}
        for _ in range(2):
            ecs.register_task_definition(family=name, containerDefinitions=[container], **tags)
        where = {"cluster": name, "taskDefinition": name, "launchType": "FARGATE"}
        ecs.create_service(serviceName=name, desiredCount=1, **where, **tags)
        ecs.run_task(**where)

    def rules(self) -> None:
        events = self.api("events")
        events.create_event_bus(Name=self.name, **self.tagged())
        pattern = json.dumps({"source": ["test"]})
        target = {"Id": "queue", "Arn": self.arn("sqs", self.name)}
        for bus in ("default", self.name):
            name = f"{self.name}-on-{bus}"
            events.put_rule(Name=name, EventBusName=bus, EventPattern=pattern, **self.tagged())
            events.put_targets(Rule=name, EventBusName=bus, Targets=[target])
