"""The file that the guide built serves bivyd, with nothing rebuilt."""

import yaml

from bivyd import Daemon


def test_through_bivyd(bivy, usr, cloud, plugin, document, monkeypatch):
    monkeypatch.setattr("bivyd.BUILD", usr)
    with Daemon(bivy) as daemon:
        client = daemon.start("--plugin-dir", plugin.parent).client()
        client.Create(manifest=yaml.safe_dump(document))
        client.wait("demo", "READY")
        assert cloud.census() == (1, 2)
        assert set(client.GetOutputs(name="demo")["outputs"]["serverIds"]) == cloud.large_servers()

        client.Destroy(name="demo")
        client.wait("demo", "DESTROYED")
        assert cloud.census() == (0, 0)
