"""Who may do what, and that no account can hold up another."""

import json
import time
from collections import Counter

import grpc
import pytest

from bivyd import account, api, slow
from harness import wait_until

ROLE = "arn:aws:iam::123456789012:role/"


@pytest.fixture
def serve(daemon, bivy):
    """Returns clients of the accounts a, b and root. The arguments describe a."""

    def start(config=None, **limits):
        accounts = [account("a", **limits), account("b"), account("root", operator=True)]
        daemon.start("--config", bivy.write(json.dumps({"accounts": accounts, **(config or {})})))
        return daemon.client("a"), daemon.client("b"), daemon.client("root")

    return start


def test_every_call_needs_an_account(serve, daemon):
    serve()
    for stranger in (daemon.client(), daemon.client("wrong-token")):
        for method in api.DESCRIPTOR.services_by_name["Provisioner"].methods_by_name:
            if method != "Watch":
                stranger.refused("UNAUTHENTICATED", method)
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            next(stranger.watch())
    assert "wrong-token" not in daemon.process.log


def test_an_account_is_confined_to_its_namespace(serve):
    a, b, root = serve()
    (theirs,) = b.ready(slow("x"), request_id="same")
    uid = theirs["metadata"]["uid"]
    methods = {
        **{method: {} for method in ("Get", "GetOutputs", "ListEvents", "Destroy", "Resume")},
        **{method: {} for method in ("Release", "SetProtection")},
        **{method: {"finalizer": "f"} for method in ("AddFinalizer", "RemoveFinalizer")},
        "Extend": {"ttl": "5s"},
    }
    for where in ({}, {"namespace": "b"}, {"uid": uid}):
        for method, fields in methods.items():
            a.refused("NOT_FOUND", method, name="x", **where, **fields)
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            next(a.watch(name="x", **where))
    a.refused("NOT_FOUND", "ReportOutcome", names=["x"], uids={"x": uid}, outcome=1)
    a.refused("NOT_FOUND", "List", namespace="b")
    assert a.names(namespace="-") == []

    for method in ("Create", "Plan"):
        a.refused("INVALID_ARGUMENT", method, resources=[slow("y", note="${x.id}")])
        a.refused("PERMISSION_DENIED", method, resources=[slow("y")], namespace="b")
        stray = {**slow("y"), "metadata": {"name": "y", "namespace": "b"}}
        a.refused("INVALID_ARGUMENT", method, resources=[stray])
    a.refused("PERMISSION_DENIED", "Sweep", provider="slow")
    assert a.ready(slow("x"), request_id="same")[0]["metadata"]["uid"] != uid
    assert next(a.watch(namespace="-", revision=0)).resource.metadata.namespace == "a"

    assert b.Get(name="x") == theirs == root.Get(name="x", namespace="b")
    assert len(root.Sweep(provider="slow")["groups"]) == 2


def test_the_limit_on_live_resources_counts_a_whole_request(serve):
    a, b, _ = serve(maxLive=2)
    a.ready(slow("x"), request_id="first")
    refusal = a.refused("RESOURCE_EXHAUSTED", "Create", resources=[slow("y"), slow("z")])
    assert refusal.reason == "TOO_MANY_RESOURCES"
    a.create(slow("y"))
    a.create(slow("x"), request_id="first")
    a.refused("PERMISSION_DENIED", "Release", name="x", force=True)
    b.create(slow("x"), slow("y"), slow("z"))
    a.Destroy(name="x")
    a.wait("x", "DESTROYED")
    a.create(slow("z"))


