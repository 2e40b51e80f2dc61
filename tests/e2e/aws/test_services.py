"""The aws provider removes the services' objects that bear its tags, with their contents."""

import dataclasses
import json
import re
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from aws import crowd
from aws.handout import SINCE, STORAGE, Handout
from aws.services import KINDS, Planter, own_endpoints, plant
from aws.workloads import KEEP, everything, listed
from awslab import ACCOUNT, INSTANT, REGION, AwsError, census

(KEEP_TAG,) = KEEP
LISTINGS = (
    *("s3:ListBuckets", "ecr:DescribeRepositories", "sqs:ListQueues", "sns:ListTopics"),
    *("dynamodb:ListTables", "logs:DescribeLogGroups", "route53:ListHostedZones"),
    *("lambda:ListFunctions", "rds:DescribeDBInstances", "secretsmanager:ListSecrets"),
    *("ssm:DescribeParameters", "kms:ListKeys", "cloudformation:DescribeStacks"),
    *("ecs:ListClusters", "ecs:ListTaskDefinitions", "events:ListRules"),
)


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def handout(scene, bivy, proxy):
    bivy.env |= own_endpoints(proxy.endpoint)
    return Handout(scene)


@pytest.fixture
def ours(handout, proxy):
    return Planter(proxy.endpoint, handout.tags, "ours")


@pytest.fixture
def theirs(proxy):
    return Planter(proxy.endpoint, {"owner": "them"}, "theirs")


def planted(scene):
    return {item for item in everything(scene) if not item.id.startswith("/bivy/")}


def assert_blocked(scene, *words, leaving=frozenset()):
    said = scene.bivy.run("destroy", STORAGE, expect=3).stderr
    assert [word for word in words if word not in said] == [], said
    assert {item.kind for item in planted(scene)} >= leaving
    assert scene.phase(STORAGE) == "Destroying"


@pytest.mark.parametrize("by", ["destroy", "sweep"])
def test_every_kind_goes_with_its_contents_and_its_twin_stays(scene, proxy, handout, by):
    """The sweep has no state, and gets its listings in pages."""
    plant(proxy.endpoint, {}, "theirs")
    twins = planted(scene)
    plant(proxy.endpoint, handout.tags, "ours")
    assert census(planted(scene) - twins).keys() >= KINDS
    made = len(proxy.calls)

    if by == "destroy":
        said = scene.bivy.run("destroy", STORAGE).stderr
    else:
        proxy.configure(page_size=1)
        said = handout.sweep("--uid", handout.uid, "--delete").stderr
        assert [name for name in LISTINGS if not is_paged(proxy, name)] == []

    assert everything(scene) == twins, said
    changes = [call for call in proxy.calls[made:] if call.mutating]
    assert [call for call in changes if "theirs" in json.dumps(call.params, default=str)] == []
    assert [call for call in changes if call.error] == [], "each goes after what uses it"
    actions = [call.action for call in changes]
    assert actions.index("DeleteStack") < actions.index("DeleteFunction")
    assert "cannot be used any more, and AWS deletes it at" in said
    assert "cannot remove its kind" not in said


def is_paged(proxy, name):
    tokens = ("token", "marker", "exclusivestart")
    return any(
        word in key.lower() for call in proxy.find(name) for key in call.params for word in tokens
    )


