"""Each source of credentials, from the real binary to a mock on loopback."""

import contextlib
import email.utils
import hashlib
import json
import subprocess
import threading
import time
from datetime import UTC, datetime

import pytest
import yaml

from aws.fleet import NODES, Fleet
from aws.scene import HOUR, NAME
from aws.tokens import ROLE, owner_of
from awslab import ACCOUNT, KEY, OTHER_ACCOUNT, OTHER_KEY, REGION, SECRET, AwsError, Proxy
from awslab.backend import send
from awslab.call import Response
from awslab.clients import HOST
from awslab.server import Server
from awslab.wire import replies, requests
from harness import PATIENCE, timestamp


@pytest.fixture
def fleet(scene):
    return Fleet(scene)


@pytest.fixture
def serve():
    """Starts a server that answers with a function, and returns its URL."""
    with contextlib.ExitStack() as servers:

        def start(answer):
            server = servers.enter_context(Server(answer))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return f"http://{HOST}:{server.server_port}"

        yield start


@pytest.fixture
def keyless(bivy, scene):
    del bivy.env["AWS_ACCESS_KEY_ID"], bivy.env["AWS_SECRET_ACCESS_KEY"]


def rfc3339(seconds_ahead):
    return datetime.fromtimestamp(time.time() + seconds_ahead, UTC).isoformat()


def issued(key, lifetime=HOUR):
    fields = {"AccessKeyId": key, "SecretAccessKey": SECRET, "Token": "a/b+c="}
    return json.dumps(fields | {"Version": 1, "Expiration": rfc3339(lifetime)})


def ok(text):
    return Response(200, {}, text.encode())


def configure(bivy, text):
    bivy.env["AWS_CONFIG_FILE"] = str(bivy.write(text, "config"))


def keys_used(scene):
    """Lists the account, and returns the keys that EC2 saw."""
    scene.bivy.run("sweep", "--provider", "ec2")
    return {call.key for call in scene.proxy.find("ec2:*")}


def issued_by(call):
    return call.response.body.decode().partition("<AccessKeyId>")[2].partition("<")[0]


def test_a_web_identity_is_traded_for_a_role(scene, bivy, proxy, keyless):
    token = bivy.write("a.web+identity\n", "token")
    bivy.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": ROLE}
    keys = keys_used(scene)
    (call,) = proxy.find("AssumeRoleWithWebIdentity")
    assert call.params["WebIdentityToken"] == "a.web+identity"
    assert keys == {issued_by(call)}


def test_a_profiles_role_is_assumed_with_what_a_process_gives(scene, bivy, proxy, keyless):
    output = bivy.write(issued("from-process"), "my keys.json")
    configure(
        bivy,
        f"""
        [default]
        role_arn = {ROLE}
        source_profile = vault
        external_id = a=b
        duration_seconds = 900
        [profile vault]
        credential_process = cat "{output}"
        """,
    )
    keys = keys_used(scene)
    (call,) = proxy.find("AssumeRole")
    assert (call.key, call.params["ExternalId"]) == ("from-process", "a=b")
    assert keys == {issued_by(call)}


def test_an_sso_login_is_read_from_the_cache(scene, bivy, serve, keyless):
    start = "https://start.invalid"
    cached = json.dumps({"accessToken": "bearer", "expiresAt": rfc3339(HOUR)})
    bivy.write(cached, f"home/.aws/sso/cache/{hashlib.sha1(start.encode()).hexdigest()}.json")
    entries = {"start_url": start, "region": REGION, "account_id": ACCOUNT, "role_name": "a+b"}
    configure(bivy, "[default]\n" + "".join(f"sso_{k} = {v}\n" for k, v in entries.items()))

    def portal(request):
        asked = dict(requests.url_pairs(request)), request.headers["x-amz-sso_bearer_token"]
        if asked != ({"account_id": ACCOUNT, "role_name": "a+b"}, "bearer"):
            return Response(401, {}, b"")
        keys = {"accessKeyId": "from-sso", "secretAccessKey": SECRET, "sessionToken": "t"}
        keys["expiration"] = int((time.time() + HOUR) * 1000)
        return ok(json.dumps({"roleCredentials": keys}))

    bivy.env["AWS_ENDPOINT_URL_SSO"] = serve(portal)
    assert keys_used(scene) == {"from-sso"}


def test_instance_metadata_is_asked_with_a_session_and_past_any_proxy(scene, bivy, serve, keyless):
    roles = "/latest/meta-data/iam/security-credentials/"

    def metadata(request):
        if (request.method, request.target) == ("PUT", "/latest/api/token"):
            if request.headers["x-aws-ec2-metadata-token-ttl-seconds"]:
                return ok("session")
        elif request.headers["x-aws-ec2-metadata-token"] == "session":
            return ok({roles: "node", roles + "node": issued("from-metadata")}[request.target])
        return Response(401, {}, b"")

    bivy.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = serve(metadata)
    del bivy.env["AWS_EC2_METADATA_DISABLED"]
    assert keys_used(scene) == {"from-metadata"}

    diverted = []
    http_proxy = serve(lambda request: diverted.append(request))
    bivy.run("token", "--cluster", "c", env={"http_proxy": http_proxy})
    assert diverted == []


