"""eksctl and TestSys files through the commands that need no cloud."""

import re

import pytest

from aws import samples
from aws.samples import EKS_AND_EC2, filled_sample
from harness import EXAMPLES, SHARED_DATA

HEADER = """\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: demo, region: us-west-2, version: 1.30}
"""


def assert_converts(bivy, path, *flags):
    """What `convert` prints, as YAML and as JSON, means what the file does."""
    expected = bivy.json("validate", "-f", path, *flags)
    for output in ((), ("-o", "json")):
        converted = bivy.run("convert", "-f", path, *flags, *output).stdout
        assert "eksctl.io/v1" not in converted
        assert "testsys.system" not in converted
        assert bivy.json("validate", "-f", "-", input=converted) == expected


@pytest.mark.parametrize("name", ["eksctl", "testsys", "eks"])
@pytest.mark.parametrize("flags", [(), ("--unique-names",)])
def test_convert_prints_an_equivalent_manifest(bivy, name, flags):
    assert_converts(bivy, EXAMPLES / f"{name}.yaml", *flags)


def test_convert_keeps_text_and_puts_warnings_on_stderr(bivy):
    fields = "preBootstrapCommands: ['echo ${a.b}'], ssh: {allow: false, publicKey: a}"
    path = bivy.write(HEADER + f"nodeGroups: [{{name: a, {fields}}}]")
    result = bivy.run("convert", "-f", path)
    assert 'version: "1.30"' in result.stdout
    assert " echo $${a.b}\n" in result.stdout
    assert result.stderr.count("has no effect unless SSH is allowed") == 1
    assert_converts(bivy, path)


def test_an_unsupported_field_is_refused_unless_it_is_to_be_ignored(bivy):
    path = bivy.write(HEADER + "addons: [{name: coredns, owners: [aws]}]")
    message = f"{path}:4:26: addons[0].owners: not supported"
    for command in ("validate", "plan", "convert", "create"):
        result = bivy.run(command, "-f", path, expect=2)
        assert (message in result.stderr, result.stdout) == (True, "")
    assert message in bivy.run("validate", "-f", path, "--ignore-unsupported").stderr
    assert "demo: unknown to this store" in bivy.run("destroy", "-f", path, expect=3).stderr


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("managedNodeGroups:\n- name: a\n  volumeType: tape", 6),
        ("managedNodeGroups:\n- name: a\n- name: b\n  instanceTypes:\n  - m5.large\n  - huge", 9),
        ("vpc:\n  nat: {gateway: Single}\n  cidr: 10.0.0.0/30", 6),
    ],
)
def test_the_providers_errors_point_to_the_users_line(bivy, body, line):
    path = bivy.write(HEADER + body)
    assert f"{path}:{line}:" in bivy.run("validate", "-f", path, expect=2).stderr


def test_a_key_file_is_read_only_if_it_is_a_public_key(bivy):
    path = bivy.write(HEADER + "managedNodeGroups: [{name: a, ssh: {allow: true}}]")
    assert "cannot read ~/.ssh/id_rsa.pub" in bivy.run("convert", "-f", path, expect=2).stderr

    bivy.write("confidential\n", "home/.ssh/id_rsa.pub")
    result = bivy.run("convert", "-f", path, expect=2)
    assert "is not an OpenSSH" in result.stderr
    assert "confidential" not in result.stdout + result.stderr

    bivy.write("ssh-ed25519 AAAA me\r\n", "home/.ssh/id_rsa.pub")
    (document,) = bivy.json("convert", "-f", path)
    assert document["spec"]["config"]["nodeGroups"][0]["ssh"]["publicKey"] == "ssh-ed25519 AAAA me"


def test_a_testsys_test_is_skipped_with_a_notice(bivy):
    result = bivy.run("validate", "-f", EXAMPLES / "testsys.yaml")
    assert result.stdout == "nightly: valid\nnightly-nodes: valid\n"
    assert 'the Test "smoke" is skipped' in result.stderr


def test_every_output_of_testsys_has_its_like(bivy):
    names = ["clusterName", "region", "endpoint", "certificate", "clusterDnsIp", "publicSubnetIds"]
    names += ["privateSubnetIds", "securityGroups", "clusterSg", "clustersharedSg"]
    names += ["iamInstanceProfileArn", "encodedKubeconfig"]
    example = (EXAMPLES / "testsys.yaml").read_text()
    for name in [*names, "endpiont"]:
        text = example.replace("${nightly.endpoint}", f"${{nightly.{name}}}")
        result = bivy.run("validate", "-f", "-", input=text, expect=0 if name in names else 2)
    assert 'did you mean "endpoint"?' in result.stderr


