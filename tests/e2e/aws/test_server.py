"""bivyd with the AWS providers."""

import pytest

from aws.scene import EXAMPLE, EXAMPLE_CENSUS, UID
from awslab import census, duplicates
from bivyd import Daemon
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
