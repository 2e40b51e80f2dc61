"""Ways to log in, and tokens that stop working."""

import json
import ssl
import subprocess

import pytest

from openstack.scene import BARE, fault
from openstacklab.api import REGION
from openstacklab.lab import cloud_entry
from openstacklab.proxy import Proxy

LOGIN = "keystone/v3/auth/tokens"


def come_and_go(scene, **options):
    scene.create(scene.manifest(**BARE), **options)
    assert scene.only("security_group")["description"].startswith("bivy ")
    scene.destroy(**options)
    scene.assert_empty()


def test_the_variables_of_an_openrc_file(scene):
    variables = {f"OS_{key.upper()}": value for key, value in scene.entry["auth"].items()}
    come_and_go(scene, env={**variables, "OS_CLOUD": None, "OS_INTERFACE": "internal"})


def test_a_password_in_secure_yaml(scene):
    scene.write_cloud({"auth": {"password": scene.entry["auth"].pop("password")}}, "secure.yaml")
    scene.write_cloud(scene.entry)
    come_and_go(scene)


@pytest.mark.parametrize("by", ["id", "name"])
def test_an_application_credential(scene, project, proxy, by):
    body = {"application_credential": {"name": "ci"}}
    made = project.on("user", "POST", f"/{project.user}/application_credentials", body)
    auth = {
        f"application_credential_{k}": made["application_credential"][k] for k in (by, "secret")
    }
    auth |= {"auth_url": proxy.auth_url, "user_id": project.user}
    scene.write_cloud({"auth_type": "v3applicationcredential", "auth": auth})
    come_and_go(scene)


@pytest.mark.parametrize("rescoped", [False, True])
def test_a_token(scene, project, proxy, rescoped):
    auth = {"auth_url": proxy.auth_url.removesuffix("/v3"), "token": project.token}
    scene.write_cloud({"auth": auth | ({"project_id": project.project} if rescoped else {})})
    come_and_go(scene)


def test_a_private_certificate_needs_its_authority_or_verify_false(scene, lab, project, tmp_path):
    pem = tmp_path / "authority.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", tmp_path / "key.pem", "-out", pem]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, tmp_path / "key.pem")

    with Proxy(lab.ports, tls) as secure:
        entry = cloud_entry(project, secure.auth_url)
        scene.write_cloud(entry)
        assert "certificate" in scene.create(scene.manifest(**BARE), expect=1).stderr
        assert secure.calls == []
        scene.write_cloud(entry | {"cacert": str(pem)})
        assert "not verified" not in scene.create(scene.manifest(**BARE)).stderr
        scene.write_cloud(entry | {"verify": False})
        assert scene.destroy().stderr.count("certificates are not verified") == 1
        scene.assert_empty()


def test_a_profile_with_regions_and_a_catalog_with_older_types(scene, proxy, tmp_path):
    del scene.entry["auth"]["auth_url"]
    regions = ["Elsewhere", {"name": REGION, "values": {"interface": "internal"}}]
    profile = {"auth": {"auth_url": f"{proxy.url}/{{region_name}}/v3"}, "regions": regions}
    (tmp_path / "openstack").mkdir()
    public = json.dumps({"public-clouds": {"acme": profile | {"interface": "admin"}}})
    (tmp_path / "openstack/clouds-public.yaml").write_text(public)
    scene.write_cloud({"profile": "acme", "auth": scene.entry["auth"]})

    def serve_the_region(call, phase):
        if call.service == REGION:
            call.service = "keystone"
        if phase == "after" and call.matches(LOGIN):
            call.response.body = call.response.body.replace(b'"volumev3"', b'"volume"')

    proxy.on_call = serve_the_region
    come_and_go(scene, env={"XDG_CONFIG_HOME": str(tmp_path), "OS_REGION_NAME": REGION})
    assert proxy.find("GET cinder.*/volumes")


def test_a_wrong_password_is_tried_once_and_not_shown(scene, proxy):
    scene.entry["auth"]["password"] = "not-the-password"
    scene.write_cloud(scene.entry)
    failure = scene.create(scene.manifest(**BARE), expect=1).stderr
    assert "requires authentication" in failure
    assert "not-the-password" not in failure
    assert len(proxy.calls) == 1


def test_credentials_for_another_project_destroy_nothing(scene, proxy, neighbour):
    scene.create(scene.manifest(**BARE))
    scene.write_cloud(cloud_entry(neighbour, proxy.auth_url))
    assert scene.project.project in scene.destroy(expect=3).stderr
    assert not proxy.find("DELETE")


@pytest.mark.parametrize("at", [r"GET .*/networks\?name", "POST .*/security-groups"])
def test_a_token_that_stops_working_is_replaced_once(scene, proxy, at):
    expired = []

    def expire(call, phase):
        if call.matches(at) and not expired:
            expired.append(call.headers["x-auth-token"])
        if call.headers.get("x-auth-token") in expired:
            call.headers["x-auth-token"] = "expired"

    proxy.on_call = expire
    scene.create(scene.manifest(**BARE))
    assert [call.response.status for call in proxy.calls].count(401) == 1
    assert len(proxy.find(LOGIN)) == 2
    assert scene.census()["security_group"] == 1


@pytest.mark.parametrize("at", [r"GET .*/networks\?name", "POST .*/security-groups"])
def test_a_service_that_refuses_every_token_is_given_two(scene, proxy, at):
    proxy.on_call = lambda call, phase: fault(401) if call.matches(at) else None
    assert "Unauthorized" in scene.create(scene.manifest(**BARE), expect=1).stderr
    first, second = (call.headers["x-auth-token"] for call in proxy.find(at))
    assert first != second