TEMPLATE = """\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: ci-${ID}, region: "${REGION}", version: ${VERSION}}  # ${UNSET}
managedNodeGroups:
  - name: a
    desiredCapacity: ${NODES}
    spot: ${SPOT}
    preBootstrapCommands:
      - echo ${TEXT} $HOME $${HOME}
"""
VALUES = {"ID": "7", "REGION": "eu-west-1", "VERSION": "1.30", "NODES": "3", "SPOT": "true"}


@pytest.mark.parametrize("text", ["", "é", 'a: "b"\n- {c}, #', "${ID} ${self.uid} $$"])
def test_envsubst_fills_each_variable_in_as_one_value(bivy, text):
    env = VALUES | {"TEXT": text}
    (document,) = bivy.json("validate", "-f", bivy.write(TEMPLATE), "--envsubst", env=env)
    config = document["spec"]["config"]
    (group,) = config["nodeGroups"]
    assert (config["clusterName"], config["version"]) == ("ci-7", "1.30")
    assert (config["region"], group["desired"], group["spot"]) == ("eu-west-1", 3, True)
    escaped = f"#!/bin/bash\necho {text} $HOME ${{HOME}}".replace("${self", "$${self")
    assert group["preBootstrapCommands"] == [escaped]


def test_envsubst_gives_only_an_unquoted_number_or_boolean_its_type(bivy):
    settings = '{a: ${NODES}, b: "${NODES}", c: ${SPOT}, d: ${VERSION}}'
    path = bivy.write(HEADER + f"nodeGroups: [{{name: a, kubeletExtraConfig: {settings}}}]")
    (document,) = bivy.json("convert", "-f", path, "--envsubst", env=VALUES)
    config = document["spec"]["config"]["nodeGroups"][0]["kubeletConfig"]
    assert config == {"a": 3, "b": "3", "c": True, "d": "1.30"}


def test_envsubst_refuses_what_is_not_set_and_is_the_remedy_for_a_template(bivy):
    path = bivy.write(TEMPLATE)
    refusal = bivy.run("create", "-f", path, "--envsubst", env=VALUES, expect=2).stderr
    assert re.search(r":9:\d+: .*TEXT is not set", refusal)
    for name, remedy in ("${ID}", "--envsubst"), ("$ID", "--envsubst"), ("{{ id }}", "render"):
        text = HEADER.partition("metadata")[0] + f"metadata:\n  name: {name}"
        assert remedy in bivy.run("validate", "-f", "-", input=text, expect=2).stderr


def test_envsubst_leaves_a_manifests_references_alone(bivy):
    text = (
        (EXAMPLES / "eks.yaml").read_text().replace("# version:", "clusterName: ${A}-${self.uid}#")
    )
    path = bivy.write(re.sub("}#.*", "}", text))
    (document,) = bivy.json("convert", "-f", path, "--envsubst", env={"A": "${var.a}"})
    assert document["spec"]["config"]["clusterName"] == "$${var.a}-${self.uid}"


@pytest.mark.shared_data
@pytest.mark.parametrize(("folder", "count"), [(samples.EXAMPLES, 49), (samples.PUBLIC, 40)])
def test_eksctl_files_are_accepted_or_name_the_field(bivy, folder, count):
    samples.give_keys(bivy)
    paths = sorted((SHARED_DATA / folder).glob("*.yaml"))
    assert len(paths) == count
    for path in paths:
        if field := samples.refused_field(path):
            refusal = bivy.run("validate", "-f", path, expect=2).stderr
            assert re.search(rf"\.yaml:\d+:\d+: \S*{field}: ", refusal)
        else:
            assert_converts(bivy, path)


@pytest.mark.shared_data
@pytest.mark.parametrize("name", [*EKS_AND_EC2, "sonobuoy-test-karpenter"])
def test_testsys_samples_are_accepted_once_filled_in(bivy, name):
    assert_converts(bivy, filled_sample(bivy, name))
    unfilled = bivy.run("validate", "-f", SHARED_DATA / "testsys" / f"{name}.yaml", expect=2)
    assert "${CLUSTER_NAME} is a shell variable" in unfilled.stderr


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("name", "agent"),
    [
        ("ecs-test", "ecs-provider"),
        ("vmware-sonobuoy-test", "agent"),
    ],
)
def test_samples_of_other_agents_are_refused_by_name(bivy, name, agent):
    result = bivy.run("validate", "-f", filled_sample(bivy, name), expect=2)
    assert f'the agent "{agent}"' in result.stderr
    assert "unknown resource" not in result.stderr
