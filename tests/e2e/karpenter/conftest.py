import pytest

from awslab import INSTANT
from ekslab.cluster import Cluster, write_chart
from harness import SHARED_DATA
from karpenter.scene import KarpenterScene
from kubelab.fixtures import shared_lab


@pytest.fixture(scope="package")
def eks_lab(tmp_path_factory):
    """A control plane of its own: other tests' pods would land on these nodes."""
    yield from shared_lab(tmp_path_factory, "BIVY_TEST_KUBE_EKS", "kube-eks")


@pytest.fixture(scope="session")
def chart(tmp_path_factory):
    return write_chart(tmp_path_factory.mktemp("karpenter") / "chart", SHARED_DATA / "crds")


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def cluster(eks_lab, proxy):
    with eks_lab.turn("test"), Cluster(proxy, eks_lab) as inside:
        yield inside


@pytest.fixture
def scene(bivy, proxy, account, cluster, chart):
    return KarpenterScene(bivy, proxy, account, cluster, chart)
