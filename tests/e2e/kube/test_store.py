"""The store on the API server passes the tests that SQLite does, and some of its own."""

import subprocess

from harness import BUILD


def test_the_store_on_a_real_api_server(control_plane):
    program = BUILD / "tests/test_kube_store"
    env = {"BIVY_TEST_KUBECONFIG": str(control_plane.kubeconfig)}
    done = subprocess.run([program], env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "OK ] Kubernetes/AnyStore." in done.stdout