def test_nothing_gets_round_the_longest_ttl(serve):
    a, _, _ = serve(maxTtl="1h")
    assert a.ready(slow("x"))[0]["spec"]["ttl"] == "3600s"
    a.refused("INVALID_ARGUMENT", "Create", resources=[slow("y", {"ttl": "3601s"})])
    a.refused("INVALID_ARGUMENT", "Create", resources=[slow("y")], ttl="3601s")
    a.refused("INVALID_ARGUMENT", "Extend", name="x", ttl="3601s")
    for spec in ({"protected": True}, {"destructionPolicy": "DESTRUCTION_POLICY_NEVER"}):
        a.refused("PERMISSION_DENIED", "Create", resources=[slow("y", spec)])
    a.refused("PERMISSION_DENIED", "SetProtection", name="x", protected=True)
    a.refused("PERMISSION_DENIED", "Release", name="x")


def test_providers_clouds_and_roles_are_those_of_the_account(serve):
    a, b, root = serve(providers=["slow"], clouds=["lab"], roles=["", f"{ROLE}ci-*"])
    a.ready(slow("x", cloud="lab"), slow("y", cloud="lab", assumeRole=f"{ROLE}ci-7"))
    assert [each["name"] for each in a.ListProviders()["providers"]] == ["slow"]
    for client, document, field in [
        (a, slow("z", {"provider": "eks"}), "spec.provider"),
        (a, slow("z"), "spec.config.cloud"),
        (a, slow("z", cloud="lab\0prod"), "spec.config.cloud"),
        (a, slow("z", {"vars": {"c": "prod"}}, cloud="${var.c}"), "spec.config.cloud"),
        (a, slow("z", cloud="lab", assumeRole=f"{ROLE}admin"), "spec.config.assumeRole"),
        (a, slow("z", cloud="lab", assumeRole=ROLE + "ci-${x.id}"), "spec.config.assumeRole"),
        (b, slow("z", cloud="lab"), "spec.config.cloud"),
    ]:
        for method in ("Create", "Plan"):
            refusal = client.refused("PERMISSION_DENIED", method, resources=[document])
            assert refusal.violations[0]["field"] == field
    a.refused("PERMISSION_DENIED", "Resume", name="x", config={"cloud": "prod"})
    root.ready(slow("z", cloud="prod"))


@pytest.mark.parametrize(
    ("power", "document"),
    [
        ("local", slow("x", {"provider": "local"})),
        ("hooks", slow("x", {"hooks": {"preDestroy": [{"name": "h", "command": ["true"]}]}})),
        ("files", slow("x", boot={"script": "boot.sh"})),
        ("files", slow("x", boot="${base.id}")),
    ],
)
def test_what_reaches_the_server_itself_is_off_until_allowed(serve, power, document):
    a, b, root = serve(allow=[power])
    for client in (b, root):
        refusal = client.refused("PERMISSION_DENIED", "Create", resources=[slow("base"), document])
        assert f'allow "{power}"' in refusal.message
    assert a.Plan(resources=[slow("base"), document])["plans"]


def test_a_certificate_names_the_account(daemon, bivy, issue):
    authority = issue("ca")[1]
    issue("server", "ca", "IP:127.0.0.1")
    config = {
        "tls": {"certificate": "server.crt", "key": "server.key", "clientCa": "ca.crt"},
        "accounts": [{"name": "a", "certificateNames": ["ci.example.com", "ci"]}, account("b")],
    }
    daemon.start("--config", bivy.write(json.dumps(config)))

    def connect(identity=(), token=""):
        return daemon.client(token, grpc.ssl_channel_credentials(authority, *identity))

    named = issue("x", "ca", "DNS:ci.example.com")
    assert connect(named).create(slow("x"))[0]["metadata"]["namespace"] == "a"
    assert connect(issue("ci", "ca")).names() == ["x"]
    assert connect(token="b").names() == []
    connect().refused("UNAUTHENTICATED", "List")
    connect(issue("nobody", "ca")).refused("UNAUTHENTICATED", "List")
    connect(named, "wrong").refused("UNAUTHENTICATED", "List")
    connect(issue("ci")).refused("UNAVAILABLE", "List")
    daemon.client("b").refused("UNAVAILABLE", "List")


