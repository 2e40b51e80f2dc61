"""`bivy eksctl create cluster` and `delete cluster`."""

import pytest
import yaml

from aws.scene import HOUR
from awslab import INSTANT, REGION
from harness import EXAMPLES

CREATE = ("eksctl", "create", "cluster")
DELETE = ("eksctl", "delete", "cluster")
DEMO = ("--name", "demo", "--region", REGION)
CONTEXT = f"bivy@demo.{REGION}.eksctl.io"
OWN = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "mine",
    "clusters": [{"name": "mine", "cluster": {"server": "https://127.0.0.1:1"}}],
    "contexts": [{"name": "mine", "context": {"cluster": "mine"}}],
    "users": [],
}


@pytest.fixture
def strict():
    return INSTANT


def test_the_usual_line_makes_a_cluster_and_its_kubeconfig(scene, bivy):
    file = bivy.write(yaml.safe_dump(OWN), "home/.kube/config")
    flags = ("--version=1.34", "--node-type", "t3.medium", "--node-labels", "a=b,c=d", "--managed")
    bivy.run(*CREATE, *DEMO, *flags, "--nodes", "3", "--nodes-max=4", "--tags", "team=ci")
    (cluster,), (group,) = scene.accepted("CreateCluster"), scene.accepted("CreateNodegroup")
    assert (cluster.params["name"], cluster.params["version"]) == ("demo", "1.34")
    assert (cluster.params["tags"]["team"], group.params["labels"]["c"]) == ("ci", "d")
    assert group.params["instanceTypes"] == ["t3.medium"]
    assert group.params["scalingConfig"] == {"minSize": 3, "desiredSize": 3, "maxSize": 4}

    merged = yaml.safe_load(file.read_text())
    assert merged["current-context"] == CONTEXT
    assert [each["name"] for each in merged["contexts"]] == ["mine", CONTEXT]
    assert merged["clusters"][1]["cluster"]["server"] == bivy.json("outputs", "demo", "endpoint")

    bivy.run(*CREATE, *DEMO, *flags, "--nodes", "4", "--nodes-max=4", "--tags", "team=ci")
    assert len(scene.accepted("CreateNodegroup")) == len(scene.accepted("UpdateNodegroup*")) == 1

    bivy.run(*DELETE, *DEMO, "--wait")
    scene.assert_empty()
    assert yaml.safe_load(file.read_text()) == OWN | {"current-context": ""}


def test_a_file_takes_the_place_of_the_flags(scene, bivy):
    file = ("-f", EXAMPLES / "eksctl.yaml")
    bivy.run(*CREATE, *file, "--kubeconfig", "own", "--set-kubeconfig-context=false")
    written = yaml.safe_load((bivy.folder / "own").read_text())
    assert (len(written["contexts"]), written.get("current-context", "")) == (1, "")
    assert not (bivy.home / ".kube").exists()
    bivy.run(*DELETE, *file)
    scene.assert_empty()


def test_a_file_can_be_checked_or_made_without_its_groups(scene, bivy, proxy):
    file = EXAMPLES / "eksctl.yaml"
    assert bivy.run(*CREATE, "-f-", "--dry-run", input=file.read_text()).stdout == file.read_text()
    assert proxy.calls == []
    bivy.run(*CREATE, "-f", file, "--without-nodegroup")
    assert (len(scene.accepted("CreateCluster")), proxy.find("CreateNodegroup")) == (1, [])


def test_the_timeout_is_that_of_eksctls_three_waits(scene, bivy, proxy):
    proxy.configure(cluster_create=HOUR)
    process = bivy.spawn(*CREATE, *DEMO, "--without-nodegroup", "--timeout=1s")
    scene.wait_for(process, lambda: "rolling back" in process.log)
    proxy.configure(cluster_create=0)
    proxy.advance(HOUR)
    assert "timed out after 3s" in process.finish(expect=1).stderr
    scene.assert_empty()


