"""What a create makes, sends and reports when nothing goes wrong."""

import base64
import json
import re
import subprocess
import time
import urllib.parse
from collections import Counter

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest
import yaml

from aws.scene import EXAMPLE, EXAMPLE_CENSUS, EXPIRES, HOUR, NAME, UID
from awslab import ACCOUNT, KEY, REGION, SECRET, AwsError, Strict, client, inject
from awslab.strict.offers import versions
from awslab.wire import models
from harness import PATIENCE, timestamp

LISTED_OUTPUTS = set(re.findall(r"\w+", EXAMPLE.read_text().partition("# Outputs:")[2]))
either_cloud = pytest.mark.parametrize("strict", [Strict(), None], ids=["strict", "plain-moto"])


@either_cloud
def test_the_example_is_created_and_destroyed(scene):
    scene.create(EXAMPLE)
    scene.assert_ready()
    assert set(scene.bivy.json("outputs", NAME)) == LISTED_OUTPUTS
    scene.assert_destroys()
    assert scene.bivy.json("status") == []


# Waiting out the longer window would outlast the harness's patience.
@pytest.mark.parametrize("window", [None, "1h"])
def test_a_clean_run_waits_out_no_settle_window(scene, window):
    scene.create(EXAMPLE, env={"BIVY_SETTLE": window})
    scene.assert_destroys(env={"BIVY_SETTLE": window})


def test_validate_and_plan_change_nothing(bivy, proxy):
    bivy.run("validate", "-f", EXAMPLE)
    assert proxy.calls == []
    assert "nat-gateway" in bivy.run("plan", "-f", EXAMPLE).stdout
    assert proxy.mutations == []


def test_repeating_a_command_changes_nothing(scene, proxy):
    for command in (("create", "-f", EXAMPLE), ("destroy", NAME)):
        scene.bivy.run(*command)
        proxy.calls.clear()
        scene.bivy.run(*command)
        assert proxy.mutations == []


def test_outputs_are_what_the_cloud_reports(scene, proxy):
    scene.create(EXAMPLE)
    outputs = scene.bivy.json("outputs", NAME)
    name = scene.only("cluster").id
    cluster = client("eks", proxy.endpoint).describe_cluster(name=name)["cluster"]
    group = scene.only("security-group").id
    iam = scene.account.client("iam")
    profile = iam.get_instance_profile(InstanceProfileName=scene.only("instance-profile").id)
    (role,) = profile["InstanceProfile"]["Roles"]

    public, private = outputs.pop("publicSubnetIds"), outputs.pop("privateSubnetIds")
    assert way_out(scene, public) == [scene.only("internet-gateway").id] * 2
    assert way_out(scene, private) == [scene.only("nat-gateway").id] * 2
    assert sorted(public + private) == [subnet.id for subnet in scene.items("subnet")]
    assert base64.b64decode(outputs.pop("encodedKubeconfig")).decode() == outputs["kubeconfig"]
    assert yaml.safe_load(outputs.pop("kubeconfig"))["clusters"][0]["cluster"] == {
        "server": cluster["endpoint"],
        "certificate-authority-data": cluster["certificateAuthority"]["data"],
    }
    assert outputs == {
        "clusterName": name,
        "region": REGION,
        "version": versions.DEFAULT,
        "endpoint": cluster["endpoint"],
        "certificate": cluster["certificateAuthority"]["data"],
        "clusterArn": cluster["arn"],
        "oidcIssuer": cluster["identity"]["oidc"]["issuer"],
        "serviceCidr": "172.20.0.0/16",
        "clusterDnsIp": "172.20.0.10",
        "vpcId": scene.only("vpc").id,
        "securityGroups": [group],
        "clusterSg": group,
        "nodeRoleArn": role["Arn"],
        "iamInstanceProfileArn": profile["InstanceProfile"]["Arn"],
    }