@pytest.mark.parametrize("why", ["kept", "older"])
@pytest.mark.sample(1)
def test_what_is_kept_or_older_is_left(scene, proxy, handout, why):
    if why == "kept":
        plant(proxy.endpoint, handout.tags | {KEEP_TAG: "yes"}, "ours")
    else:
        later = datetime.fromtimestamp(time.time() + 600, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        dated = set(Planter.SERVICES) - {"topic", "hosted_zone", "function", "databases"}
        plant(
            proxy.endpoint, handout.tags | {SINCE: later}, "ours", dated - {"containers", "rules"}
        )
    said = handout.assert_destroys(leaving=planted(scene))
    assert "bucket ours has the tag" in said


def test_tags_that_change_after_the_listing_are_read_again(scene, proxy, handout, ours):
    """The stack goes first, so the topic changes hands between its listing and its delete."""
    ours.stack()
    ours.topic()
    topic = {item for item in planted(scene) if item.kind not in ("stack", "queue")}

    def hand_over(call, phase):
        if call.action == "DeleteStack":
            scene.account.client("sns").untag_resource(
                ResourceArn=ours.arn("sns", "ours"), TagKeys=list(ours.tags)
            )

    proxy.on_call = hand_over
    handout.assert_destroys(leaving=topic)


def test_an_old_bucket_stays_although_its_region_dates_it_by_its_tags(scene, proxy, handout):
    def in_seconds(seconds):
        return datetime.fromtimestamp(time.time() + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def date_by_last_change(call, phase):
        if phase == "after" and call.action == "ListBuckets" and call.region != "us-east-1":
            body = re.sub("(?<=<CreationDate>)[^<]+", in_seconds(900), call.response.body.decode())
            call.response = dataclasses.replace(call.response, body=body.encode())

    Planter(proxy.endpoint, handout.tags | {SINCE: in_seconds(600)}, "old").bucket()
    proxy.on_call = date_by_last_change
    assert "bucket old has the tags of" in handout.assert_destroys(leaving=planted(scene))
    # S3 takes no other region's name as a filter.
    asked = {(call.region, call.params.get("BucketRegion")) for call in proxy.find("ListBuckets")}
    assert asked == {(REGION, REGION), ("us-east-1", None)}


@pytest.mark.sample(0)
def test_a_bucket_whose_age_may_not_be_asked_blocks_only_itself(scene, proxy, handout, ours):
    def deny_other_regions(call, phase):
        if phase == "before" and call.service == "s3" and call.region != REGION:
            return AwsError("AccessDenied", "an explicit deny in a service control policy", 403)
        return None

    ours.bucket()
    staying = planted(scene)
    Planter(proxy.endpoint, handout.tags, "a" + handout.uid.replace("-", "")).bucket()
    proxy.on_call = deny_other_regions
    assert_blocked(scene, "bucket ours", "older than the resource", "us-east-1")
    assert planted(scene) == staying


@pytest.mark.sample(0)
def test_a_log_group_whose_name_fits_no_arn_is_read(scene, proxy, handout):
    Planter(proxy.endpoint, {"owner": "them"}, "theirs#1").log_group()
    strangers = planted(scene)
    Planter(proxy.endpoint, handout.tags, "ours#1").log_group()
    handout.assert_destroys(leaving=strangers)


@pytest.mark.sample(0)
def test_a_kept_database_cluster_keeps_its_instances(scene, handout, ours):
    rds, aurora = ours.api("rds"), {"DBClusterIdentifier": "ours", "Engine": "aurora-postgresql"}
    login = {"MasterUsername": "tester", "MasterUserPassword": "not-a-secret"}
    rds.create_db_cluster(**aurora, **login, Tags=listed(handout.tags | {KEEP_TAG: "yes"}))
    rds.create_db_instance(
        DBInstanceIdentifier="writer", DBInstanceClass="db.t3.medium", **aurora, **ours.tagged()
    )
    assert f"db:writer has the tag {KEEP_TAG}" in handout.assert_destroys(leaving=planted(scene))


def test_a_bucket_and_a_zone_are_emptied_in_several_batches(scene, proxy, handout, ours):
    """The bucket gets a new object meanwhile, and the zone is too large for one change."""
    ours.bucket()
    ours.hosted_zone()
    s3, route53 = scene.account.client("s3"), scene.account.client("route53")
    text = {"Type": "TXT", "TTL": 60, "ResourceRecords": [{"Value": f'"{"x" * 250}"'}]}
    changes = [
        {"Action": "CREATE", "ResourceRecordSet": {"Name": f"n{number}.ours.test.", **text}}
        for number in range(120)
    ]
    zone = route53.list_hosted_zones()["HostedZones"][0]["Id"]
    route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch={"Changes": changes})
    made = len(proxy.calls)

    def write_once_more(call, phase):
        if phase == "after" and proxy.find("DeleteObjects") == [call]:
            s3.put_object(Bucket="ours", Key="late", Body=b"")

    proxy.on_call = write_once_more
    handout.assert_destroys()
    calls = Counter(call.action for call in proxy.calls[made:])
    assert calls["DeleteObjects"] == calls["ChangeResourceRecordSets"] == 2


@pytest.mark.parametrize(
    "action", [*LISTINGS, "s3:GetBucketTagging", "route53:ListTagsForResource*", "kms:DescribeKey"]
)
@pytest.mark.sample(2)
def test_a_denied_read_is_not_taken_for_absence(scene, proxy, handout, ours, action):
    ours.bucket()
    ours.hosted_zone()
    ours.key()
    proxy.configure(denied=[action])
    assert_blocked(scene, action.rstrip("*"), "denied")
    proxy.configure(denied=[])
    handout.assert_destroys()


def test_a_strangers_object_that_may_not_be_read_is_named(scene, proxy, handout, ours, theirs):
    theirs.bucket()
    strangers = planted(scene)
    proxy.on_call = deny("theirs", "with an explicit deny in a resource-based policy")
    ours.bucket()
    assert "bucket theirs may not be read" in handout.assert_destroys(leaving=strangers)


def test_an_object_of_ours_that_may_not_be_read_blocks_only_itself(scene, proxy, handout, ours):
    ours.bucket()
    Planter(proxy.endpoint, handout.tags, "open").bucket()
    proxy.on_call = deny("ours", "with an explicit deny in a resource-based policy")
    assert_blocked(scene, "bucket ours", "explicit deny", leaving={"bucket"})
    assert {item.id for item in planted(scene) if item.kind == "bucket"} == {"ours"}


def deny(bucket, why):
    def hook(call, phase):
        if phase == "before" and call.params.get("Bucket") == bucket:
            return AwsError("AccessDenied", f"User is not authorized {why}", 403)
        return None

    return hook


def test_deletion_protection_blocks_and_names_the_remedy(scene, handout, ours):
    ours.table(DeletionProtectionEnabled=True)
    ours.databases(DeletionProtection=True)
    remedies = (
        "aws dynamodb update-table --table-name ours --no-deletion-protection-enabled",
        "aws rds modify-db-instance --db-instance-identifier ours --no-deletion-protection",
        "aws rds modify-db-cluster --db-cluster-identifier ours --no-deletion-protection",
    )
    assert_blocked(scene, *remedies, leaving={"table", "db-cluster", "db-subnet-group"})
    assert census(planted(scene))["db-instance"] == 3

    off, rds = {"DeletionProtection": False}, ours.api("rds")
    ours.api("dynamodb").update_table(TableName="ours", DeletionProtectionEnabled=False)
    rds.modify_db_instance(DBInstanceIdentifier="ours", **off)
    rds.modify_db_cluster(DBClusterIdentifier="ours", **off)
    handout.assert_destroys()


def test_containers_take_what_is_in_them_unless_it_is_kept(scene, handout, ours, theirs):
    """A service and a task of ours also go from a stranger's cluster."""
    theirs.containers()
    strangers = planted(scene)
    ours.containers()
    ecs, service = ours.api("ecs"), {"taskDefinition": "theirs", "desiredCount": 1}
    ecs.create_service(
        cluster="theirs", serviceName="guest", **service, **ours.tagged("tags", "key", "value")
    )
    guest = {"cluster": "theirs", "taskDefinition": "theirs", "launchType": "FARGATE"}
    ecs.run_task(**guest, **ours.tagged("tags", "key", "value"))
    ecs.create_service(cluster="ours", serviceName="unmarked", **service)
    kept = ecs.create_service(
        cluster="ours", serviceName="kept", tags=[{"key": KEEP_TAG, "value": ""}], **service
    )["service"]["serviceArn"]
    destroy = scene.bivy.spawn("destroy", STORAGE)
    scene.wait_for(destroy, lambda: f"the tag {KEEP_TAG}" in destroy.log and kept in destroy.log)
    assert (
        ecs.describe_services(cluster="ours", services=[kept])["services"][0]["status"] == "ACTIVE"
    )

    ecs.untag_resource(resourceArn=kept, tagKeys=[KEEP_TAG])
    destroy.finish(0)
    assert everything(scene) == strangers


def test_strangers_are_read_once(scene, proxy, handout, ours):
    kinds = ("bucket", "repository", "queue", "topic", "table", "log_group", "key", "rules")
    plant(proxy.endpoint, {"owner": "them"}, crowd.PREFIX, kinds)
    strangers = planted(scene)
    ours.queue()
    del proxy.calls[:]
    handout.assert_destroys(leaving=strangers)
    assert len(proxy.find("sqs:ListQueues")) > 1
    reads = Counter(
        (call.name, str(call.params))
        for call in proxy.calls
        if crowd.is_about_a_stranger(call) and "Tag" in call.action
    )
    assert len(reads) >= len(kinds)
    assert set(reads.values()) == {1}


def test_an_object_whose_tags_come_late_is_read_again(scene, proxy, handout):
    sqs = scene.account.client("sqs")
    url = sqs.create_queue(QueueName="late")["QueueUrl"]

    def tag_after_the_first_read(call, phase):
        if phase == "after" and call.action == "ListQueueTags" and len(proxy.find(call.name)) == 1:
            sqs.tag_queue(QueueUrl=url, Tags=handout.tags)

    proxy.on_call = tag_after_the_first_read
    handout.assert_destroys()


def test_another_kind_is_named_and_blocks_nothing(scene, proxy, handout):
    scene.account.client("athena").create_work_group(Name="ours", Tags=listed(handout.tags))
    said = handout.assert_destroys()
    assert f"arn:aws:athena:{REGION}:{ACCOUNT}:workgroup/ours has the tags of" in said
    assert "delete it by hand" in said


def test_the_tagging_api_is_not_needed(proxy, handout, ours):
    ours.queue()
    proxy.configure(denied=["resourcegroupstaggingapi:*"])
    assert "cannot look for marked objects of other kinds" in handout.assert_destroys()
