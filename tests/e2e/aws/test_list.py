"""What is alive in the account, with no store: `list`, a sweep of all, and `destroy --uid`."""

import json
import threading
import time
from collections import Counter

import pytest

from aws.fleet import Fleet
from aws.handout import STORAGE, Handout
from aws.scene import EXPIRES, NAME, UID
from aws.spread import REGIONS, SPREAD, spread
from awslab import INSTANT, REGION, AwsError
from awslab.strict.config import USUAL_REGIONS
from harness import PATIENCE, timestamp
from local.documents import resource
from pools.site import pool

ENABLED_REGIONS = len(USUAL_REGIONS)
OWNER, CREATED, JOB = "bivy.dev/owner", "bivy.dev/created", "bivy.dev/job"
NOBODY = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
GITHUB = {
    "GITHUB_ACTOR": "dependabot[bot]",
    "GITHUB_SERVER_URL": "https://github.example",
    "GITHUB_REPOSITORY": "team/app",
    "GITHUB_RUN_ID": "7",
    "GITHUB_RUN_ATTEMPT": "2",
}
GITHUB_JOB = "https://github.example/team/app/actions/runs/7/attempts/2"


@pytest.fixture
def strict():
    return INSTANT


def marked(account, region):
    return {item.tags[UID] for item in account.inventory(region, wide=True) if UID in item.tags}


def deny(proxy, region):
    """As a policy of the organisation does."""
    refusal = AwsError("AccessDeniedException", "explicit deny in a service control policy", 403)
    proxy.on_call = lambda call, _: refusal if call.region == region else None


@pytest.mark.uses_bivyd
def test_five_regions_and_three_providers(scene, bivy, proxy, account, subtests):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    uids = spread(bivy)

    with subtests.test("each is listed once, and an empty region costs one call"):
        proxy.calls.clear()
        listed = bivy.json("list", "--all-regions")
        assert [
            (each["uid"], each["name"], each["provider"], each["region"], each["owner"])
            for each in sorted(listed, key=lambda each: REGIONS.index(each["region"]))
        ] == [
            (uids[region], f"default/{name}", provider, region, owner)
            for name, provider, region, owner, _ in SPREAD
        ]
        for each in listed:
            assert timestamp(each["expires"]) - timestamp(each["createdAt"]) == pytest.approx(
                4 * 3600, abs=2
            )
            assert each["labels"] == {"team": each["owner"]}
        calls = Counter(call.region for call in proxy.calls)
        assert len(calls) == ENABLED_REGIONS
        assert {count for region, count in calls.items() if region not in REGIONS} == {1}
        assert proxy.mutations == []
        assert not bivy.state.exists()

    with subtests.test("the regions are read side by side"):
        everyone = threading.Barrier(ENABLED_REGIONS)

        def wait_for_the_others(call, phase):
            if phase == "before" and "TagFilters" in call.params:
                everyone.wait(PATIENCE)

        proxy.on_call = wait_for_the_others
        assert len(bivy.json("ls", "--all-regions")) == len(SPREAD)
        proxy.on_call = None

    with subtests.test("the flags narrow it"):

        def regions(*flags):
            return {each["region"] for each in bivy.json("list", *flags)}

        assert regions() == {REGION}
        assert regions("--scope", "region=eu-west-1") == {"eu-west-1"}
        assert regions("--all-regions", "--provider", "ec2") == {"us-east-2", "ap-northeast-1"}
        assert regions("--all-regions", "-l", "team=platform") == {"us-west-2", "us-east-1"}

    with subtests.test("a region that cannot be read is named"):
        deny(proxy, "eu-west-1")
        done = bivy.run("list", "--all-regions", expect=3)
        assert "cannot look in eu-west-1" in done.stderr.splitlines()[-1]
        assert [region for region in REGIONS if region not in done.stdout] == ["eu-west-1"]
        proxy.on_call = None

    with subtests.test("a server lists the same"), Daemon(bivy) as daemon:
        del bivy.env["BIVY_PLUGIN_PATH"]  # Some of the tests' plugins are broken.
        assert daemon.start().user().json("list", "--all-regions") == listed

    with subtests.test("the start of a uid destroys that resource alone"):
        gone = uids["ap-northeast-1"]
        before = {region: marked(account, region) for region in REGIONS}
        bivy.run("destroy", "--uid", gone[:6])
        assert {region: marked(account, region) for region in REGIONS} == {
            region: each - {gone} for region, each in before.items()
        }
        # The tagging API still lists the terminated instances.
        assert gone not in {each["uid"] for each in bivy.json("list", "--all-regions")}


