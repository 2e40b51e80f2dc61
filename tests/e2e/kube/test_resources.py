"""A Resource from apply to delete, with real agent pods."""

import json
from datetime import datetime, timedelta

import pytest
import yaml

from awslab import REGION, AwsError
from awslab.clients import aws_variables
from harness import BUILD, EXAMPLES, Process
from kube.installation import IMAGE, SYSTEM
from kube.tenant import CLUSTER, INSTANCE, MARKER, Tenant, decoded, resource, until
from kubelab import ApiError


def refusing(tenant, pattern, *names):
    def hook(call, phase):
        refused = call.matches(pattern) and call.key in map(tenant.key, names)
        return AwsError("UnauthorizedOperation", "not allowed", 403) if refused else None

    return hook


def test_openstack_is_left_as_it_was_by_a_delete_and_by_that_of_the_namespace(
    cluster, space, clouds, project
):
    stack = yaml.safe_load((EXAMPLES / "openstack.yaml").read_text())
    stack["spec"]["agent"] = {"files": [{"secretName": clouds, "mountPath": "/etc/openstack"}]}
    bare = resource(
        "bare", stack["spec"] | {"config": {"cloud": "lab", "network": {"id": "public"}}}
    )
    cluster.kubectl("apply", "-n", space.namespace, "-f-", input=yaml.safe_dump_all([stack, bare]))
    for name in "stack", "bare":
        until(lambda name=name: space.get("Secret", f"{name}-outputs"))
    cluster.kubectl("wait", "-n", space.namespace, "--for=condition=Ready", "resources", "--all")

    outputs = decoded(space.get("Secret", "stack-outputs"))
    servers = {server["id"] for server in project.all("server")}
    assert len(servers) == 3
    assert json.loads(outputs["servers"])["control"]["id"] in servers
    shown = json.dumps([space.all("Resource"), space.all("Event"), space.all("Job")])
    logs = "".join(space.log(pod["metadata"]["name"]) for pod in space.all("Pod"))
    assert outputs["sshPrivateKey"].splitlines()[1] not in shown + logs

    space.delete("Resource", "stack")
    until(lambda: not space.get("Resource", "stack"))
    assert {kind for kind, _ in project.inventory()} == {"security_group", "security_group_rule"}
    space.delete("Namespace", space.namespace)
    until(lambda: not space.get("Resource", "bare"))
    assert set(project.inventory()) == set()


def test_the_marker_and_the_copy_come_before_any_call_and_an_agent_has_only_its_record(tenant):
    seen = []

    def look(call, phase):
        if not seen:
            copies = [item["metadata"]["namespace"] for item in tenant.owned("Secret", "a")]
            seen.extend([tenant.finalizers("a"), copies, *tenant.owned("Role", "a")])

    tenant.proxy.on_call = look
    tenant.add("a")
    tenant.wait_ready("a")
    finalizers, copies, role = seen
    assert (finalizers, copies) == ([MARKER], [SYSTEM])
    (rule,) = role["rules"]
    assert rule["resourceNames"] == [tenant.status("a")["record"]]
    until(lambda: not tenant.owned("RoleBinding", "a"))

    (instance,) = tenant.items("a")
    assert json.loads(decoded(tenant.api.get("Secret", "a-outputs"))["ids"]) == [instance.id]
    assert tenant.events("a", "Ready")
    table = tenant.lab.kubectl("get", "resources", "-n", tenant.api.namespace).splitlines()
    assert table[1].split()[:3] == ["a", "ec2", "Ready"]
    tenant.delete("a", propagation="Foreground")
    tenant.assert_nothing_left()
    assert tenant.record("a")["status"]["phase"] == "Destroyed"


def test_an_edit_upgrades_a_cluster_and_resizes_its_group(tenant, proxy):
    tenant.add("a", CLUSTER, {"version": "1.34"})
    tenant.wait_ready("a")
    made = len(proxy.mutations)
    groups = [CLUSTER["config"]["nodeGroups"][0] | {"desired": 5}]
    tenant.edit("a", config={"version": "1.35", "nodeGroups": groups})
    tenant.wait_ready("a")
    cluster, version, size = {call.action: call.params for call in proxy.mutations[made:]}.values()
    assert (cluster["version"], version["version"]) == ("1.35", "1.35")
    assert size["scalingConfig"]["desiredSize"] == 5
    tenant.delete("a")
    tenant.assert_nothing_left()