def way_out(scene, subnets):
    """The target of each subnet's default route, or None."""
    targets = {
        link.get("SubnetId"): route.get("NatGatewayId") or route["GatewayId"]
        for table in scene.account.client("ec2").describe_route_tables()["RouteTables"]
        for link in table["Associations"]
        for route in table["Routes"]
        if route.get("DestinationCidrBlock") == "0.0.0.0/0"
    }
    return [targets.get(subnet) for subnet in subnets]


@either_cloud
def test_the_kubeconfig_runs_bivy_for_a_signed_token(scene, bivy):
    scene.create()
    (user,) = yaml.safe_load(bivy.json("outputs", NAME)["kubeconfig"])["users"]
    assert set(user["user"]) == {"exec"}
    entry = user["user"]["exec"]
    printed = subprocess.check_output(
        [entry["command"], *entry["args"]], env=bivy.env, timeout=PATIENCE
    )
    credential = json.loads(printed)
    assert (credential["kind"], credential["apiVersion"]) == ("ExecCredential", entry["apiVersion"])
    assert 0 < timestamp(credential["status"]["expirationTimestamp"]) - time.time() <= 15 * 60

    prefix, _, encoded = credential["status"]["token"].partition(".")
    assert prefix == "k8s-aws-v1"
    assert "=" not in encoded
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(encoded + "==").decode())
    query = dict(urllib.parse.parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    assert query["Action"] == "GetCallerIdentity"
    assert query["X-Amz-SignedHeaders"] == "host;x-k8s-aws-id"

    # The request is signed again, never sent.
    headers = {"x-k8s-aws-id": scene.only("cluster").id}
    request = botocore.awsrequest.AWSRequest(
        "GET", url._replace(query="").geturl(), headers, params=query
    )
    request.context["timestamp"] = query["X-Amz-Date"]
    credentials = botocore.credentials.Credentials(KEY, SECRET)
    signer = botocore.auth.SigV4QueryAuth(credentials, "sts", REGION)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signature == signer.signature(text, request)


def tags_in(call):
    """The tags that a call sends; None if its action takes none."""
    members = models.operation(call.service, call.action).input_shape.members
    if "tags" in members:
        return call.params.get("tags", {})
    if not {"Tags", "TagSpecifications"} & set(members):
        return None
    (holder,) = call.params.get("TagSpecifications", [call.params])
    return {tag["Key"]: tag["Value"] for tag in holder.get("Tags", [])}


def test_every_object_is_marked_by_the_call_that_creates_it(scene, proxy):
    began = time.time()
    scene.create(EXAMPLE, "--label", "job=42")
    uid = scene.uid()
    assert not proxy.find("Tag*") + proxy.find("CreateTags")

    parts = set()
    for call in proxy.mutations:
        if (tags := tags_in(call)) is None:
            continue
        parts.add(tags["bivy.dev/part"])
        owner = [tags[f"bivy.dev/{key}"] for key in ("uid", "name", "provider", "attempt")]
        assert owner == [uid, f"default/{NAME}", "eks", "1"], call
        if call.service == "iam":
            assert call.params["Path"] == f"/bivy/{REGION}/{uid}/"
        # These live on their cluster's terms.
        if call.action not in ("CreateNodegroup", "CreateLaunchTemplate"):
            assert tags["bivy.dev/label/job"] == "42", call
            assert began <= timestamp(tags[EXPIRES]) - 4 * HOUR <= time.time() + 1, call
    assert len(parts) == sum(UID in item.tags for item in scene.account.inventory()) == 16


def test_an_unquoted_version_keeps_its_trailing_zero(scene, proxy):
    scene.create(
        scene.bivy.write(EXAMPLE.read_text().replace('# version: "1.35"', "version: 1.30"))
    )
    assert {call.params["version"] for call in proxy.find("CreateCluster")} == {"1.30"}


def test_an_unknown_field_stops_the_create_before_any_call(scene, proxy):
    manifest = scene.bivy.write(EXAMPLE.read_text().replace("zones:", "zonse:"))
    assert re.search(r"did you mean \W?zones", scene.create(manifest, expect=2).stderr)
    assert proxy.calls == []


def test_without_nat_the_nodes_go_in_public_subnets(scene):
    scene.create(scene.manifest(network={"nat": "none"}, nodeGroups=[{"name": "a"}]))
    outputs = scene.bivy.json("outputs", NAME)
    assert scene.items("nat-gateway") + scene.items("address") == []
    assert scene.accepted("CreateNodegroup")[0].params["subnets"] == outputs["publicSubnetIds"]
    assert way_out(scene, outputs["privateSubnetIds"]) == [None, None]
    scene.assert_destroys()


def test_nat_per_zone_gives_each_private_subnet_its_own_gateway(scene):
    network = {"nat": "perZone", "zones": 3}
    scene.create(scene.manifest(network=network, nodeGroups=[{"name": "a"}]))
    more = ["subnet", "address", "nat-gateway", "route-table", "route", "route-table-association"]
    scene.assert_ready(EXAMPLE_CENSUS + Counter(more * 2))
    private = scene.bivy.json("outputs", NAME)["privateSubnetIds"]
    assert sorted(way_out(scene, private)) == [nat.id for nat in scene.items("nat-gateway")]
    scene.assert_destroys()


def test_existing_subnets_are_used_and_never_changed(scene, proxy, stranger):
    vpc = stranger.vpc()
    subnets = [stranger.subnet(vpc, 0), stranger.subnet(vpc, 1)]
    stranger.ec2.create_network_interface(SubnetId=subnets[0], Description="aws-K8S-i-0123")
    stranger.group(vpc, "k8s-elb-0123")
    theirs = scene.account.inventory()

    scene.create(scene.manifest(network={"subnetIds": subnets}, nodeGroups=[{"name": "a"}]))
    outputs = scene.bivy.json("outputs", NAME)
    assert (outputs["vpcId"], outputs["privateSubnetIds"]) == (vpc, subnets)
    scene.assert_destroys(leaving=theirs)
    changes = [call.action for call in proxy.mutations if call.service == "ec2"]
    assert changes == ["CreateLaunchTemplate", "DeleteLaunchTemplate"]


def test_a_refresh_reports_what_has_vanished(scene, proxy, stranger):
    scene.create(EXAMPLE)
    cluster, group = scene.only("nodegroup").id.split("/")
    assert scene.bivy.json("status", NAME, "--refresh")["status"]["drift"] == []
    stranger.eks.delete_nodegroup(clusterName=cluster, nodegroupName=group)
    proxy.calls.clear()
    status = scene.bivy.json("status", NAME, "--refresh", expect=1)["status"]
    assert (status["phase"], status["drift"]) == ("Failed", ["nodes-default"])
    assert proxy.mutations == []


def test_credentials_are_neither_printed_nor_stored(scene, bivy, proxy):
    role = f"arn:aws:iam::{ACCOUNT}:role/operator"
    session = client("sts", proxy.endpoint).assume_role(RoleArn=role, RoleSessionName="test")
    key, secret, token = (
        session["Credentials"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")
    )
    bivy.env.update(AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret, AWS_SESSION_TOKEN=token)
    # AWS quotes the request when it disagrees about a signature.
    proxy.on_call = inject("CreateCluster", AwsError("ServerException", f"saw {token}", 500))

    for command in (
        ("create", "-f", EXAMPLE),
        ("status", NAME, "-o", "json"),
        ("outputs", NAME, "--show-secrets"),
        ("destroy", NAME),
        ("events", NAME),
    ):
        bivy.run("-v", *command)
        for path in filter(lambda path: path.is_file(), bivy.folder.rglob("*")):
            for word in (secret, token):
                assert word.encode() not in path.read_bytes(), (command, path)
