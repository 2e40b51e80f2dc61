"""Parts that fail, and configs that change."""

from collections import Counter

from aws.scene import EXAMPLE, EXAMPLE_CENSUS, HOUR, NAME
from awslab import Issue


def with_groups(scene, **instance_types):
    groups = [{"name": name, "instanceTypes": [kind]} for name, kind in instance_types.items()]
    return scene.manifest(network={"nat": "single"}, nodeGroups=groups)


def changes(proxy):
    return [(call.action, call.params.get("nodegroupName")) for call in proxy.mutations]


def test_a_failed_node_group_rolls_everything_back(scene, proxy):
    proxy.configure(create_failures={"*": Issue()})
    assert Issue().message in scene.create(EXAMPLE, expect=1).stderr
    scene.assert_empty()


def test_a_create_that_times_out_rolls_back(scene, proxy):
    proxy.configure(cluster_create=HOUR)
    process = scene.bivy.spawn("create", "-f", scene.manifest(spec={"timeout": "3s"}))
    scene.wait_for(process, lambda: "timed out" in process.log)
    proxy.wait_idle()
    proxy.advance(HOUR)
    process.finish(expect=1)
    scene.assert_empty()


def test_a_corrected_file_replaces_only_the_failed_group(scene, proxy):
    proxy.configure(create_failures={"bad": Issue()}, nodegroup_create=HOUR)
    manifest = with_groups(scene, good="m5.large", bad="p5.48xlarge")
    process = scene.bivy.spawn("create", "-f", manifest, "--keep-on-failure")
    scene.wait_for(process, lambda: len(scene.accepted("CreateNodegroup")) == 2)
    proxy.advance(HOUR)
    assert Issue().message in process.finish(expect=3).stderr
    assert scene.phase() == "Failed"
    assert proxy.find("Delete*") == []
    tokens = {call.params["clientRequestToken"] for call in proxy.find("CreateNodegroup")}

    proxy.calls.clear()
    proxy.configure(create_failures={}, nodegroup_create=0)
    scene.create(with_groups(scene, good="m5.large", bad="m5.xlarge"))
    assert changes(proxy) == [("DeleteNodegroup", "bad"), ("CreateNodegroup", "bad")]
    request = proxy.mutations[-1].params
    assert (request["instanceTypes"], request["tags"]["bivy.dev/attempt"]) == (["m5.xlarge"], "2")
    assert request["clientRequestToken"] not in tokens
    scene.assert_ready(EXAMPLE_CENSUS + Counter(["nodegroup", "launch-template"]))
    scene.assert_destroys()


def test_changing_a_ready_part_takes_replace(scene, proxy):
    scene.create(with_groups(scene, a="m5.large"))
    proxy.calls.clear()
    changed = with_groups(scene, a="m5.xlarge")
    assert "nodes-a" in scene.bivy.run("plan", "-f", changed).stdout
    assert "--replace" in scene.create(changed, expect=2).stderr
    assert proxy.mutations == []

    scene.create(changed, "--replace")
    assert changes(proxy) == [("DeleteNodegroup", "a"), ("CreateNodegroup", "a")]
    scene.assert_ready()
    scene.assert_destroys()


def test_replacing_the_cluster_takes_its_nodes_and_keeps_the_network(scene, proxy):
    scene.create(EXAMPLE)
    proxy.calls.clear()
    changed = EXAMPLE.read_text().replace("# version:", "zonalShift: true\n    version:")
    scene.create(scene.bivy.write(changed), "--replace")
    actions = [call.action for call in proxy.mutations]
    made = ["Cluster", "LaunchTemplate", "Nodegroup"]
    assert actions == [f"Delete{each}" for each in made[::-1]] + [f"Create{each}" for each in made]
    assert scene.bivy.json("outputs", NAME)["version"] == "1.35"
    scene.assert_ready()
    scene.assert_destroys()


def test_a_failed_addition_does_not_destroy_what_was_ready(scene, proxy):
    scene.create(with_groups(scene, a="m5.large"))
    proxy.calls.clear()
    proxy.configure(create_failures={"b": Issue()})
    scene.create(with_groups(scene, a="m5.large", b="m5.large"), expect=3)
    assert changes(proxy) == [("CreateLaunchTemplate", None), ("CreateNodegroup", "b")]
    scene.assert_destroys()


def test_a_failed_delete_is_reported_and_sent_again(scene, proxy):
    scene.create(EXAMPLE)
    issue = Issue("Ec2SecurityGroupDeletionFailure", "The group has a dependent object")
    proxy.configure(delete_failures={"*": issue})
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: issue.message in process.log)
    proxy.configure(delete_failures={})
    process.finish()
    assert len(scene.accepted("DeleteNodegroup")) >= 2
    scene.assert_empty()