@pytest.mark.sample(0)
@pytest.mark.parametrize("regions", ["all"])
def test_one_sweep_covers_every_provider_and_region(bivy, account, regions):
    uids = spread(bivy)
    groups = bivy.json("sweep", "--all-regions", "-l", "team=release", "--delete")
    assert {each["region"] for each in groups if each["removed"]} == {"us-east-2", "ap-northeast-1"}
    assert set().union(*(marked(account, region) for region in REGIONS)) == {
        uids[region] for region in ("us-west-2", "eu-west-1", "us-east-1")
    }


def test_a_sweep_of_all_regions_takes_what_has_expired_and_names_a_gap(scene, bivy, proxy, account):
    proxy.configure(regions=(REGION, "eu-west-1", "sa-east-1"))
    scene.create(scene.manifest())
    scene.set_expiry(account.inventory(), time.time() - 3600)
    Handout(scene, "-l", "job=7", region="eu-west-1")
    scene.lose_state()
    deny(proxy, "sa-east-1")

    done = bivy.run("sweep", "--all-regions", "--delete", "-o", "json", expect=3)
    groups = {each["provider"]: each for each in json.loads(done.stdout)}
    assert (groups["eks"]["region"], groups["eks"]["removed"]) == (REGION, True)
    assert (groups["aws"]["region"], groups["aws"]["garbage"]) == ("eu-west-1", False)
    assert "in sa-east-1" in done.stderr
    scene.assert_empty()
    assert marked(account, "eu-west-1") == {groups["aws"]["uid"]}


def test_a_janitor_with_no_credentials_fails(bivy, proxy):
    for words in ("sweep", "--delete"), ("list", "--all-regions"), ("list", "--provider", "eks"):
        assert "no AWS credentials" in bivy.run(*words, expect=3, env=NOBODY).stderr
    assert (
        "passed over for lack of credentials: aws, ec2, eks" in bivy.run("list", env=NOBODY).stderr
    )
    assert proxy.calls == []


def test_credentials_that_fail_are_not_taken_for_none(bivy, proxy):
    proxy.configure(expired_keys=[bivy.env["AWS_ACCESS_KEY_ID"]])
    assert "cannot look for aws, ec2, eks" in bivy.run("list", expect=3).stderr


def test_all_regions_needs_no_default_region(bivy):
    nowhere = {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}
    assert "--all-regions" in bivy.run("list", expect=3, env=nowhere).stderr
    assert bivy.json("list", "--all-regions", env=nowhere) == []


def test_the_marks_say_who_asked_when_and_from_which_job(scene, bivy):
    scene.create(env=GITHUB)
    assert scene.tag_values(OWNER) == {"dependabot_bot_"}
    assert scene.tag_values(JOB) == {GITHUB_JOB}
    (created,) = scene.tag_values(CREATED)
    assert timestamp(created) == pytest.approx(time.time(), abs=PATIENCE)

    bivy.run("extend", NAME, "--ttl", "1h", env={"BIVY_OWNER": "another"})
    (listed,) = bivy.json("list", "--owner", "dependabot[bot]")
    assert (listed["createdAt"], listed["job"]) == (created, GITHUB_JOB)
    assert {listed["expires"]} == scene.tag_values(EXPIRES)


def test_the_origin_leaves_room_for_the_most_tags_and_labels(scene, bivy):
    labels = [f"--label=l{number}=x" for number in range(10)]
    manifest = scene.manifest(tags={f"t{number}": "x" for number in range(30)})
    scene.create(manifest, env=GITHUB)
    scene.create(manifest, *labels)
    bivy.run("protect", NAME)
    assert max(len(item.tags) for item in scene.account.inventory()) == 50
    assert scene.tag_values("bivy.dev/hold") == {"true"}
    assert scene.only("vpc").tags[OWNER] == "dependabot_bot_"