def test_an_open_address_needs_tls_and_accounts(daemon, bivy, issue):
    issue("server")
    tls = {"certificate": "server.crt", "key": "server.key"}
    for config in ({}, {"tls": tls}, {"accounts": [account("a")]}):
        process = daemon.spawn("--config", bivy.write(json.dumps(config)), listen="0.0.0.0:0")
        assert "needs TLS and authentication" in process.finish(2).stderr
    assert "HOST:PORT" in daemon.spawn(listen="127.0.0.1:70000").finish(2).stderr
    assert not bivy.state.exists()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("accounts:\n  - name: a\n    maxTTL: 1h\n", r"3:5: accounts[0].maxTTL: unknown field"),
        ("accounts:\n  - name: a\n", "2:5: accounts[0].name: nobody could log in"),
        ("accounts: [{name: a, tokenSha256: [hunter22]}]", "tokenSha256[0]: expected text that"),
        ("accounts: [{name: a, certificateNames: [x]}]", "only with tls.clientCa"),
        ("accounts:\n", "at least 1"),
        ("tls: {certificate: no.crt, key: manifest.yaml}", "tls.certificate: cannot read"),
        (json.dumps({"accounts": [account("a"), account("a") | {"name": "b"}]}), "another account"),
    ],
)
def test_a_bad_config_is_refused_with_its_place(daemon, bivy, text, error):
    log = daemon.spawn("--config", bivy.write(text)).finish(2).stderr
    assert error in log
    assert "hunter22" not in log
    assert not bivy.state.exists()


def test_a_watcher_that_stops_reading_is_told_where_to_resume(serve):
    a, b, _ = serve({"watchStall": "300ms"}, maxWatches=1)
    stalled = a.watch()
    stalled.initial_metadata()
    with pytest.raises(grpc.RpcError, match="1 watches open"):
        next(a.watch())
    for number in range(5):
        a.ready(slow(f"r{number}", note="x" * 900_000))
    b.ready(slow("x"))
    assert next(b.watch()).resource.metadata.name == "x"
    time.sleep(0.6)

    seen = []
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED") as caught:
        seen.extend(message.event.revision for message in stalled)
    assert f"watch again from revision {seen[-1]}" in caught.value.details()
    assert next(a.watch(revision=seen[-1])).event.revision > seen[-1]


def test_an_oversized_request_is_refused(serve):
    a, b, _ = serve()
    refusal = a.refused("RESOURCE_EXHAUSTED", "Create", manifest="#" * (20 << 20))
    assert "larger than max" in refusal.message
    b.ready(slow("x"))
    a.ready(slow("x"))


@pytest.mark.parametrize("limit", [{"requestsPerSecond": 10}, {"maxCalls": 8}])
def test_a_flood_is_refused_and_holds_up_nobody_else(serve, daemon, limit):
    a, b, _ = serve(**limit)
    a.create(slow("hung", latency="3s"))
    wait_until(daemon.objects)
    # Each waits for the slow cloud, so those that get in keep their threads.
    request = a.request("Get", name="hung", refresh=True)
    flood = [a.stub.Get.future(request, metadata=a.metadata) for _ in range(500)]
    b.ready(slow("x"))
    assert b.Get(name="x", refresh=True)["status"]["parts"][0]["observed"] == "PRESENCE_READY"
    wait_until(lambda: sum(call.done() for call in flood) > 300)
    assert not all(call.done() for call in flood)
    codes = Counter(call.code() for call in flood if call.done())
    assert set(codes) <= {grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.OK}
    refused = next(call for call in flood if call.done() and call.exception())
    assert 'the account "a" may have' in refused.details()


def test_an_account_whose_cloud_hangs_holds_up_nobody_else(serve, daemon):
    a, b, _ = serve()
    a.create(*(slow(f"r{number}", latency="1h") for number in range(100)))
    wait_until(lambda: len(a.names(phases=["PHASE_CREATING"])) >= 24)
    b.ready(slow("x", parts=3))
    assert len(daemon.objects()) == 3
