"""SIGKILL before and after every mutating call, to AWS and to Kubernetes alike."""

import random
import signal
from collections import Counter

from awslab import Crash, duplicates
from ekslab.karpenter import POOL
from karpenter.scene import NODES

# For a cluster with no nodes. A point is named by its action, as calls arrive in no fixed order.
CREATE_CALLS = {
    "CreateRole": 3,
    "AttachRolePolicy": 7,
    "PutRolePolicy": 1,
    "CreateInstanceProfile": 1,
    "AddRoleToInstanceProfile": 1,
    "CreateAccessEntry": 1,
    "CreatePodIdentityAssociation": 1,
    "CreateLaunchTemplate": 1,
    "CreateNodegroup": 1,
    "CreateAddon": 1,
    "CreateQueue": 1,
    "PutRule": 2,
    "PutTargets": 2,
    "apply-leases": 1,
    "apply-customresourcedefinitions": 3,
    "apply-serviceaccounts": 1,
    "apply-clusterroles": 1,
    "apply-clusterrolebindings": 1,
    "apply-deployments": 2,
    "apply-ec2nodeclasses": 1,
    "apply-nodepools": 1,
}
DESTROY_CALLS = {
    **{a.replace("apply", "delete"): n for a, n in CREATE_CALLS.items() if a.startswith("apply")},
    "DeleteRolePolicy": 1,
    "RemoveTargets": 2,
    "DeleteRule": 2,
    "DeleteQueue": 1,
    "TagResource": 1,
    "DeleteAddon": 1,
    "DeleteNodegroup": 1,
    "DeleteLaunchTemplate": 1,
    "DeletePodIdentityAssociation": 1,
    "DeleteAccessEntry": 1,
    "RemoveRoleFromInstanceProfile": 1,
    "DeleteInstanceProfile": 1,
    "DetachRolePolicy": 7,
    "DeleteRole": 3,
}
# What a destroy adds when the controller is dead.
TAKEOVER_CALLS = {
    "TerminateInstances": 1,
    "patch-nodeclaims": 1,
    "patch-nodes": 1,
    "DeleteLaunchTemplate": 1,
    "patch-ec2nodeclasses": 1,
}
# The garbage collector may send these first.
RACED_CALLS = ("delete-nodeclaims", "delete-nodes")

DESTROY = ("destroy", NODES)


def points_of(calls):
    return [
        (nth, phase, action)
        for action, count in calls.items()
        for nth in range(1, count + 1)
        for phase in ("before", "after")
    ]


def pytest_generate_tests(metafunc):
    """Without --full, each test runs once."""
    takeovers = points_of(TAKEOVER_CALLS)
    destroys = points_of(DESTROY_CALLS) + takeovers
    creates = points_of(CREATE_CALLS)
    # A destroy point follows each resumed create, which saves a life of the resource.
    pairs = zip(creates * 2, destroys, strict=False)
    for argument, points in ("create_point", creates), ("two_points", list(pairs)):
        if argument not in metafunc.fixturenames:
            continue
        if not metafunc.config.getoption("full"):
            points = random.Random(metafunc.config.getoption("seed")).sample(points, 1)
        metafunc.parametrize(argument, points, ids=lambda point: str(point).replace("'", ""))


def crash(scene, point, *command):
    scene.proxy.on_call = hook = Crash(*point)
    result = hook.run(scene.bivy.argv(*command), scene.bivy.env)
    assert result.returncode == -signal.SIGKILL, result.stderr
    scene.proxy.wait_idle()


def test_the_points_cover_every_mutating_call(scene, proxy):
    scene.add_cluster(with_node=False)
    scene.create(scene.nodes())
    assert Counter(call.action for call in proxy.mutations) == CREATE_CALLS
    made = len(proxy.mutations)
    scene.cluster.kill_controller()
    scene.destroy()
    calls = Counter(call.action for call in scene.changes(made) if call.action not in RACED_CALLS)
    assert calls == Counter(DESTROY_CALLS) + Counter(TAKEOVER_CALLS)


def test_killed_create_is_destroyed(scene, create_point):
    before = scene.add_cluster(with_node=False)
    crash(scene, create_point, "create", "-f", scene.nodes())
    scene.destroy()
    scene.assert_back_to(before)


def test_killed_create_resumes_and_killed_destroy_is_finished(scene, two_points):
    create_point, destroy_point = two_points
    before = scene.add_cluster(with_node=False)
    crash(scene, create_point, "create", "-f", scene.nodes())
    uid = scene.uid(NODES)
    scene.create(scene.nodes())
    assert (scene.uid(NODES), len(scene.instances())) == (uid, 1)
    assert duplicates(item for item in scene.in_aws() if POOL not in item.tags) == []

    if destroy_point[2] in TAKEOVER_CALLS:
        scene.cluster.kill_controller()
    crash(scene, destroy_point, *DESTROY)
    scene.destroy()
    scene.assert_back_to(before)