def test_a_pods_credentials_are_renewed_before_aws_rejects_them(scene, bivy, fleet, serve, keyless):
    def agent(request):
        return ok(issued(request.headers["Authorization"], lifetime=2))

    bivy.env |= {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": serve(agent) + "/v1/credentials",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(bivy.write("first", "token")),
    }
    proxy = scene.proxy
    proxy.configure(instance_create=HOUR)
    creating = scene.create_until("RunInstances", fleet.manifest())
    bivy.write("second", "token.new").replace(bivy.folder / "token")
    scene.wait_for(creating, lambda: any(call.key == "second" for call in proxy.find("ec2:*")))
    proxy.advance(HOUR)
    creating.finish()
    assert next(call for call in proxy.calls if call.key == "second").action == "GetCallerIdentity"
    assert [call for call in proxy.calls if call.error] == []
    fleet.assert_ready(1)


def test_a_role_holds_for_every_call_outlasts_its_session_and_is_remembered(scene, bivy, fleet):
    proxy = scene.proxy
    proxy.configure(instance_create=2 * HOUR)
    creating = scene.create_until("RunInstances", fleet.manifest(assumeRole=ROLE))
    proxy.advance(2 * HOUR)
    creating.finish()
    assert len({call.key for call in proxy.find("ec2:*")}) == 2
    assert len(proxy.find("RunInstances")) == 1
    assert scene.account.inventory() == set()
    assert scene.account.inventory(key=OTHER_KEY) != set()

    assert bivy.json("sweep", "--provider", "ec2", "--scope", f"assumeRole={ROLE}") != []
    bivy.run("destroy", NODES)
    assert scene.account.inventory(key=OTHER_KEY) == set()
    assert {call.action for call in proxy.calls if call.key == KEY} == {"AssumeRole"}
    stored = b"".join(path.read_bytes() for path in bivy.state.rglob("*") if path.is_file())
    assert not [call for call in proxy.find("AssumeRole") if issued_by(call).encode() in stored]


def test_a_role_that_is_denied_is_not_replaced_by_the_operators_own_keys(scene, proxy, fleet):
    proxy.configure(denied=["sts:AssumeRole"])
    assert ROLE in scene.create(fleet.manifest(assumeRole=ROLE), expect=1).stderr
    assert {call.action for call in proxy.calls} == {"AssumeRole"}


def test_a_token_is_signed_as_the_role(bivy, proxy):
    printed = bivy.run("token", "--cluster", "a  b+c/%", "--assume-role", ROLE).stdout
    assert f"{OTHER_ACCOUNT}:assumed-role/ci/" in owner_of(proxy, printed, "a  b+c/%")


def test_the_kubeconfig_of_a_cluster_made_as_a_role_mints_a_token_each_time(scene, bivy, proxy):
    scene.create(scene.manifest(assumeRole=ROLE))
    outputs = bivy.json("outputs", NAME)
    entry = yaml.safe_load(outputs["kubeconfig"])["users"][0]["user"]["exec"]
    for _ in range(2):
        proxy.advance(2 * HOUR)  # all earlier sessions have expired
        argv = [entry["command"], *entry["args"]]
        printed = subprocess.check_output(argv, env=bivy.env, timeout=PATIENCE)
        assert "assumed-role/ci/" in owner_of(proxy, printed, outputs["clusterName"])
    files = (path for path in bivy.state.rglob("*") if path.is_file())
    assert not [path for path in files if b"k8s-aws-v1" in path.read_bytes()]


def test_a_clock_that_is_hours_off_is_corrected(scene, bivy, account, fleet, serve):
    ahead, refused = [3 * HOUR], []

    def aws_in_the_future(request):
        call, _ = requests.decode(request)
        if call.action == "RunInstances" and len(refused) == 1:
            ahead[0] = -HOUR  # the operator's clock jumps
        now = time.time() + ahead[0]
        if abs(timestamp(request.headers["X-Amz-Date"]) - now) > 300:
            refused.append(call.action)
            reply = replies.render_error(call.service, AwsError("RequestExpired"))
        else:
            headers = dict(request.headers)
            reply = send(bare.endpoint, request.method, request.target, headers, request.body)
        headers = {name: text for name, text in reply.headers.items() if name.lower() != "date"}
        date = email.utils.formatdate(now, usegmt=True)
        return Response(reply.status, headers | {"Date": date}, reply.body)

    image = fleet.stranger.ec2.register_image(Name="own", RootDeviceName="/dev/sda1")["ImageId"]
    volumes = [{"device": "/dev/sda1", "size": 20}]
    with Proxy(account.endpoint) as bare:
        scene.use_endpoint(serve(aws_in_the_future))
        scene.create(fleet.manifest(ami=image, volumes=volumes), "--settle=1h")
    assert refused == ["GetCallerIdentity", "RunInstances"]
    fleet.assert_ready(1)


@pytest.mark.parametrize(
    ("region", "partition"), [("cn-northwest-1", "aws-cn"), ("us-gov-west-1", "aws-us-gov")]
)
def test_another_partition_is_signed_for(scene, bivy, proxy, fleet, region, partition):
    role = f"arn:{partition}:iam::{ACCOUNT}:role/ci"
    proxy.configure(denied=["*Offerings"])  # moto knows of none in these regions
    scene.create(fleet.manifest(region=region, assumeRole=role))
    assert scene.account.inventory(region) != set()
    bivy.run("destroy", NODES)
    assert scene.account.inventory(region) == set()
    assert {call.region for call in proxy.calls} == {region}
