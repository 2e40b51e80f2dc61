"""What `plan`, `list` and `run` say of money, at the prices of the lab's Price List API."""

import json
import re

import pytest

from aws import policies
from aws.fleet import Fleet
from aws.handout import Handout
from aws.scene import EXAMPLE, NAME
from aws.workloads import Workloads, listed
from awslab import INSTANT, Hold
from awslab.strict.account import DEARER
from harness import clock_ahead, timestamp

CLUSTER, NAT, ADDRESS, NODE, GIB = 0.10, 0.045, 0.005, 0.096, 0.08 / 730
FLAT = CLUSTER + NAT + ADDRESS
WHOLE = FLAT + 2 * (NODE + 20 * GIB)
NODES = [{"name": "default", "instanceTypes": ["m5.large"], "desired": 2}]
NOBODY = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def strict():
    return INSTANT


def planned(bivy, manifest=EXAMPLE, *flags, **options):
    (plan,) = bivy.json("plan", "-f", manifest, *flags, **options)
    return plan["cost"]


def unpriced(cost):
    return [each["what"] for each in cost["charges"] if "perHour" not in each]


@pytest.mark.uses_bivyd
def test_a_plan_has_the_cost_an_hour_and_until_the_expiry(bivy):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    cost = planned(bivy)
    assert (cost["perHour"], cost["untilExpiry"]) == pytest.approx((WHOLE, 4 * WHOLE))
    last = bivy.run("plan", "-f", EXAMPLE).stdout.splitlines()[-1]
    assert last == "cost: $0.346 an hour; until the expiry in 4h, about $1.39"
    assert bivy.run("plan", "-f", EXAMPLE, "--ttl=never").stdout.endswith("with no expiry\n")
    with Daemon(bivy) as daemon:
        assert planned(daemon.start().user()) == cost


def test_a_plan_of_what_exists_counts_to_its_own_expiry(scene, bivy):
    manifest = scene.manifest()
    scene.create(manifest)
    bivy.run("extend", NAME, "--ttl", "10h")
    assert planned(bivy, manifest)["untilExpiry"] == pytest.approx(10 * CLUSTER, rel=0.01)


@pytest.mark.parametrize(
    ("config", "price"),
    [
        ({"region": "eu-west-1"}, CLUSTER * DEARER),
        (
            {"region": "us-east-1", "network": {"nat": "perZone", "zones": 3}},
            CLUSTER + 3 * (NAT + ADDRESS),
        ),
        ({"version": "1.32"}, CLUSTER + 0.50),
        ({"nodeGroups": NODES}, CLUSTER + 2 * (NODE + 20 * GIB + ADDRESS)),
    ],
)
def test_the_price_follows_the_config(scene, bivy, config, price):
    assert planned(bivy, scene.manifest(**config))["perHour"] == pytest.approx(price)


def test_what_has_no_price_is_named_and_is_never_zero(scene, bivy):
    manifest = scene.manifest(nodeGroups=[NODES[0] | {"instanceTypes": ["c5.large"]}])
    assert unpriced(planned(bivy, manifest)) == ["2 x c5.large"]
    *_, total, missing = bivy.run("plan", "-f", manifest).stdout.splitlines()
    assert re.fullmatch(r"cost: \$0.114\+ an hour; .* at least \$0.46", total)
    assert missing == "no price for: 2 x c5.large"

    Handout(scene, buckets=[{"name": "results"}])
    assert bivy.json("list")[0]["costPerHour"] is None
    assert "$" not in bivy.run("list").stdout


@pytest.mark.parametrize("trouble", ["denied", "no credentials", "no answer"])
def test_without_the_api_the_flat_rates_are_built_in_and_dated(bivy, proxy, trouble):
    hold = Hold("pricing:*")
    proxy.on_call = hold if trouble == "no answer" else None
    proxy.configure(denied=["pricing:*"])
    done = bivy.run(
        "plan", "-f", EXAMPLE, "-o", "json", env=NOBODY if trouble == "no credentials" else {}
    )
    hold.release()
    cost = json.loads(done.stdout)[0]["cost"]
    assert cost["perHour"] == pytest.approx(FLAT)
    assert unpriced(cost) == ["2 x m5.large", "40 GiB of gp3"]
    assert "August 2026" in done.stderr
    assert len(proxy.find("pricing:*")) <= 1


