"""What the eks provider writes into its cluster: service accounts and entries of aws-auth."""

import pytest
import yaml

from aws.features import IN_CLUSTER, READER, assert_nothing_left
from aws.scene import NAME
from awslab import AwsError, inject
from karpenter.test_crashes import crash, points_of

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
CALLS = {"apply-namespaces": 1, "apply-serviceaccounts": 2, "create-configmaps": 1}
THEIRS = {"rolearn": "arn:aws:iam::111122223333:role/nodes", "groups": ["system:nodes"]}


def mappings(scene):
    data = scene.api.within("kube-system").get("ConfigMap", "aws-auth")["data"]
    return {name: yaml.safe_load(text) for name, text in data.items()}


def web(scene):
    return scene.api.within("apps").get("ServiceAccount", "web")["metadata"]


def assert_written(scene, others=()):
    arn = scene.bivy.json("outputs", NAME)["serviceAccountRoleArns"]["apps/web"]
    assert (web(scene)["annotations"][ROLE_ANNOTATION], web(scene)["labels"]) == (arn, {"a": "b"})
    assert scene.api.within("default").get("ServiceAccount", "plain")
    roles = [*others, {"rolearn": READER, "groups": ["readers"]}]
    assert mappings(scene) == {"mapRoles": roles, "mapAccounts": ["011122223333"]}


def test_accounts_and_mappings_are_written_and_taken_back_beside_those_of_others(scene):
    data = {"mapRoles": yaml.safe_dump([THEIRS])}
    scene.api.within("kube-system").create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "aws-auth"}, "data": data}
    )
    scene.create(scene.manifest(**IN_CLUSTER))
    assert_written(scene, [THEIRS])
    trusts = [call.params["AssumeRolePolicyDocument"] for call in scene.accepted("CreateRole")]
    assert sum('"system:serviceaccount:apps:web"' in trust for trust in trusts) == 1

    scene.create(scene.manifest(oidcProvider=True), "--replace")
    assert ROLE_ANNOTATION not in web(scene).get("annotations", {})
    assert mappings(scene) == {"mapRoles": [THEIRS], "mapAccounts": []}
    scene.destroy(NAME)
    assert_nothing_left(scene)


def test_a_cluster_that_cannot_be_entered_keeps_its_mappings_until_it_is_destroyed(scene):
    scene.create(scene.manifest(**IN_CLUSTER))
    scene.cluster.door.admitted.clear()
    log = scene.create(scene.manifest(oidcProvider=True), "--replace", expect=3).stderr
    assert "Unauthorized" in log or "401" in log
    scene.destroy(NAME)
    assert_nothing_left(scene)


def test_a_write_waits_until_a_new_access_entry_lets_bivy_in(scene, proxy, account):
    entry = {"principalArn": account.client("iam").create_user(UserName="ci")["User"]["Arn"]}
    access = {"creatorAdmin": False, "entries": [entry]}
    accounts = [{"namespace": "default", "name": "plain"}]
    proxy.on_call = inject("kubernetes:*", AwsError("Unauthorized", "Unauthorized", 401), times=3)
    scene.create(scene.manifest(access=access, serviceAccounts=accounts))
    assert scene.api.within("default").get("ServiceAccount", "plain")


@pytest.mark.parametrize("point", points_of(CALLS), ids=str)
@pytest.mark.sample(1)
def test_killed_create_resumes(scene, point):
    crash(scene, point, "create", "-f", scene.manifest(**IN_CLUSTER))
    scene.create(scene.manifest(**IN_CLUSTER))
    assert_written(scene)
    scene.destroy(NAME)
    assert_nothing_left(scene)