def test_an_edit_adds_parts_and_one_that_would_replace_a_ready_part_is_refused(tenant):
    tenant.add("a")
    tenant.wait_ready("a")
    (first,) = tenant.items("a")
    tenant.edit("a", config={"count": 2})
    tenant.wait_ready("a")
    both = tenant.items("a")
    assert len(both) == 2
    assert first in both

    # The ttl takes effect although the rest is refused.
    tenant.edit("a", ttl="5h", config={"instanceTypes": ["c5.large"]})
    assert "would replace" in tenant.wait_for("a", "SpecApplied", "False", "Refused")
    tenant.wait_for("a", "Ready")
    status = tenant.status("a")
    expires = datetime.fromisoformat(status["expires"])
    assert expires - datetime.fromisoformat(status["startedAt"]) > timedelta(hours=4.9)
    assert tenant.items("a") == both
    assert {item.tags["bivy.dev/expires"] for item in tenant.items("a")} == {status["expires"]}
    tenant.delete("a")
    tenant.assert_nothing_left()


def test_a_protected_resource_stays_blocked_and_one_kept_for_ever_is_released(tenant):
    tenant.add("guarded")
    tenant.add("kept", destructionPolicy="never", ttl=None)
    tenant.wait_ready("guarded", "kept")
    tenant.edit("guarded", protected=True)
    tenant.delete("guarded", "kept")
    tenant.wait_for("guarded", "Blocked", reason="Protected")
    until(lambda: "bivy.dev/hold" in tenant.items("guarded")[0].tags)
    tenant.wait_gone("kept")
    assert not tenant.proxy.find("Terminate*")

    tenant.edit("guarded", protected=False)
    tenant.wait_gone("guarded")
    assert tenant.items("guarded") == []
    assert "bivy.dev/hold" in tenant.items("kept")[0].tags


def test_what_never_reached_the_cloud_says_why_and_goes_at_once(tenant):
    tenant.add("image", agent={"image": "localhost/absent:1"})
    tenant.add("secret", agent={"envFrom": [{"secretRef": {"name": "mistyped"}}]})
    tenant.add("typo", config={"cuont": 2})
    tenant.add("digits", {"provider": "eks", "config": {"region": REGION, "version": 1.30}})
    tenant.add("lonely", dependsOn=["nobody"])
    tenant.add("mount", agent={"files": [{"secretName": "mount", "mountPath": "/usr/lib"}]})

    until(lambda: "localhost/absent:1" in tenant.wait_for("image", "Ready", "False"))
    assert '"mistyped"' in tenant.wait_for("secret", "Ready", "False", "WaitingForSecret")
    assert 'did you mean "count"' in tenant.wait_for("typo", "Failed", reason="Invalid")
    assert "spec.config.version: 1.3 " in tenant.wait_for("digits", "Failed", reason="Invalid")
    assert '"nobody"' in tenant.wait_for("lonely", "Ready", "False", "WaitingForDependency")
    assert "spec.agent.files" in tenant.wait_for("mount", "Failed", reason="Invalid")
    assert [tenant.finalizers(name) for name in ("secret", "lonely", "mount")] == [[], [], []]
    assert tenant.finalizers("image") == [MARKER]

    tenant.delete(*tenant.uids)
    tenant.assert_nothing_left()
    assert tenant.proxy.calls == []


def test_a_pod_that_the_namespace_refuses_is_explained(tenant):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}
    tenant.api.create(quota | {"spec": {"hard": {"pods": "0"}}})
    tenant.add("a")
    until(lambda: "quota" in tenant.wait_for("a", "Ready", "False", "AgentNotStarted"))
    tenant.delete("a")
    tenant.assert_nothing_left()


@pytest.mark.parametrize(
    "spec",
    [
        {"ttl": "soon"},
        {"onFailure": "retry"},
        {"protect": True},
        {"provider": None},
        {"agent": {"env": [{"name": "TWICE"}, {"name": "TWICE"}]}},
    ],
)
def test_the_api_server_refuses_a_malformed_spec(space, spec):
    with pytest.raises(ApiError, match=f"spec.{next(iter(spec))}"):
        space.create(resource("a", INSTANCE | spec))