@pytest.mark.uses_faketime
def test_prices_are_cached_for_a_week_and_outlast_the_api(bivy, proxy):
    cost = planned(bivy)
    proxy.calls.clear()
    assert planned(bivy) == cost
    assert proxy.calls == []

    proxy.configure(denied=["pricing:*"])
    assert planned(bivy, env=clock_ahead(8 * 24 * 3600))["perHour"] == cost["perHour"]
    assert proxy.find("pricing:*")
    proxy.violations.clear()  # The first signature was for the wrong day.
    # An emulator's prices must never be shown for AWS.
    elsewhere = {"AWS_ENDPOINT_URL_PRICING": proxy.endpoint.replace("127.0.0.1", "localhost")}
    assert unpriced(planned(bivy, env=elsewhere))


def test_a_list_counts_what_a_cluster_has_made_and_nothing_of_a_strangers(scene, bivy, proxy):
    scene.create(EXAMPLE)
    assert bivy.json("list")[0]["costPerHour"] == pytest.approx(WHOLE, abs=1e-6)

    ours = Workloads(scene, scene.only("cluster").id)
    ours.classic_balancer()
    described = "ELB " + ours.balancer().partition("loadbalancer/")[2]
    ec2 = scene.account.client("ec2")
    for text in described, "ELB app/strangers/1":
        made = ec2.create_network_interface(SubnetId=ours.subnets[0], Description=text)
        ec2.associate_address(
            AllocationId=ec2.allocate_address()["AllocationId"],
            NetworkInterfaceId=made["NetworkInterface"]["NetworkInterfaceId"],
        )
    ours.volume()
    ec2.create_volume(AvailabilityZone="us-west-2a", Size=500)
    (cluster,) = bivy.json("list")
    added = 0.025 + 0.0225 + 0.005 + 0.10 / 730
    assert cluster["costPerHour"] == pytest.approx(WHOLE + added, abs=1e-6)

    bivy.run("list", "--all-regions")
    calls = [call for call in proxy.calls if call.started > proxy.mutations[-1].started]
    assert policies.needed_by(calls) | {
        "iam:GetRole",
        "iam:GetInstanceProfile",
    } == policies.allowed("list")


def test_a_list_counts_the_balancer_of_auto_mode_but_none_that_is_shared(scene, bivy):
    scene.create(EXAMPLE)
    ours = Workloads(scene, scene.only("cluster").id)
    balancers = {
        "ours": {"eks:eks-cluster-name": ours.name, "ingress.eks.amazonaws.com/stack": "a/b"},
        "theirs": {"eks:eks-cluster-name": "another"},
        "shared": {f"kubernetes.io/cluster/{ours.name}": "shared"},
        "of-two": ours.tags | {"kubernetes.io/cluster/zebra": "owned"},
    }
    for name, tags in balancers.items():
        scene.account.client("elbv2").create_load_balancer(
            Name=name, Subnets=ours.subnets, Tags=listed(tags)
        )
    assert bivy.json("list")[0]["costPerHour"] == pytest.approx(WHOLE + 0.0225, abs=1e-6)


def test_a_stopped_instance_costs_only_its_volume(scene, bivy):
    fleet = Fleet(scene)
    scene.create(fleet.manifest(instanceTypes=["m5.large"], volumes=[{"size": 73}], publicIp=False))
    assert bivy.json("list")[0]["costPerHour"] == pytest.approx(NODE + 0.008)
    scene.account.client("ec2").stop_instances(InstanceIds=[scene.only("instance").id])
    assert bivy.json("list")[0]["costPerHour"] == pytest.approx(0.008)


def test_a_run_ends_with_what_it_spent(scene, bivy):
    manifest = scene.manifest(nodeGroups=[NODES[0] | {"desired": 400}])
    done = bivy.run("run", "-f", manifest, "--", "sleep", "2")
    (space,) = re.findall(r"namespace (\S+)", done.stderr)
    spans = [span for stage in bivy.json("timeline", "-n", space) for span in stage["spans"]]
    nodes = [span for span in spans if span["name"] == "nodes-default"]
    hours = (timestamp(nodes[-1]["end"]) - timestamp(nodes[0]["start"])) / 3600
    (spent,) = re.findall(r"the test passed after \S+; it cost about \$(\S+)", done.stderr)
    assert float(spent) == pytest.approx(hours * 400 * (NODE + 20 * GIB + ADDRESS), abs=0.01)


@pytest.mark.uses_bivyd
def test_a_run_through_a_server_does_too(scene, bivy):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    manifest = scene.manifest()
    with Daemon(bivy) as daemon:
        del bivy.env["BIVY_PLUGIN_PATH"]  # Some of the tests' plugins are broken.
        done = daemon.start().user().run("run", "-f", manifest, "--", "true")
    assert re.search(r"the test passed after \S+; it cost ", done.stderr)
