"""Runs, readers and tokens on a server that several accounts share."""

import json
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest

from bivyd import account, slow
from harness import timestamp, wait_until
from local.documents import resource, write

RUN = "run-0123456789ab"
BEAT = {"heartbeat": "600s"}
PASSWORD = "correct-horse"


@pytest.fixture
def serve(daemon, bivy):
    def start(*accounts):
        return daemon.start("--config", bivy.write(json.dumps({"accounts": accounts})))

    return start


def test_the_namespace_of_a_run_belongs_to_its_account(serve):
    taken = "c-0123456789ab"
    daemon = serve(account("a"), account("b"), account("c", namespace=taken))
    a, b = daemon.client("a"), daemon.client("b")
    request = {"namespace": RUN, "run": BEAT, "resources": [slow("x")], "request_id": "same"}
    uid = a.Create(**request)["resources"][0]["metadata"]["uid"]

    def check():
        assert (a.names(namespace="-"), b.names(namespace="-")) == (["x"], [])
        b.refused("PERMISSION_DENIED", "Create", **request)
        for method in "Create", "Plan":
            b.refused("PERMISSION_DENIED", method, namespace=RUN, resources=[slow("y")])
        for method, fields in {
            "Get": {"uid": uid},
            "List": {"namespace": RUN},
            "Destroy": {"uids": [uid]},
            "Cancel": {"uids": [uid]},
            "Reconcile": {"uids": [uid]},
            "Wait": {"revisions": {uid: 0}},
            "GetRun": {"namespace": RUN},
            "Heartbeat": {"namespace": RUN},
            "EndRun": {"namespace": RUN, "outcome": "RUN_OUTCOME_TEST_PASSED"},
        }.items():
            b.refused("NOT_FOUND", method, **fields)
        assert b.Reconcile(namespace="-") == {}

    check()
    daemon.kill()
    daemon.start()
    wait_until(lambda: a.reachable() and b.reachable())
    check()

    a.EndRun(namespace=RUN, outcome="RUN_OUTCOME_TEST_PASSED")
    wait_until(lambda: not a.names(namespace="-"))
    b.refused("PERMISSION_DENIED", "Create", **request)
    a.refused("INVALID_ARGUMENT", "Create", **request | {"request_id": "later"})
    b.refused("PERMISSION_DENIED", "Create", **request | {"namespace": taken})
    b.refused("INVALID_ARGUMENT", "Create", **request | {"namespace": "staging"})


def test_a_run_cannot_take_a_namespace_that_an_operator_has_used(serve):
    daemon = serve(account("a"), account("root", operator=True))
    a, root = daemon.client("a"), daemon.client("root")
    request = {"namespace": RUN, "run": BEAT, "resources": [slow("y")]}
    root.create(slow("x"), namespace=RUN)
    a.refused("PERMISSION_DENIED", "Create", **request)
    root.Destroy(namespace=RUN, name="x")
    wait_until(lambda: not root.names(namespace=RUN))
    a.refused("PERMISSION_DENIED", "Create", **request)


def test_an_accounts_limits_count_its_runs(serve):
    daemon = serve(account("a", maxLive=2, maxTtl="1h"))
    user = daemon.user("a")
    manifest = write(user, resource("env", provider="slow"))
    user.run("create", "-f", manifest)
    user.run("run", "-f", manifest, "--keep-failed", "9h", "--", "false", expect=1)
    for each in user.json("status", "-A"):
        status = each["status"]
        assert 3599 < timestamp(status["expires"]) - timestamp(status["startedAt"]) < 2 * 3600

    daemon.kill()
    daemon.start()
    assert "may have 2" in user.run("run", "-f", manifest, "--", "true", expect=125).stderr
    user.run("create", "-f", manifest)
    user.run("create", "-f", write(user, resource("more", provider="slow")), expect=2)
    user.run("destroy", "--all", "-A")
    assert daemon.objects() == []
    user.run("create", "-f", manifest)


