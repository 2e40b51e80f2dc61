"""What a cluster's controllers and its users leave behind, planted by a client of their own."""

import functools
import itertools
import time
from collections.abc import Iterable
from typing import Any

from aws.scene import NAME, Scene
from awslab import REGION, Item, client
from awslab.strict.images import X86_IMAGE
from lab_steps import Steps, tagged

CSI_TAGS = {"CSIVolumeName": "pvc-1", "ebs.csi.aws.com/cluster": "true"}
SNAPSHOT_TAGS = {"CSIVolumeSnapshotName": "snapshot-1", "ebs.csi.aws.com/cluster": "true"}
KEEP = {"bivy.dev/keep": ""}

_serial = itertools.count()


def listed(tags: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def everything(scene: Scene) -> set[Item]:
    return scene.account.inventory(wide=True)


def assert_destroys(scene: Scene, leaving: Iterable[Item] = (), **options: Any) -> str:
    """Returns what bivy said."""
    said = scene.bivy.run("destroy", NAME, **options).stderr
    assert everything(scene) == set(leaving), said
    return said


def strangers_network(stranger: Steps) -> list[str]:
    vpc = stranger.vpc()
    return [stranger.subnet(vpc, 0), stranger.subnet(vpc, 1)]


class Workloads(Steps):
    """Acts for the cluster `name`. It calls through the proxy, which gives balancers interfaces."""

    def __init__(self, scene: Scene, name: str, value: str = "owned") -> None:
        super().__init__(scene.proxy.endpoint)
        self.scene = scene
        self.name, self.tags = name, {f"kubernetes.io/cluster/{name}": value}
        self.cluster = self.eks.describe_cluster(name=name)["cluster"]
        network = self.cluster["resourcesVpcConfig"]
        self.vpc_id, self.subnets = network["vpcId"], network["subnetIds"][-2:]
        self.cluster_group = network["clusterSecurityGroupId"]
        self.karpenters_tags = self.tags | {
            "eks:eks-cluster-name": name,
            "karpenter.k8s.aws/ec2nodeclass": "default",
            "karpenter.sh/nodepool": "default",
        }

    @functools.cached_property
    def autoscaling(self) -> Any:
        return client("autoscaling", self.endpoint)

    @functools.cached_property
    def efs(self) -> Any:
        return client("efs", self.endpoint)

    def outlast_the_clusters_first_second(self) -> None:
        """moto dates most objects to the second, and these are to be younger than their cluster."""
        time.sleep(max(0, self.cluster["createdAt"].timestamp() + 1 - time.time()))

    def tagged_group(self, prefix: str, tags: dict[str, str]) -> str:
        reply = self.ec2.create_security_group(
            GroupName=f"{prefix}{next(_serial)}",
            Description=prefix,
            VpcId=self.vpc_id,
            **tagged("security-group", tags),
        )
        return str(reply["GroupId"])

    def allow(self, group: str, source: str) -> None:
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80}
        self.ec2.authorize_security_group_ingress(
            GroupId=group, IpPermissions=[rule | {"UserIdGroupPairs": [{"GroupId": source}]}]
        )

    def classic_balancer(self) -> str:
        name, group = f"a{next(_serial)}", self.tagged_group("k8s-elb-a", self.tags)
        self.allow(self.cluster_group, group)
        client("elb", self.endpoint).create_load_balancer(
            LoadBalancerName=name,
            Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
            Subnets=self.subnets,
            SecurityGroups=[group],
            Tags=listed(self.tags | {"kubernetes.io/service-name": "default/web"}),
        )
        return name

    def balancer(self) -> str:
        elb, name = client("elbv2", self.endpoint), f"k8s-web-{next(_serial)}"
        tags = {"elbv2.k8s.aws/cluster": self.name, "ingress.k8s.aws/stack": "default/web"}
        tags |= self.tags if "shared" in self.tags.values() else {}
        group = self.tagged_group("k8s-traffic-", tags)
        self.allow(self.cluster_group, group)
        self.allow(group, self.cluster_group)
        target = elb.create_target_group(
            Name=name, Protocol="HTTP", Port=80, VpcId=self.vpc_id, Tags=listed(tags)
        )["TargetGroups"][0]["TargetGroupArn"]
        arn = elb.create_load_balancer(
            Name=name, Subnets=self.subnets, SecurityGroups=[group], Tags=listed(tags)
        )["LoadBalancers"][0]["LoadBalancerArn"]
        forward = {"Type": "forward", "TargetGroupArn": target}
        elb.create_listener(LoadBalancerArn=arn, Protocol="HTTP", Port=80, DefaultActions=[forward])
        return str(arn)

    def interface(self, named: bool = True) -> str:
        tags = {"node.k8s.amazonaws.com/instance_id": "i-0123"}
        tags |= {"cluster.k8s.amazonaws.com/name": self.name} if named else {}
        reply = self.ec2.create_network_interface(
            SubnetId=self.subnets[0],
            Groups=[self.cluster_group],
            Description="aws-K8S-i-0123",
            **tagged("network-interface", tags),
        )
        return str(reply["NetworkInterface"]["NetworkInterfaceId"])

    def volume(
        self, policy: str | None = "Delete", zone: str = "a", tags: dict[str, str] = CSI_TAGS
    ) -> str:
        """With a PersistentVolume that has this reclaim policy, if one is given."""
        self.outlast_the_clusters_first_second()
        reply = self.ec2.create_volume(
            AvailabilityZone=REGION + zone, Size=1, **tagged("volume", self.tags | tags)
        )
        if policy:
            self.scene.cluster_api.add(self.name, reply["VolumeId"], policy)
        return str(reply["VolumeId"])

    def snapshot(self, policy: str | None = "Delete", tags: dict[str, str] = SNAPSHOT_TAGS) -> str:
        """With a VolumeSnapshotContent that has this deletion policy, if one is given."""
        volume = self.volume(None)
        reply = self.ec2.create_snapshot(VolumeId=volume, **tagged("snapshot", self.tags | tags))
        self.ec2.delete_volume(VolumeId=volume)
        if policy:
            self.scene.cluster_api.add_snapshot(self.name, reply["SnapshotId"], policy)
        return str(reply["SnapshotId"])

    def file_system(self, policy: str | None = "Delete", part: str = "") -> str:
        """With a mount target, and a PersistentVolume for the whole of it or for `part`."""
        self.outlast_the_clusters_first_second()
        name = str(self.efs.create_file_system(Tags=listed(self.tags))["FileSystemId"])
        self.mount(name)
        if policy:
            self.scene.cluster_api.add(self.name, name + part, policy)
        return name

    def mount(self, file_system: str) -> None:
        self.efs.create_mount_target(
            FileSystemId=file_system, SubnetId=self.subnets[0], SecurityGroups=[self.cluster_group]
        )

    def node(self, tags: dict[str, str] | None = None, **more: Any) -> str:
        """One of Karpenter's, unless it is given other tags."""
        self.outlast_the_clusters_first_second()
        request = {"ImageId": X86_IMAGE, "MinCount": 1, "MaxCount": 1, "SubnetId": self.subnets[0]}
        request |= tagged("instance", tags or self.karpenters_tags)
        return str(self.ec2.run_instances(**request | more)["Instances"][0]["InstanceId"])

    def template(self, tags: dict[str, str] | None = None) -> str:
        self.outlast_the_clusters_first_second()
        reply = self.ec2.create_launch_template(
            LaunchTemplateName=f"karpenter.k8s.aws/{next(_serial)}",
            LaunchTemplateData={"ImageId": X86_IMAGE, "InstanceType": "m5.large"},
            **tagged("launch-template", tags or self.karpenters_tags),
        )
        return str(reply["LaunchTemplate"]["LaunchTemplateId"])

    def profile(self, region: str | None = REGION, tags: dict[str, str] | None = None) -> str:
        self.outlast_the_clusters_first_second()
        name = f"{self.name}_{next(_serial)}"
        home = {"topology.kubernetes.io/region": region} if region else {}
        self.iam.create_instance_profile(
            InstanceProfileName=name,
            Path=f"/karpenter/{region}/{self.name}/class/" if region else "/",
            Tags=listed((tags or self.karpenters_tags) | home),
        )
        return name

    def scaling_group(self, tags: dict[str, str] | None = None) -> str:
        """A self-managed node group of one instance, which gets its tags."""
        name = f"nodes/{next(_serial)}"
        self.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchTemplate={"LaunchTemplateId": self.template()},
            MinSize=1,
            MaxSize=1,
            VPCZoneIdentifier=",".join(self.subnets),
            Tags=[tag | {"PropagateAtLaunch": True} for tag in listed(tags or self.tags)],
        )
        return name

    def instance_of(self, group: str) -> str:
        reply = self.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[group])
        return str(reply["AutoScalingGroups"][0]["Instances"][0]["InstanceId"])

    def insights_logs(self, **more: Any) -> str:
        name = f"/aws/containerinsights/{self.name}/application{next(_serial)}"
        client("logs", self.endpoint).create_log_group(logGroupName=name, **more)
        return name

    def capability(self, **more: Any) -> None:
        self.eks.create_capability(
            clusterName=self.name,
            capabilityName="argo",
            type="ARGOCD",
            roleArn=self.cluster["roleArn"],
            deletePropagationPolicy="RETAIN",
            **more,
        )

    def capacity(self, stranger: Steps) -> None:
        """A node group and two Fargate profiles, added by hand."""
        common = {"clusterName": self.name, "subnets": self.subnets}
        role = self.cluster["roleArn"]
        stranger.eks.create_nodegroup(**common, nodegroupName="by-hand", nodeRole=role)
        for name in ("one", "two"):
            stranger.eks.create_fargate_profile(
                **common,
                fargateProfileName=name,
                podExecutionRoleArn=role,
                selectors=[{"namespace": name}],
            )

    def guard_duty(self) -> None:
        tags = {"GuardDutyManaged": "true"}
        self.ec2.create_vpc_endpoint(
            VpcId=self.vpc_id,
            VpcEndpointType="Interface",
            ServiceName=f"com.amazonaws.{REGION}.guardduty-data",
            SubnetIds=self.subnets,
            SecurityGroupIds=[self.tagged_group("GuardDutyManagedSecurityGroup-vpc-", tags)],
            **tagged("vpc-endpoint", tags),
        )

    def one_of_each(self, stranger: Steps) -> None:
        self.classic_balancer()
        self.balancer()
        self.interface()
        self.capacity(stranger)
        self.capability()
        self.volume()
        self.snapshot()
        self.file_system()
        self.node(SecurityGroupIds=[self.cluster_group])
        self.profile()
        self.scaling_group()
        self.insights_logs()
