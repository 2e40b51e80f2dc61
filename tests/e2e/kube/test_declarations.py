"""The controller takes from the installed providers what counts as credentials."""

from described import install
from kube.installation import SYSTEM
from kube.outside import controller, without_the_charts_controller
from kube.tenant import Tenant, decoded


def test_a_confined_agent_gets_what_providers_declare_and_no_more(tenant, tmp_path):
    lab = tenant.lab
    namespace = lab.api.add_namespace(f"{tenant.api.namespace}-b")
    leaving = Tenant(lab, namespace, tenant.proxy, tenant.account)
    folder = install(tmp_path / "plugins", "undeclared")
    install(
        folder,
        "acme",
        credentialVariables=["ACME_"],
        credentialDirectories=["/etc/acme"],
        confinedEnvironment={"ACME_NODE_IDENTITY": "off"},
    )
    variables = {"ACME_TOKEN": "a", "ACME_NODE_IDENTITY": "on", "OS_CLOUD": "b", "OTHER": "c"}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    with (
        without_the_charts_controller(lab),
        controller(lab, tmp_path, "declared", lambda *_: None, f"--plugin-dir={folder}"),
    ):
        tenant.add("near", agent={"files": [{"secretName": "near", "mountPath": "/etc/acme2"}]})
        files = [{"secretName": "a", "mountPath": "/etc/acme"}]
        leaving.add("a", agent={"env": env, "files": files})
        assert "spec.agent.files" in tenant.wait_for("near", "Failed", reason="Invalid")
        leaving.wait_ready("a")
        copy = decoded(tenant.system.get("Secret", f"bivy-credentials-{leaving.uids['a']}"))
        assert {"env.ACME_TOKEN", "env.OS_CLOUD"} <= copy.keys()
        assert "env.OTHER" not in copy

        pods = []
        tenant.proxy.on_call = lambda *_: None if pods else pods.extend(leaving.owned("Pod", "a"))
        lab.api.delete("Namespace", namespace.namespace)
        leaving.wait_gone("a")
        (confined,) = (each for each in pods if each["metadata"]["namespace"] == SYSTEM)
        given = confined["spec"]["containers"][0]["env"]
        assert "ACME_TOKEN" in [each["name"] for each in given]
        for name, value in ("ACME_NODE_IDENTITY", "off"), ("AWS_EC2_METADATA_DISABLED", "true"):
            assert [each.get("value") for each in given if each["name"] == name] == [value]
        tenant.delete("near")
        tenant.assert_nothing_left()
