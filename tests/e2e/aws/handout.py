"""An `aws` resource, and objects of EC2, IAM, EKS, ELB and EFS to make with its tags."""

import functools
import json
from collections.abc import Iterable
from typing import Any

from aws.scene import EXPIRES, Result, Scene
from aws.services import own_endpoints
from aws.workloads import everything, listed
from awslab import REGION, Item, client
from awslab.strict.images import X86_IMAGE
from harness import Argument
from lab_steps import Steps, tagged

STORAGE = "storage"
SINCE = "bivy.dev/since"
PAST = {EXPIRES: "2020-01-01T00:00:00Z"}
DOCUMENT = json.dumps(
    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}
)


class Handout:
    """One `aws` resource, called STORAGE."""

    def __init__(self, scene: Scene, *flags: Argument, **config: Any) -> None:
        self.scene, self.bivy = scene, scene.bivy
        self.bivy.env |= own_endpoints(scene.proxy.endpoint)
        self.manifest = scene.manifest(STORAGE, {"provider": "aws", "config": config})
        scene.create(self.manifest, *flags)
        self.tags: dict[str, str] = self.bivy.json("outputs", STORAGE)["tags"]
        self.uid = self.tags["bivy.dev/uid"]
        self.anchor = f"/bivy/aws/{self.uid}"

    def maker(self, prefix: str = "ours", tags: dict[str, str] | None = None) -> "Maker":
        """`tags` change or add to those that were handed out."""
        return Maker(self.scene.proxy.endpoint, prefix, self.tags | (tags or {}))

    def expire(self) -> None:
        """Rewrites the anchor past the proxy, which spares a test the wait for a real expiry."""
        self.scene.account.client("ssm").add_tags_to_resource(
            ResourceType="Parameter", ResourceId=self.anchor, Tags=listed(PAST)
        )

    def sweep(self, *flags: Argument, region: str = REGION, **options: Any) -> Result:
        """It goes by the marks alone, as one on another machine would."""
        scope = ("--provider", "aws", "--scope", f"region={region}", "--state=elsewhere")
        return self.bivy.run("sweep", *scope, *flags, **options)

    def assert_destroys(self, leaving: Iterable[Item] = (), **options: Any) -> str:
        """Returns what bivy said."""
        said = self.bivy.run("destroy", STORAGE, **options).stderr
        assert everything(self.scene) == set(leaving), said
        return said


