"""eksctl and TestSys files through the commands that need no cloud."""

import re

import pytest

from aws.samples import EKS_AND_EC2, NEEDING_OBJECTS, SELF_CONTAINED, filled_sample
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
    path = bivy.write(HEADER + "nodeGroups: [{name: a, preBootstrapCommands: ['echo ${a.b}']}]")
    result = bivy.run("convert", "-f", path)
    assert 'version: "1.30"' in result.stdout
    assert " echo $${a.b}\n" in result.stdout
    assert result.stderr.count("unmanaged node groups become managed") == 1
    assert_converts(bivy, path)


def test_an_unsupported_field_is_refused_unless_it_is_to_be_ignored(bivy):
    path = bivy.write(HEADER + "gitops: {flux: {gitProvider: github}}")
    message = f"{path}:4:1: gitops: not supported"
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


@pytest.mark.shared_data
def test_eksctls_samples_are_accepted_or_name_the_field(bivy):
    accepted = []
    paths = sorted((SHARED_DATA / "eksctl").glob("*.yaml"))
    assert len(paths) == 49
    for path in paths:
        result = bivy.run("validate", "-f", path, expect=None)
        if result.returncode == 0:
            accepted.append(int(path.name[:2]))
            assert_converts(bivy, path)
            continue
        assert result.returncode == 2
        named = re.findall(
            r"\.yaml:(\d+):\d+: \S*?([\w-]+): (?:not supported|cannot read)", result.stderr
        )
        assert named, result.stderr
        for line, key in named:
            assert key in path.read_text().splitlines()[int(line) - 1]
    assert accepted == sorted(SELF_CONTAINED + NEEDING_OBJECTS)
    assert len(accepted) >= 20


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
