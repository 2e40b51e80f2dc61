"""The scripts in examples/exec. The Terraform lab has the AWS CLI."""

import os

import pytest

from harness import EXAMPLES

KIND = """\
#!/bin/sh
case "$1 $2" in
  "create cluster") touch "$CLUSTERS/$4"; echo "kind: Config" >"$6" ;;
  "delete cluster") rm -f "$CLUSTERS/$4" ;;
  "get clusters") ls "$CLUSTERS" ;;
  *) exit 2 ;;
esac
"""


@pytest.mark.sample(0)
def test_the_stream_comes_and_goes_and_a_strangers_stays(scene, bivy):
    kinesis = scene.account.client("kinesis")
    kinesis.create_stream(StreamName="theirs", ShardCount=1)
    scene.create(EXAMPLES / "exec/stream.yaml")
    name = bivy.json("outputs", "stream")["name"]
    assert set(kinesis.list_streams()["StreamNames"]) == {name, "theirs"}
    bivy.run("destroy", "stream")
    assert kinesis.list_streams()["StreamNames"] == ["theirs"]


def test_the_kind_script_gives_a_kubeconfig(scene, bivy):
    """kind needs a container engine, so a stand-in takes its place."""
    bivy.write(KIND, "bin/kind").chmod(0o755)
    clusters = bivy.write("", "clusters/theirs").parent
    bivy.env |= {"CLUSTERS": str(clusters), "PATH": f"{bivy.folder}/bin:{bivy.env['PATH']}"}
    script = 'cat "$KUBECONFIG"; ls "$CLUSTERS" | wc -l'
    result = bivy.run("run", "-f", EXAMPLES / "exec/kind.yaml", "--", "sh", "-c", script)
    assert result.stdout == "kind: Config\n2\n"
    assert os.listdir(clusters) == ["theirs"]