def test_the_tags_that_are_handed_out_still_fit_an_object_in_a_bucket(scene, bivy):
    bivy.env |= GITHUB
    assert len(Handout(scene).tags) == 8
    assert bivy.json("list")[0]["job"] == GITHUB_JOB


def test_a_mark_with_no_origin_is_listed(scene, bivy, account):
    scene.create(Fleet(scene).manifest())
    ids = [item.id for item in account.inventory() if OWNER in item.tags]
    account.client("ec2").delete_tags(Resources=ids, Tags=[{"Key": OWNER}, {"Key": CREATED}])
    (listed,) = bivy.json("list")
    assert (listed["owner"], listed["createdAt"]) == (None, None)
    assert "1 resource of unknown age" in bivy.run("list", "--older-than", "1s").stderr


def test_a_member_is_its_pools_and_then_its_claimers(scene, bivy):
    cluster = resource("cluster", {"network": {"nat": "none"}}, provider="eks")
    bivy.run("create", "-f", bivy.write(json.dumps(pool(cluster, name="small", max=1))), env=GITHUB)
    assert (scene.tag_values(OWNER), scene.tag_values(JOB)) == ({"pool/small"}, {None})
    gitlab = {"GITLAB_USER_LOGIN": "nightly", "CI_JOB_URL": "https://gitlab.example/app/-/jobs/9"}
    bivy.run("claim", "small", env=gitlab)
    bivy.run("resume")
    (listed,) = bivy.json("list")
    assert (listed["owner"], listed["job"]) == tuple(gitlab.values())
    assert scene.tag_values(OWNER) == {"nightly"}


def test_what_has_only_a_role_left_is_listed(scene, bivy, proxy):
    proxy.configure(denied=["ec2:Create*", "iam:CreateInstanceProfile"])
    proxy.on_call = lambda call, _: (call.matches("ec2:Create*") and time.sleep(0.5)) or None
    scene.create(None, "--keep-on-failure", expect=3)
    assert {item.kind for item in scene.account.inventory()} <= {"role", "attached-policy"}
    (listed,) = bivy.json("list")
    assert ({listed["expires"]}, listed["costPerHour"]) == (scene.tag_values(EXPIRES), 0)


def test_objects_in_another_region_are_part_of_their_resource(scene, bivy, proxy, account):
    proxy.configure(regions=(REGION, "eu-west-1"))
    handout = Handout(scene)
    tags = [{"Key": key, "Value": value} for key, value in handout.tags.items()]
    account.client("ec2", "eu-west-1").create_volume(
        AvailabilityZone="eu-west-1a",
        Size=73,
        VolumeType="gp3",
        TagSpecifications=[{"ResourceType": "volume", "Tags": tags}],
    )
    expires = bivy.json("extend", STORAGE, "--ttl", "9h")[0]["status"]["expires"]
    scene.lose_state()
    (listed,) = bivy.json("list", "--all-regions")
    assert (listed["region"], listed["expires"], listed["costPerHour"]) == (REGION, expires, 0.01)

    bivy.run("destroy", "--uid", handout.uid[:12])
    assert marked(account, REGION) == marked(account, "eu-west-1") == set()


def test_a_key_in_another_region_has_no_price_but_is_no_sign_of_life(scene, bivy, proxy, account):
    proxy.configure(regions=(REGION, "eu-west-1"))
    tags = [{"TagKey": key, "TagValue": value} for key, value in Handout(scene).tags.items()]
    account.client("kms", "eu-west-1").create_key(Tags=tags)
    (listed,) = bivy.json("list", "--all-regions")
    assert (listed["region"], listed["costPerHour"]) == (REGION, None)
    assert bivy.json("list", "--scope=region=eu-west-1") == []


def test_destroy_by_uid_does_not_trust_a_list_that_lags(scene, bivy, proxy):
    scene.create(Fleet(scene).manifest())
    uid = bivy.json("list")[0]["uid"]
    scene.lose_state()
    proxy.configure(denied=["resourcegroupstaggingapi:*"], regions=(REGION,))
    assert "listing everything" in bivy.run("destroy", "--uid", uid[:8]).stderr
    assert marked(scene.account, REGION) == set()