class Maker(Steps):
    """Makes objects that have `tags`, with names that begin with `prefix`."""

    def __init__(self, endpoint: str, prefix: str, tags: dict[str, str]) -> None:
        super().__init__(endpoint)
        self.prefix, self.tags = prefix, tags
        self.listed = {"Tags": listed(tags)} if tags else {}
        self.mapped = {"tags": tags} if tags else {}

    def api(self, service: str) -> Any:
        return client(service, self.endpoint)

    def on(self, kind: str) -> dict[str, Any]:
        return tagged(kind, self.tags) if self.tags else {}

    @functools.cached_property
    def vpc_id(self) -> str:
        return self.vpc(**self.on("vpc"))

    @functools.cached_property
    def subnets(self) -> list[str]:
        return [
            self.ec2.create_subnet(
                VpcId=self.vpc_id,
                CidrBlock=f"10.0.{index}.0/24",
                AvailabilityZone=REGION + zone,
                **self.on("subnet"),
            )["Subnet"]["SubnetId"]
            for index, zone in enumerate("ab")
        ]

    def security_group(self, name: str) -> str:
        request = {"GroupName": name, "Description": name, "VpcId": self.vpc_id}
        return str(
            self.ec2.create_security_group(**request, **self.on("security-group"))["GroupId"]
        )

    def allow(self, group: str, source: str, **more: Any) -> None:
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80}
        self.ec2.authorize_security_group_ingress(
            GroupId=group,
            IpPermissions=[rule | {"UserIdGroupPairs": [{"GroupId": source}]}],
            **more,
        )

    @functools.cached_property
    def groups(self) -> list[str]:
        """Two that refer to each other."""
        first, second = self.security_group("first"), self.security_group("second")
        self.allow(first, second)
        self.allow(second, first)
        return [first, second]

    def elastic_ip(self) -> str:
        return str(self.ec2.allocate_address(Domain="vpc", **self.on("elastic-ip"))["AllocationId"])

    def named_role(self, name: str, trusts: str) -> str:
        return self.role(f"{self.prefix}-{name}", trusts, Path="/team/tests/", **self.listed)

    def volume(self) -> str:
        request = {"AvailabilityZone": REGION + "a", "Size": 1, **self.on("volume")}
        return str(self.ec2.create_volume(**request)["VolumeId"])

    def machine(self, **more: Any) -> str:
        return self.instance(self.subnets[0], **self.on("instance"), **more)

    def template(self, name: str = "template") -> str:
        reply = self.ec2.create_launch_template(
            LaunchTemplateName=f"{self.prefix}-{name}",
            LaunchTemplateData={"ImageId": X86_IMAGE, "InstanceType": "m5.large"},
            **self.on("launch-template"),
        )
        return str(reply["LaunchTemplate"]["LaunchTemplateId"])

    def scaling_group(self, name: str, template: str, mixed: bool = False, **more: Any) -> str:
        """It has no tags unless they are given, as one that Terraform makes."""
        named = {"LaunchTemplateId": template, "Version": "1"}
        policy = {"LaunchTemplate": {"LaunchTemplateSpecification": named}}
        self.api("autoscaling").create_auto_scaling_group(
            AutoScalingGroupName=f"{self.prefix}-{name}",
            MinSize=1,
            MaxSize=1,
            VPCZoneIdentifier=",".join(self.subnets),
            **({"MixedInstancesPolicy": policy} if mixed else {"LaunchTemplate": named}),
            **more,
        )
        return f"{self.prefix}-{name}"

    def network(self) -> None:
        ec2, vpc = self.ec2, {"VpcId": self.vpc_id}
        gateway = ec2.create_internet_gateway(**self.on("internet-gateway"))["InternetGateway"]
        ec2.attach_internet_gateway(InternetGatewayId=gateway["InternetGatewayId"], **vpc)
        ec2.create_egress_only_internet_gateway(**vpc, **self.on("egress-only-internet-gateway"))
        self.nat(self.subnets[0], self.elastic_ip(), **self.on("natgateway"))
        table = ec2.create_route_table(**vpc, **self.on("route-table"))["RouteTable"]
        ec2.associate_route_table(RouteTableId=table["RouteTableId"], SubnetId=self.subnets[0])
        ec2.create_network_acl(**vpc, **self.on("network-acl"))
        ec2.create_vpc_endpoint(
            VpcEndpointType="Interface",
            ServiceName=f"com.amazonaws.{REGION}.sts",
            SubnetIds=self.subnets,
            SecurityGroupIds=self.groups,
            **vpc,
            **self.on("vpc-endpoint"),
        )
        # Terraform's aws_default_security_group gives the default group the tags.
        filters = [{"Name": "vpc-id", "Values": [self.vpc_id]}]
        for group in ec2.describe_security_groups(Filters=filters)["SecurityGroups"]:
            if group["GroupName"] == "default" and self.tags:
                ec2.create_tags(Resources=[group["GroupId"]], **self.listed)
                self.allow(group["GroupId"], self.groups[0])

    def identities(self) -> None:
        iam, name = self.iam, f"{self.prefix}-worker"
        self.named_role("worker", "ec2")
        iam.put_role_policy(RoleName=name, PolicyName="inline", PolicyDocument=DOCUMENT)
        iam.create_instance_profile(InstanceProfileName=name, Path="/team/", **self.listed)
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        iam.attach_role_policy(RoleName=name, PolicyArn=self.policy())
        url = f"https://{self.prefix}.example.com"
        iam.create_open_id_connect_provider(Url=url, ThumbprintList=["0" * 40], **self.listed)

    def policy(self) -> str:
        """It has two versions."""
        request = {"PolicyName": self.prefix, "Path": "/team/", "PolicyDocument": DOCUMENT}
        arn = str(self.iam.create_policy(**request, **self.listed)["Policy"]["Arn"])
        self.iam.create_policy_version(PolicyArn=arn, PolicyDocument=DOCUMENT, SetAsDefault=True)
        return arn

    def compute(self) -> None:
        ec2 = self.ec2
        ec2.create_key_pair(KeyName=self.prefix, KeyType="ed25519", **self.on("key-pair"))
        instance, volume = self.machine(SecurityGroupIds=self.groups), self.volume()
        ec2.attach_volume(InstanceId=instance, VolumeId=volume, Device="/dev/sdf")
        ec2.create_snapshot(VolumeId=volume, **self.on("snapshot"))
        ec2.create_image(InstanceId=instance, Name=f"{self.prefix}-image", **self.on("image"))
        interface = ec2.create_network_interface(
            SubnetId=self.subnets[0], Groups=self.groups, **self.on("network-interface")
        )["NetworkInterface"]["NetworkInterfaceId"]
        ec2.associate_address(AllocationId=self.elastic_ip(), NetworkInterfaceId=interface)
        template = self.template()
        self.scaling_group("plain", template)
        self.scaling_group("mixed", template, mixed=True)

    def balancer(self, kind: str = "application") -> str:
        request = {"Name": f"{self.prefix}-{kind}", "Type": kind, "Subnets": self.subnets}
        reply = self.api("elbv2").create_load_balancer(**request, **self.listed)
        return str(reply["LoadBalancers"][0]["LoadBalancerArn"])

    def listen(self, balancer: str, port: int = 80) -> str:
        """Adds a listener that forwards to a new target group."""
        reply = self.api("elbv2").create_listener(
            LoadBalancerArn=balancer,
            Protocol="HTTP",
            Port=port,
            DefaultActions=self.forward(port),
            **self.listed,
        )
        return str(reply["Listeners"][0]["ListenerArn"])

    def route(self, listener: str) -> None:
        """Adds a rule that forwards to a new target group."""
        self.api("elbv2").create_rule(
            ListenerArn=listener,
            Priority=1,
            Conditions=[{"Field": "path-pattern", "Values": ["/a"]}],
            Actions=self.forward(1),
            **self.listed,
        )

    def forward(self, port: int) -> list[dict[str, str]]:
        reply = self.api("elbv2").create_target_group(
            Name=f"{self.prefix}-{port}",
            Protocol="HTTP",
            Port=port,
            VpcId=self.vpc_id,
            **self.listed,
        )
        return [{"Type": "forward", "TargetGroupArn": reply["TargetGroups"][0]["TargetGroupArn"]}]

    def balancers(self) -> None:
        self.route(self.listen(self.balancer()))
        self.balancer("network")
        self.api("elb").create_load_balancer(
            LoadBalancerName=self.prefix,
            Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 80}],
            Subnets=self.subnets,
            SecurityGroups=self.groups,
            **self.listed,
        )

    def file_system(self) -> str:
        efs = self.api("efs")
        name = str(efs.create_file_system(**self.listed)["FileSystemId"])
        efs.create_mount_target(
            FileSystemId=name, SubnetId=self.subnets[0], SecurityGroups=self.groups
        )
        efs.create_access_point(FileSystemId=name, **self.listed)
        return name

    def cluster(self, name: str = "") -> str:
        name = name or self.prefix
        self.eks.create_cluster(
            name=name,
            roleArn=self.named_role(f"control-{name}", "eks"),
            resourcesVpcConfig={"subnetIds": self.subnets, "securityGroupIds": self.groups[:1]},
            accessConfig={"authenticationMode": "API"},
            **self.mapped,
        )
        return name

    def pods_role(self) -> str:
        statement = {
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
        }
        trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        request = {"RoleName": f"{self.prefix}-pods", "AssumeRolePolicyDocument": trust}
        return str(self.iam.create_role(**request, **self.listed)["Role"]["Arn"])

    def members(self, cluster: str, subnets: list[str]) -> None:
        eks, common = self.eks, {"clusterName": cluster, **self.mapped}
        eks.create_nodegroup(
            nodegroupName=self.prefix,
            nodeRole=self.named_role("node", "ec2"),
            subnets=subnets,
            **common,
        )
        eks.create_fargate_profile(
            fargateProfileName=self.prefix,
            podExecutionRoleArn=self.named_role("fargate", "eks-fargate-pods"),
            subnets=subnets,
            selectors=[{"namespace": self.prefix}],
            **common,
        )
        eks.create_addon(addonName="kube-proxy", **common)
        role = self.pods_role()
        eks.create_access_entry(principalArn=role, **common)
        eks.create_pod_identity_association(
            namespace=self.prefix, serviceAccount="app", roleArn=role, **common
        )

    def one_of_each(self) -> None:
        self.network()
        self.identities()
        self.compute()
        self.balancers()
        self.file_system()
        self.members(self.cluster(), self.subnets)
