"""bivyd confines a provider by what it declares, and one that declares nothing by the defaults."""

import hashlib
import json

import pytest

from described import install

KEYS = ("cloud", "assumeRole", "profile", "actAs")


@pytest.fixture
def serve(daemon, bivy):
    """Installs one provider, and returns a client for an account with these settings."""

    def start(provider, declarations, **settings):
        folder = install(bivy.folder / "plugins", provider, KEYS, **declarations)
        account = {"name": "a", "tokenSha256": [hashlib.sha256(b"a").hexdigest()], **settings}
        config = bivy.write(json.dumps({"accounts": [account]}))
        return daemon.start("--plugin-dir", folder, "--config", config).client("a")

    return start


def resources(provider, **config):
    return [{"metadata": {"name": "x"}, "spec": {"provider": provider, "config": config}}]


def denied_fields(client, provider, **config):
    refusal = client.refused("PERMISSION_DENIED", "Plan", resources=resources(provider, **config))
    return {each["field"] for each in refusal.violations}


def listed(client):
    return {each["name"] for each in client.ListProviders()["providers"]}


RUNNING_PROGRAMS = pytest.mark.parametrize(
    ("provider", "declarations"), [("acme", {"runsPrograms": True}), ("local", {})]
)


@RUNNING_PROGRAMS
def test_a_provider_that_runs_programs_is_off(serve, provider, declarations):
    client = serve(provider, declarations, operator=True)
    assert denied_fields(client, provider) == {"spec.provider"}
    refusal = client.refused("PERMISSION_DENIED", "Plan", resources=resources(provider))
    assert f'allow "{provider}"' in refusal.message
    assert provider not in listed(client)


@RUNNING_PROGRAMS
def test_the_operator_can_allow_it(serve, provider, declarations):
    client = serve(provider, declarations, allow=[provider])
    assert client.Plan(resources=resources(provider))["plans"]
    assert provider in listed(client)


def test_a_sweep_needs_the_power_only_for_a_scope_that_could_name_a_program(serve):
    client = serve("acme", {"runsPrograms": True}, operator=True)
    client.Sweep(provider="acme")
    refusal = client.refused("PERMISSION_DENIED", "Sweep", provider="acme", scope={"profile": "x"})
    assert 'allow "acme"' in refusal.message


def test_a_provider_that_destroys_without_programs_is_swept_in_any_scope(serve):
    declarations = {"runsPrograms": True, "destroysWithoutPrograms": True}
    serve("acme", declarations, operator=True).Sweep(provider="acme", scope={"profile": "x"})


def test_local_allows_no_other_provider(serve):
    client = serve("acme", {"runsPrograms": True}, allow=["local"])
    assert denied_fields(client, "acme") == {"spec.provider"}


@pytest.mark.parametrize(
    ("declarations", "cloud", "role"),
    [
        ({}, "cloud", "assumeRole"),
        ({"cloudKeys": ["profile"], "roleKeys": ["actAs"]}, "profile", "actAs"),
        ({"roleKeys": ["actAs"]}, "cloud", "actAs"),
    ],
)
def test_an_account_must_be_allowed_the_restricted_scope_keys(serve, declarations, cloud, role):
    client = serve("acme", declarations, clouds=["lab"], roles=["ci-*"])
    anything = dict.fromkeys(KEYS, "prod")
    assert denied_fields(client, "acme", **anything) == {
        f"spec.config.{key}" for key in (cloud, role)
    }
    allowed = anything | {cloud: "lab", role: "ci-7"}
    assert client.Plan(resources=resources("acme", **allowed))["plans"]


@pytest.mark.parametrize(
    ("declarations", "complaint"),
    [
        ({"roleKeys": ["actas"]}, '"actas", which is not in its scopeKeys'),
        ({"credentialVariables": [""]}, "an empty prefix"),
    ],
)
def test_a_mistaken_declaration_keeps_the_plugin_from_loading(serve, declarations, complaint):
    client = serve("acme", declarations)
    refusal = client.refused("INVALID_ARGUMENT", "Plan", resources=resources("acme"))
    assert complaint in refusal.message