def test_a_dry_run_prints_a_file_that_means_the_same(bivy, proxy):
    flags = ("--managed=false", "--nodes", "1", "--zones", "us-west-2a,us-west-2b", "--with-oidc")
    printed = bivy.run(*CREATE, *DEMO, *flags, "--dry-run").stdout
    (document,) = bivy.json("convert", "-f", "-", input=printed)
    config = document["spec"]["config"]
    assert (config["oidcProvider"], config["nodeGroups"][0]["selfManaged"]) == (True, {})
    assert proxy.calls == []


@pytest.mark.parametrize(
    ("flags", "groups"),
    [
        (["--ssh-public-key=", "--spot", "--nodegroup-name=", "--tags", ""], [{"spot": True}]),
        (
            ["--nodes", "2", "--nodes", "3", "--install-nvidia-plugin=false"],
            [{"desiredCapacity": 3}],
        ),
        (["--fargate", "--managed"], [{}]),
        (["--fargate", "--alb-ingress-access"], []),
        (["--enable-auto-mode"], []),
    ],
)
def test_flags_come_to_the_group_that_eksctl_would_make(bivy, flags, groups):
    printed = yaml.safe_load(bivy.run(*CREATE, *DEMO, *flags, "--dry-run").stdout)
    assert printed.get("managedNodeGroups", []) == [{"name": "ng-1"} | each for each in groups]


def test_a_profile_wins_over_the_environment_and_kubectls_list_is_followed(scene, bivy, proxy):
    keys = {name: bivy.env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    scene.use_profiles(test="of-the-profile")
    env = keys | {"KUBECONFIG": f":absent:{bivy.write('', 'listed')}"}
    bivy.run(*CREATE, *DEMO, "--without-nodegroup", "--profile", "test", env=env)
    assert {call.key for call in proxy.calls} == {"of-the-profile"}
    assert CONTEXT in (bivy.folder / "listed").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eksctl", "get", "clusters"], "there is no `bivy eksctl get`"),
        (["eksctl", "create", "nodegroup"], "there is no `bivy eksctl create nodegroup`"),
        ([*CREATE, *DEMO, "--cfn-role-arn", "a"], "does not take --cfn-role-arn"),
        ([*CREATE, "-f", EXAMPLES / "eksctl.yaml", "--nodes", "3"], "--nodes"),
        ([*CREATE, *DEMO, "--nodes", "many"], "--nodes"),
        ([*CREATE, *DEMO, "--nodes=", "--spot"], "--nodes"),
        ([*CREATE, *DEMO, "--tags", "a"], "expected KEY=VALUE"),
        ([*CREATE, *DEMO, "--nodes", "5", "--nodes-max", "2"], "between min and max"),
        ([*CREATE, *DEMO, "--nodes", "5", "--nodes-max", "2", "--dry-run"], "between min and max"),
        ([*CREATE, "-f", EXAMPLES / "eksctl.yaml", "--dry-run", "--without-nodegroup"], "as it is"),
        ([*CREATE, "--name", "$CLUSTER"], "not filled in"),
        ([*CREATE, "-f", EXAMPLES / "local.yaml"], "just one ClusterConfig"),
        ([*DELETE, "--region", REGION], "--name or --config-file is required"),
    ],
)
def test_the_rest_is_refused_by_name(bivy, proxy, words, message):
    assert message in bivy.run(*words, expect=2).stderr
    assert proxy.mutations == []


def test_a_delete_in_another_region_touches_nothing(scene, bivy):
    bivy.run(*CREATE, "demo", "--region", REGION, "--without-nodegroup", "--auto-kubeconfig")
    before = scene.snapshot()
    bivy.run(*DELETE, "demo", "--region", "eu-west-1", expect=2)
    assert scene.snapshot() == before
    assert CONTEXT in (bivy.home / ".kube/eksctl/clusters/demo").read_text()
    bivy.run(*DELETE, "demo")
    scene.assert_empty()