def test_no_image_but_the_operators_runs_in_the_controllers_namespace(tenant):
    home = Tenant(tenant.lab, tenant.system, tenant.proxy, tenant.account)
    name = tenant.api.namespace
    home.add(name, agent={"image": "busybox"})
    try:
        assert "cannot choose its image" in home.wait_for(name, "Failed", reason="Invalid")
        home.edit(name, agent={"image": None, "serviceAccountName": "bivy-controller"})
        home.wait_for(name, "Failed", reason="Invalid")
        assert home.owned("Job", name) == []
    finally:
        home.delete(name)
        home.api.delete("Secret", name)


def test_dependents_start_later_and_go_first_and_a_rival_waits_for_both(tenant):
    tenant.add("upper", config={"tags": {"below": "${lower.region}"}})
    tenant.wait_for("upper", "Ready", "False", "WaitingForDependency")
    tenant.add("lower")
    tenant.wait_for("lower", "Ready")
    tenant.add("rival", conflictsWith=["lower"])
    tenant.wait_ready("upper")
    assert tenant.items("upper")[0].tags["below"] == REGION

    tenant.delete("lower")
    assert "upper" in tenant.wait_for("lower", "Blocked", reason="HasDependents")
    tenant.wait_for("rival", "Ready", "False", "Conflict")
    tenant.delete("upper")
    tenant.wait_for("rival", "Ready")
    order = [call.key for call in tenant.proxy.mutations if call.matches("*Instances")]
    assert order == [tenant.key(name) for name in ("lower", "upper", "upper", "lower", "rival")]


def test_an_expired_resource_is_destroyed_with_its_dependents_and_says_so(tenant):
    tenant.add("lower")
    tenant.add("upper", dependsOn=["lower"])
    tenant.wait_ready("upper")
    tenant.expire_soon("lower")
    for name in "upper", "lower":
        tenant.wait_phase(name, "Destroyed")
        tenant.wait_for(name, "Failed", reason="Expired")
    assert tenant.account.inventory() == set()
    tenant.delete("lower", "upper")
    tenant.assert_nothing_left()


def test_a_failed_create_is_rolled_back_or_kept_to_be_tried_again(tenant):
    def refuse_second(call, phase):
        launches = [each for each in tenant.proxy.find("RunInstances") if each.key == call.key]
        return AwsError("InvalidParameterValue", "no more") if call in launches[1:] else None

    tenant.proxy.on_call = refuse_second
    tenant.add("undone", config={"count": 2})
    tenant.add("kept", config={"count": 2}, onFailure="keep")
    for name in tenant.uids:
        assert "no more" in tenant.wait_for(name, "Failed", reason="CreateFailed")
    tenant.proxy.on_call = None
    (first,) = tenant.items("kept")
    tenant.annotate("kept", "bivy.dev/retry", "1")

    tenant.wait_phase("undone", "Destroyed")
    assert tenant.calls("undone", "TerminateInstances")
    assert tenant.items("undone") == []
    tenant.wait_ready("kept")
    assert len(tenant.items("kept")) == 2
    assert first in tenant.items("kept")


def test_a_namespace_takes_only_its_own_with_it_using_the_rotated_credentials(tenant):
    lab = tenant.lab
    other = Tenant(
        lab, lab.api.add_namespace(f"{tenant.api.namespace}-b"), tenant.proxy, tenant.account
    )
    hooks = {"preDestroy": [{"name": "own", "command": ["bivy", "plugins"], "onError": "block"}]}
    tenant.add("same", hooks=hooks)
    other.add("same", hooks=hooks, agent={"labels": {"by": "tenant"}})
    tenant.wait_ready("same")
    other.wait_ready("same")
    staying = tenant.items("same")
    assert len(staying) == len(other.items("same")) == 1

    other.give_credentials("same", "rotated", LD_PRELOAD="/tmp/mine.so")
    copy = f"bivy-credentials-{other.uids['same']}"
    until(lambda: "rotated" in decoded(tenant.system.get("Secret", copy)).values())
    pods = []
    tenant.proxy.configure(expired_keys=[other.key("same")])
    tenant.proxy.on_call = lambda *_: None if pods else pods.extend(other.owned("Pod", "same"))
    lab.api.delete("Namespace", other.api.namespace)
    other.wait_gone("same")

    assert other.items("same") == []
    assert tenant.items("same") == staying
    (confined,) = (each for each in pods if each["metadata"]["namespace"] == SYSTEM)
    assert "by" not in confined["metadata"]["labels"]
    pod = confined["spec"]
    assert pod["serviceAccountName"] == f"bivy-agent-{other.uids['same']}"
    assert pod["containers"][0]["image"] == IMAGE
    assert "LD_PRELOAD" not in json.dumps(pod)
    assert "hook own is skipped" in json.dumps(other.record("same")["events"])
    until(lambda: not tenant.system.get("Secret", copy))

    tenant.delete("same")
    tenant.assert_nothing_left()
    assert "hook own is done" in tenant.events("same", "Notice")
    until(lambda: not lab.api.get("Namespace", other.api.namespace))


