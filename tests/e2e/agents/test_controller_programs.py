"""Where and when the controller's agents run a tenant's programs."""

from agents.driver import resource
from harness import wait_until
from kube.tenant import give_up
from kubelab import condition
from local.scripted import lines, scripted


def test_an_edited_post_create_hook_runs(controller, tmp_path):
    def hooked(file):
        hook = {"name": "set-up", "command": ["touch", str(tmp_path / file)]}
        return resource("one", hooks={"postCreate": [hook]})

    controller.create(hooked("first"))
    controller.edit(hooked("second"))
    assert ((tmp_path / "second").exists(), controller.phase("one")) == (True, "Ready")


def test_a_destroy_in_the_controllers_namespace_runs_no_program(controller, tmp_path):
    log = tmp_path / "log"
    controller.create(scripted("x", log))
    controller.cluster.lab.api.delete("Namespace", controller.namespace)

    def reason():
        return (condition(controller.api.get("Resource", "x"), "Blocked") or {}).get("message", "")

    wait_until(lambda: "runs no program" in reason(), interval=0.2)
    give_up(controller.api, "x")
    wait_until(lambda: not controller.api.get("Resource", "x"), interval=0.2)
    assert lines(log) == ["create x"]
