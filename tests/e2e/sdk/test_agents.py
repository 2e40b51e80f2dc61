"""The file that the guide built installs, and serves the pod agent, with nothing rebuilt."""

import secrets

from kube.installation import IMAGE, build_image, describe, install
from sdk.tools import run

OWN_IMAGE = "localhost/bivy-acme:dev"


def test_it_installs_to_where_the_programs_look(bivy, usr, plugin):
    stage = bivy.folder / "stage"
    run(
        "cmake", "--install", plugin.parent, cwd=bivy.folder, env=bivy.env | {"DESTDIR": str(stage)}
    )
    assert (stage / usr.relative_to("/") / "lib/bivy/plugins/acme.so").exists()


def image_with(plugin, folder):
    """As the guide says: bivy's image, and one more file."""
    (folder / "oci").mkdir()
    run("tar", "-xf", build_image(), "-C", "oci", cwd=folder)
    target = "/usr/lib/bivy/plugins/acme.so"
    run(
        "umoci", "insert", "--image", f"oci:{IMAGE}", "--tag", OWN_IMAGE, plugin, target, cwd=folder
    )
    run("umoci", "remove", "--image", f"oci:{IMAGE}", cwd=folder)
    run("tar", "-cf", "image.tar", "-C", "oci", ".", cwd=folder)
    return folder / "image.tar"


def test_through_the_pod_agent(bivy, cloud, plugin, document, node_lab, request):
    install(node_lab)
    node = request.getfixturevalue("node")
    node.load(image_with(plugin, bivy.folder))
    space = node.api.add_namespace(f"test-{secrets.token_hex(4)}")
    request.addfinalizer(lambda: print(describe(space)))

    variables = [{"name": "ACME_URL", "value": cloud.url}]
    document["spec"]["agent"] = {"image": OWN_IMAGE, "env": variables}
    with node.forwarded(int(cloud.url.rpartition(":")[2])):
        space.create(document)
        space.wait_for("Resource", "demo", "Ready")
        assert cloud.census() == (1, 2)
        assert len(cloud.large_servers()) == 2

        space.delete("Resource", "demo")
        space.wait_gone("Resource", "demo")
    assert cloud.census() == (0, 0)
