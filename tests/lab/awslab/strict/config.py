"""The settings of the strict layer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

USUAL_REGIONS = (
    *("ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1", "ap-southeast-1"),
    *("ap-southeast-2", "ca-central-1", "eu-central-1", "eu-north-1", "eu-west-1", "eu-west-2"),
    *("eu-west-3", "sa-east-1", "us-east-1", "us-east-2", "us-west-1", "us-west-2"),
)
"""These need no opt-in."""


@dataclass(frozen=True)
class Issue:
    """An entry in a node group's health.issues, or in the errors of an update."""

    code: str = "AsgInstanceLaunchFailures"
    message: str = "Could not launch On-Demand Instances. VcpuLimitExceeded"


@dataclass(frozen=True, kw_only=True)
class Strict:
    """Durations are in seconds. Faults are off until asked for."""

    cluster_create: float = 0.2
    cluster_delete: float = 0.15
    nodegroup_create: float = 0.1
    nodegroup_delete: float = 0.1
    update: float = 0.1
    nat_create: float = 0.1
    nat_delete: float = 0.1
    instance_create: float = 0
    instance_delete: float = 0
    role_propagation: float = 0.1  # for this long EKS refuses a new role
    read_lag: float = 0.05  # for this long reads miss a new object
    lag_writes: bool = False  # EC2 calls that change or refer to it miss it too

    # By node group name, with wildcards. Read when the transition ends.
    create_failures: Mapping[str, Issue] = field(default_factory=dict)
    delete_failures: Mapping[str, Issue] = field(default_factory=dict)
    update_failures: Mapping[str, Issue] = field(default_factory=dict)  # of clusters, add-ons too

    more_addon_versions: Collection[str] = ()
    checks_addon_settings: bool = True  # against the lab's one small schema

    no_capacity: Collection[str] = ()  # patterns for "<instance type> <subnet id>"
    instance_failure: str = ""  # the reason with which launches end instead of running

    # A Kubernetes API for all clusters: its URL, to which their names are added, and its CA in PEM.
    cluster_api: tuple[str, str] | None = None

    regions: Collection[str] = USUAL_REGIONS  # those that are enabled
    local_zones: Collection[str] = ()  # those that the account has opted in to
    quotas: Mapping[str, int] = field(default_factory=dict)  # of "Vpcs" and "Addresses"

    page_size: int | None = None
    empty_pages: bool = True  # with page_size, a listing starts with an empty page and a token

    rates: float = 0.0  # AWS's token buckets, refilled this many times as fast as AWS does
    throttle: float = 0.0  # share of all calls
    lost_replies: float = 0.0  # share of mutating calls; they take effect
    seed: int = 0
    denied: Collection[str] = ()  # patterns, as in Call.matches
    expired_keys: Collection[str] = ()
    # IAM and Route 53 calls must be signed for the partition's home region. Terraform does not do
    # that when it is given an endpoint.
    global_iam: bool = True


INSTANT = Strict(
    cluster_create=0,
    cluster_delete=0,
    nodegroup_create=0,
    nodegroup_delete=0,
    update=0,
    nat_create=0,
    nat_delete=0,
    role_propagation=0,
    read_lag=0,
)
"""Every rule, and no wait: a transition is over by the next call."""