def test_a_reader_sees_other_namespaces_without_secrets_and_changes_nothing(serve):
    daemon = serve(account("team-a"), account("other"), account("r", readNamespaces=["team-*"]))
    owner, reader = daemon.client("team-a"), daemon.client("r")
    daemon.client("other").ready(slow("hidden"))
    document = slow("x", password="${var.word}")
    (before,) = owner.ready(document, vars={"word": PASSWORD})
    uid = before["metadata"]["uid"]
    named = {"namespace": "team-a", "name": "x"}

    seen = [
        reader.Get(**named, cli_view=True, refresh=True),
        reader.List(namespace="-", cli_view=True),
        reader.GetOutputs(**named),
        reader.ListEvents(**named),
        reader.Wait(revisions={uid: 0}),
    ]
    assert all(seen)
    assert PASSWORD not in json.dumps(seen)
    assert reader.names(namespace="-") == ["x"]
    assert next(reader.watch(namespace="-", revision=0)).resource.metadata.name == "x"
    reader.refused("NOT_FOUND", "Get", namespace="other", name="hidden")
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        next(reader.watch(namespace="other"))

    for method, fields in [
        *((method, named | {"show_secrets": True}) for method in ("Get", "GetOutputs")),
        *((method, named) for method in ("Destroy", "Resume", "Release", "SetProtection")),
        *((method, named | {"finalizer": "f"}) for method in ("AddFinalizer", "RemoveFinalizer")),
        *((method, {"uids": [uid]}) for method in ("Destroy", "Cancel", "Reconcile")),
        *((each, {"namespace": "team-a", "resources": [slow("y")]}) for each in ("Create", "Plan")),
        *((method, {"namespace": "team-a"}) for method in ("Reconcile", "GetClusterToken")),
        ("Get", {"uid": uid, "cli_view": True, "show_secrets": True}),
        ("Extend", named | {"ttl": "5s"}),
        ("ReportOutcome", {"namespace": "team-a", "names": ["x"], "outcome": 1}),
    ]:
        reader.refused("PERMISSION_DENIED", method, **fields)

    user = daemon.user("r")
    assert "team-a/x" in user.run("status", "-A").stdout
    assert "may only read" in user.run("outputs", "team-a/x", "--show-secrets", expect=2).stderr
    user.run("exec", "team-a/x", "--", "true", expect=125)
    user.run("destroy", "team-a/x", expect=2)
    user.run("destroy", "--all", "-A", "--ignore-not-found")
    assert owner.Get(name="x") == before


def start_waiting(user, *flags, **options):
    """Starts a destroy, which calls the server again once the finalizer `f` is removed."""
    document = resource("one", provider="slow", metadata={"finalizers": ["f"]})
    user.run("create", "-f", write(user, document), *flags)
    process = user.spawn("destroy", "one", *flags, **options)
    wait_until(lambda: "finalizer f" in process.log)
    return process


def rotate(daemon, serve, token):
    """From now on the server knows the account `a` only by this token."""
    daemon.kill()
    serve(account(token) | {"name": "a"})
    daemon.user(token).run("finalizer", "remove", "one", "f")


def test_a_token_file_is_read_for_each_call(serve):
    daemon = serve(account("a"))
    user = daemon.user("not-this-token")
    process = start_waiting(user, "--token-file", user.write("a\n", "token"))
    user.write("second", "token.new").replace(user.folder / "token")
    rotate(daemon, serve, "second")
    process.finish()
    refused = user.run("status", env={"BIVY_TOKEN": "two\nlines"}, expect=2)
    assert "more than one line" in refused.stderr


@pytest.fixture
def github():
    """Stands in for the runner's token service. It hands out `github.token`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            right = query == {"api-version": "2", "audience": "https://bivy"}
            known = self.headers["Authorization"] == "Bearer j"
            self.send_response(200 if right and known else 403)
            self.end_headers()
            self.wfile.write(json.dumps({"value": server.token}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.token = "a"
        server.variables = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"http://127.0.0.1:{server.server_port}/t?api-version=2",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "j",
        }
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_a_token_from_github_is_renewed_when_the_server_refuses_it(serve, github):
    daemon = serve(account("a"))
    user = daemon.user()
    user.env["BIVY_OIDC_AUDIENCE"] = "https://bivy"
    assert "id-token: write" in user.run("status", expect=2).stderr
    user.env |= github.variables
    assert "HTTP 403" in user.run("status", "--oidc-audience", "other", expect=2).stderr

    process = start_waiting(user)
    github.token = "second"
    rotate(daemon, serve, "second")
    process.finish()


def test_destroying_all_of_anothers_namespace_is_refused_and_not_taken_for_done(serve):
    daemon = serve(account("a"), account("b"), account("reader", readNamespaces=["a"]))
    for name in "a", "b", "reader":
        daemon.client(name).Create(resources=[slow("x")])
    for name, cause in ("b", "may not use a"), ("reader", "may only read a"):
        assert cause in daemon.user(name).run("destroy", "--all", "-n", "a", expect=2).stderr
    assert daemon.client("a").names() == ["x"]


def test_a_rollback_reaches_no_other_namespace_of_its_batch(serve, bivy):
    daemon = serve(account("a"), account("b"))
    documents = (resource("x", provider="slow", metadata={"namespace": n}) for n in "ab")
    made = bivy.json("create", "-f", write(bivy, *documents, name="both.yaml"))
    uid = next(each["metadata"]["uid"] for each in made if each["metadata"]["namespace"] == "a")
    daemon.user("a").run("destroy", "x")
    daemon.client("a").refused("NOT_FOUND", "Cancel", uids=[uid], roll_back_destroyed=True)
    assert daemon.client("b").names(phases=["PHASE_READY"]) == ["x"]
