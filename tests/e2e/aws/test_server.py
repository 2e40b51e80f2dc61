"""bivyd with the AWS providers."""

import json
import subprocess

import pytest
import yaml

from aws.scene import EXAMPLE, EXAMPLE_CENSUS, NAME, UID
from aws.tokens import ROLE, owner_of
from awslab import census, duplicates
from bivyd import Daemon
from bivyd import account as server_account
from harness import PATIENCE
from journeys import JOURNEYS, through_kills

AMI = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.sample(1)
def test_a_client_takes_the_example_from_create_to_gone(scene, account, journey):
    def while_ready():
        assert census(account.inventory()) >= EXAMPLE_CENSUS

    with Daemon(scene.bivy) as daemon:
        journey(daemon.start(), EXAMPLE, while_ready)
    scene.assert_empty()


def test_kills_double_nothing_and_leave_nothing(scene, account, request):
    # moto's listings slow down with every instance. server/test_crashes.py has 200 resources.
    count, kills = (40, 20) if request.config.getoption("--full") else (4, 4)
    config = {"region": "us-west-2", "amiParameter": AMI, "instanceTypes": ["m5.large"]}

    def while_ready(uids):
        items = account.inventory()
        assert duplicates(items) == []
        assert sorted(item.tags[UID] for item in items if item.kind == "instance") == sorted(uids)

    with Daemon(scene.bivy) as daemon:
        spec = {"provider": "ec2", "config": config}
        seed = request.config.getoption("--seed")
        through_kills(
            daemon.start(), spec, count, kills, seed, while_ready, uptime=count / 20 + 0.3
        )
    scene.assert_empty()


def test_a_caller_with_no_aws_credentials_gets_a_kubeconfig_that_works(scene, bivy, proxy):
    accounts = [
        server_account("a", roles=[ROLE]),
        server_account("b"),
        server_account("reader", readNamespaces=["a"]),
    ]
    with Daemon(bivy) as daemon:
        daemon.start("--config", bivy.write(json.dumps({"accounts": accounts})))
        user = daemon.user("a")
        user.run("create", "-f", scene.manifest(assumeRole=ROLE))
        cluster = user.json("outputs", NAME, "clusterName")
        kubeconfig = user.run("kubeconfig", NAME).stdout
        inside = user.run("exec", NAME, "--", "sh", "-c", 'cat "$KUBECONFIG"').stdout
        assert inside.strip() == kubeconfig.strip()
        entry = yaml.safe_load(kubeconfig)["users"][0]["user"]["exec"]

        def as_kubectl(token):
            """Of the user's settings, only the token is in the environment."""
            env = {"PATH": user.env["PATH"], "BIVY_TOKEN": token}
            argv = [entry["command"], *entry["args"]]
            return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=PATIENCE)

        renewing = user.run("kubeconfig", NAME, env={"BIVY_TOKEN_FILE": str(user.write("a", "t"))})
        assert f'"--token-file", "{user.folder}/t"' in renewing.stdout
        printed = as_kubectl("a").stdout
        assert "assumed-role/ci/" in owner_of(proxy, printed, cluster)
        assert json.loads(printed)["status"]["token"] not in daemon.process.log
        for stranger in "reader", "b":
            refused = as_kubectl(stranger)
            assert (refused.returncode, refused.stdout) == (2, "")
        assert "no live resource" in user.run("token", "--cluster", "other", expect=2).stderr
        user.run("destroy", NAME)
        assert as_kubectl("a").returncode == 2


def test_a_tenant_gets_no_token_by_borrowing_anothers_cluster(scene, bivy):
    accounts = [server_account("a"), server_account("b")]
    with Daemon(bivy) as daemon:
        daemon.start("--config", bivy.write(json.dumps({"accounts": accounts})))
        owner, other = daemon.user("a"), daemon.user("b")
        owner.run("create", "-f", scene.manifest())
        cluster = owner.json("outputs", NAME, "clusterName")
        owner.run("token", "--cluster", cluster)
        other.run("create", "-f", scene.manifest(clusterName=cluster, creationPolicy="never"))
        assert "may also be called" in other.run("token", "--cluster", cluster, expect=2).stderr