def test_a_destroy_outlives_its_secret_or_its_record_and_names_what_it_cannot_do_without(tenant):
    names = "secretless", "recordless", "helpless"
    for name in names:
        tenant.add(name)
    tenant.wait_ready(*names)
    tenant.system.delete("Secret", tenant.status("recordless")["record"])
    tenant.api.delete("Secret", "secretless")
    tenant.api.delete("Secret", "helpless")
    # A look that began before the original went may still restore the copy.
    tenant.edit("helpless", timeout="1h")
    tenant.wait_ready("helpless")
    copy = f"bivy-credentials-{tenant.uids['helpless']}"
    tenant.system.delete("Secret", copy)
    tenant.delete(*names)

    until(lambda: copy in tenant.wait_for("helpless", "Blocked"))
    assert MARKER in tenant.finalizers("helpless")
    tenant.give_credentials("helpless")
    tenant.assert_nothing_left()


def test_a_failed_destroy_is_retried_until_it_works_or_is_given_up(tenant):
    names = "patient", "hopeless"
    tenant.proxy.on_call = refusing(tenant, "TerminateInstances", *names)
    for name in names:
        tenant.add(name)
    tenant.wait_ready(*names)
    (left,) = tenant.items("hopeless")
    tenant.delete(*names)
    until(lambda: left.id in tenant.wait_for("hopeless", "Blocked"))
    until(lambda: tenant.record("patient")["assignment"]["failures"] >= 1)
    assert tenant.finalizers("patient") == [MARKER]

    tenant.proxy.on_call = refusing(tenant, "TerminateInstances", "hopeless")
    tenant.annotate("hopeless", "bivy.dev/abandon", "true")
    tenant.wait_gone(*names)
    assert (tenant.items("patient"), tenant.items("hopeless")) == ([], [left])
    (event,) = tenant.events("hopeless", "Released")
    assert left.id in event
    assert left.id in json.dumps(tenant.record("hopeless")["status"]["blockers"])


def test_sweep_removes_what_lost_its_finalizer_by_tombstone_or_by_uid(tenant, bivy):
    names = "first", "second", "bystander"
    for name in names:
        tenant.add(name)
    tenant.wait_ready(*names)
    tenant.api.patch("Resource", "bystander", {"metadata": {"finalizers": None}})
    until(lambda: tenant.finalizers("bystander") == [MARKER])

    tenant.proxy.on_call = refusing(tenant, "TerminateInstances", *names)
    shown = tenant.api.get("Resource", "first")["metadata"]["uid"]
    for name in names[:2]:
        tenant.delete(name)
        tenant.api.patch("Resource", name, {"metadata": {"finalizers": None}})
        until(lambda name=name: tenant.record(name)["orphaned"])

    bivy.env |= aws_variables(tenant.proxy.endpoint) | {"BIVY_SETTLE": "200ms"}
    sweep = "sweep", "--provider", "ec2", "--scope", f"region={REGION}", "--delete"
    bivy.run(*sweep, "--uid", shown)
    assert [len(tenant.items(name)) for name in names] == [0, 1, 1]
    argv = [BUILD / "bin/bivy-kube", "--kubeconfig", tenant.lab.kubeconfig, "-n", SYSTEM]
    Process([*map(str, argv), "tombstones", str(bivy.state)], bivy.folder / "copy").finish()
    bivy.run(*sweep)
    assert [len(tenant.items(name)) for name in names] == [0, 0, 1]
