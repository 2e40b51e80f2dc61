import subprocess

from harness import BUILD


def test_the_client_against_a_real_api_server(control_plane, kube):
    env = {"KUBECONFIG": str(control_plane.kubeconfig), "BIVY_TEST_NAMESPACE": kube.namespace}
    subprocess.run([BUILD / "tests/live_kube_client"], env=env, check=True)
