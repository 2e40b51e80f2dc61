"""A provider that runs programs is allowed by name, for as long as the operator says so."""

import json

import pytest

from bivyd import account
from harness import wait_until
from local.documents import SLEEPER, remains, resource, write
from local.scripted import lines, scripted
from pools.site import Site


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def serve(daemon, bivy):
    """Starts the server anew. The account `a` has these powers, and `b` has all."""

    def start(*allow, name="a"):
        if daemon.runs:
            daemon.stop()
        accounts = [
            account(name, namespace="a", allow=allow),
            account("b", namespace="a", allow=["exec", "hooks", "local"]),
        ]
        daemon.start("--config", bivy.write(json.dumps({"accounts": accounts})), "--settle=0s")
        return daemon.client(name)

    return start


def create(client, document):
    client.Create(manifest=json.dumps(document))
    return client.wait(document["metadata"]["name"], "READY")


def wait_blocked(client, name, **fields):
    def blockers():
        return json.dumps(client.Get(name=name, **fields)["status"].get("blockers", []))

    wait_until(lambda: 'allow \\"exec\\"' in blockers())


def test_a_misspelt_name_stops_the_server(daemon, bivy):
    assert "did you mean" in daemon.spawn("--allow=hooks,exce").finish(expect=2).stderr
    config = bivy.write(json.dumps({"accounts": [account("a", allow=["hold", "hook"])]}))
    assert "accounts[0].allow" in daemon.spawn("--config", config).finish(expect=2).stderr


@pytest.mark.parametrize("successor", ["a", "renamed"], ids=["power", "account"])
def test_a_destroy_is_blocked_while_what_allowed_its_program_is_gone(serve, log, successor):
    create(serve("exec"), scripted("x", log))
    client = serve("local", name=successor)
    client.Destroy(name="x")
    wait_blocked(client, "x")
    assert lines(log) == ["create x"]
    serve("exec").wait("x", "DESTROYED")
    assert lines(log) == ["create x", "destroy x"]


def test_so_is_that_of_a_member_of_a_pool(serve, daemon, log):
    serve("exec")
    Site(daemon.user("a"), "server").create(scripted("x", log))
    client = serve()
    (member,) = client.List(namespace="-")["resources"]
    client.DeletePool(name="small")
    wait_blocked(client, "x", namespace=member["metadata"]["namespace"])
    assert lines(log) == ["create x"]


def test_without_its_powers_a_local_resource_goes_and_no_hook_runs(serve, bivy, log):
    hooks = {"preDestroy": [{"name": "own", "command": ["touch", str(log)]}]}
    create(serve("local", "hooks"), resource("x", {"processes": [SLEEPER]}, hooks=hooks))
    client = serve()
    client.Destroy(name="x")
    client.wait("x", "DESTROYED")
    assert (remains(bivy), log.exists()) == ([], False)
    assert "hooks are off" in json.dumps(client.ListEvents(name="x"))


def test_a_create_does_not_finish_without_its_hooks(serve, daemon, log):
    script = 'test -e "$0" && again=1; echo ran >>"$0"; test "$again" || sleep 600'
    hooks = {"postCreate": [{"name": "own", "command": ["sh", "-c", script, str(log)]}]}
    serve("local", "hooks").Create(manifest=json.dumps(resource("x", hooks=hooks)))
    wait_until(lambda: lines(log))
    client = serve("local")
    wait_until(lambda: "hooks are off" in json.dumps(client.ListEvents(name="x")))
    assert (client.phase("x"), lines(log)) == ("CREATING", ["ran"])
    serve("local", "hooks").wait("x", "READY")
    assert lines(log) == ["ran", "ran"]


def test_a_post_create_hook_needs_the_power_and_takes_no_on_error(serve, daemon):
    def typed(**hook):
        hooks = {"postCreate": [{"name": "own", "command": ["true"], **hook}]}
        return [{"metadata": {"name": "x"}, "spec": {"provider": "slow", "hooks": hooks}}]

    assert (
        "hooks are off" in serve().refused("PERMISSION_DENIED", "Create", resources=typed()).message
    )
    refusal = daemon.client("b").refused(
        "INVALID_ARGUMENT", "Create", resources=typed(onError="ON_ERROR_CONTINUE")
    )
    assert "post_create[0].on_error" in refusal.message


def test_a_client_is_not_told_the_folder_of_a_manifest(daemon, bivy):
    bivy.run("create", "-f", write(bivy, resource("x"), name="private-folder/x.yaml"))
    shown = daemon.start().client().Get(name="x", cli_view=True)
    assert "cliView" in shown
    assert "private-folder" not in json.dumps(shown)
