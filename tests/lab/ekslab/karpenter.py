"""A stand-in for Karpenter. It launches in moto, with Karpenter's tags, owners and finalizers.

It gives each pod that selects a pool a node of its own, and knows no prices and no disruption.
"""

import secrets

from awslab import ACCOUNT, REGION, AwsError, Proxy
from awslab.backend import Backend
from awslab.strict.images import X86_IMAGE
from ekslab.identity import Identity
from ekslab.nodes import Nodes, conditions, is_deleted, name_of, racing
from kubelab.api import Api, ApiError, Object, condition

POOL = "karpenter.sh/nodepool"
CLASS = "karpenter.k8s.aws/ec2nodeclass"
NODE_FINALIZER = "karpenter.sh/termination"
CLASS_FINALIZER = "karpenter.k8s.aws/termination"

_KEY_ACTIONS = (
    *("CreateGrant", "Decrypt", "DescribeKey", "GenerateDataKeyWithoutPlaintext"),
    *("ReEncryptFrom", "ReEncryptTo"),
)
_COLLECTIONS = {
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
    "NodeClaim": "/apis/karpenter.sh/v1/nodeclaims",
    "EC2NodeClass": "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
}


def custom_objects(api: Api, kind: str) -> dict[str, Object]:
    """By name. Empty if the kind is not defined."""
    try:
        return {name_of(item): item for item in api.call("GET", _COLLECTIONS[kind])["items"]}
    except ApiError as error:
        if error.status not in (404, 429):
            raise
        return {}


def _owner(item: Object) -> list[Object]:
    names = {key: item["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": item["apiVersion"], "kind": item["kind"], **names}]


def _listed(tags: dict[str, str]) -> list[Object]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _instance_of(claim: Object) -> str:
    return str(claim.get("status", {}).get("providerID", "").rpartition("/")[2])


class Karpenter:
    def __init__(self, api: Api, proxy: Proxy, nodes: Nodes, identity: Identity) -> None:
        self.launch_failure = ""  # what EC2 says to every launch
        self.finalizes_classes = True
        self._api, self._proxy, self._nodes = api.within(""), proxy, nodes
        self._moto, self._identity = Backend(proxy.upstream), identity
        self._cluster = ""
        self._terminations = 0

    def reconcile(self, controller: Object, pods: list[Object]) -> None:
        """One round, as the pod `controller`."""
        (container,) = controller["spec"]["containers"]
        self._cluster = next(v["value"] for v in container["env"] if v["name"] == "CLUSTER_NAME")
        classes, pools, claims = (
            custom_objects(self._api, kind) for kind in ("EC2NodeClass", "NodePool", "NodeClaim")
        )
        self._drop_claims_with_no_instance(claims)
        for node_class in classes.values():
            with racing():
                self._tend_class(node_class, claims)
        for pool in pools.values():
            with racing():
                self._tend_pool(pool, classes, claims, pods)
        for claim in claims.values():
            with racing():
                if is_deleted(claim):
                    self._terminate(claim, pods)
                elif its_class := classes.get(claim["spec"]["nodeClassRef"]["name"]):
                    self._tend_claim(claim, its_class)

    def launch(self, node_class: Object, pool: str) -> str:
        """Makes a template if there is none, and an instance. Checks nothing."""
        tags = _listed(self._tags_of(node_class) | {POOL: pool})
        if not self._templates_of(node_class):
            self._moto.call(
                "ec2",
                "CreateLaunchTemplate",
                LaunchTemplateName=f"karpenter.k8s.aws/{secrets.randbits(63)}",
                LaunchTemplateData={"ImageId": X86_IMAGE},
                TagSpecifications=[{"ResourceType": "launch-template", "Tags": tags}],
            )
        disk = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 20, "DeleteOnTermination": True}}
        profile = node_class["spec"]["instanceProfile"]
        (instance,) = self._moto.call(
            "ec2",
            "RunInstances",
            ImageId=X86_IMAGE,
            MinCount=1,
            MaxCount=1,
            SubnetId=node_class["spec"]["subnetSelectorTerms"][0]["id"],
            SecurityGroupIds=[t["id"] for t in node_class["spec"]["securityGroupSelectorTerms"]],
            BlockDeviceMappings=[disk],
            **({"IamInstanceProfile": {"Name": profile}} if self._has_profile(node_class) else {}),
            TagSpecifications=[{"ResourceType": t, "Tags": tags} for t in ("instance", "volume")],
        )["Instances"]
        interfaces = [each["NetworkInterfaceId"] for each in instance["NetworkInterfaces"]]
        self._moto.call("ec2", "CreateTags", Resources=interfaces, Tags=tags)
        return str(instance["InstanceId"])

    def _tags_of(self, node_class: Object) -> dict[str, str]:
        return {
            **node_class["spec"].get("tags", {}),
            f"kubernetes.io/cluster/{self._cluster}": "owned",
            "eks:eks-cluster-name": self._cluster,
            CLASS: name_of(node_class),
        }

    def _templates_of(self, node_class: Object) -> list[str]:
        found = self._moto.call("ec2", "DescribeLaunchTemplates")["LaunchTemplates"]
        tag = {"Key": CLASS, "Value": name_of(node_class)}
        return [each["LaunchTemplateId"] for each in found if tag in each.get("Tags", [])]

    def _has_profile(self, node_class: Object) -> bool:
        name = node_class["spec"]["instanceProfile"]
        try:
            reply = self._moto.call("iam", "GetInstanceProfile", InstanceProfileName=name)
        except AwsError:
            return False
        return bool(reply["InstanceProfile"]["Roles"])

    def _set_status(self, item: Object, **status: object) -> None:
        self._api.patch(item["kind"], name_of(item), {"status": status}, status=True)

    def _set_finalizers(self, kind: str, item: Object, finalizers: list[str]) -> None:
        changes = {"finalizers": finalizers, "resourceVersion": item["metadata"]["resourceVersion"]}
        self._api.patch(kind, name_of(item), {"metadata": changes})

    def _release(self, kind: str, item: Object, finalizer: str) -> None:
        held_by = item["metadata"].get("finalizers", [])
        if finalizer in held_by:
            self._set_finalizers(kind, item, [each for each in held_by if each != finalizer])

    def _tend_class(self, node_class: Object, claims: dict[str, Object]) -> None:
        held_by = node_class["metadata"].get("finalizers", [])
        if is_deleted(node_class):
            in_use = name_of(node_class) in (
                claim["spec"]["nodeClassRef"]["name"] for claim in claims.values()
            )
            if self.finalizes_classes and not in_use:
                with self._proxy.paused():
                    for template in self._templates_of(node_class):
                        self._moto.call("ec2", "DeleteLaunchTemplate", LaunchTemplateId=template)
                self._release("EC2NodeClass", node_class, CLASS_FINALIZER)
        elif CLASS_FINALIZER not in held_by:
            self._set_finalizers("EC2NodeClass", node_class, [*held_by, CLASS_FINALIZER])
        elif not condition(node_class, "Ready") and self._has_profile(node_class):
            if self._may_launch(node_class, pool=""):  # Its validation launches for no pool.
                self._set_status(node_class, conditions=conditions(Ready=True))

    def _may_launch(self, node_class: Object, pool: str) -> bool:
        tags = self._tags_of(node_class) | {POOL: pool}
        template = f"arn:aws:ec2:{REGION}:{ACCOUNT}:launch-template/lt-0"
        return all(
            self._identity.allows(action, template, {f"{sort}/{k}": v for k, v in tags.items()})
            for action, sort in (
                ("ec2:CreateLaunchTemplate", "aws:RequestTag"),
                ("ec2:CreateFleet", "aws:ResourceTag"),
            )
        )

    def _may_encrypt(self, node_class: Object) -> bool:
        """EBS uses a volume's key in the name of whoever launches the instance."""
        for mapping in node_class["spec"].get("blockDeviceMappings", []):
            if not (key := mapping["ebs"].get("kmsKeyID")):
                continue
            *owner, name = key.split(":")
            context = {"kms:ViaService": f"ec2.{REGION}.amazonaws.com"}
            if name.startswith("alias/"):
                context["kms:ResourceAliases"], name = name, "behind-an-alias"
            place = ":".join(owner) or f"arn:aws:kms:{REGION}:{ACCOUNT}"
            arn = f"{place}:key/{name.removeprefix('key/')}"
            if not all(self._identity.allows(f"kms:{a}", arn, context) for a in _KEY_ACTIONS):
                return False
        return True

    def _tend_pool(
        self,
        pool: Object,
        classes: dict[str, Object],
        claims: dict[str, Object],
        pods: list[Object],
    ) -> None:
        name, template = name_of(pool), pool["spec"]["template"]
        node_class = classes.get(template["spec"]["nodeClassRef"]["name"])
        if is_deleted(pool) or not condition(node_class, "Ready"):
            return
        if not condition(pool, "Ready"):
            self._set_status(pool, conditions=conditions(Ready=True))
        selecting = [pod for pod in pods if pod["spec"].get("nodeSelector", {}).get(POOL) == name]
        there = sum(claim["metadata"]["labels"][POOL] == name for claim in claims.values())
        if len(selecting) <= there:
            return
        wanted = sum(not self._is_retired(pod) for pod in selecting)
        inherited = template.get("metadata", {})
        chosen = {
            each["key"]: each["values"][0]
            for each in template["spec"]["requirements"]
            if each.get("values")
        }
        metadata = inherited | {
            "generateName": f"{name}-",
            "labels": inherited.get("labels", {}) | chosen | {POOL: name},
            "ownerReferences": _owner(pool),
            "finalizers": [NODE_FINALIZER],
        }
        claim = {"apiVersion": pool["apiVersion"], "kind": "NodeClaim", "metadata": metadata}
        for _ in range(wanted - there):
            self._api.create(claim | {"spec": template["spec"]})

    def _is_retired(self, pod: Object) -> bool:
        """Karpenter gathers pods for a second, in which those of an emptied ReplicaSet go."""
        api = self._api.within(pod["metadata"]["namespace"])
        owners = pod["metadata"].get("ownerReferences", [])
        sets = (api.get("ReplicaSet", each["name"]) for each in owners)
        return any(each and each["spec"]["replicas"] == 0 for each in sets)

    def _tend_claim(self, claim: Object, node_class: Object) -> None:
        metadata = claim["metadata"]
        if not _instance_of(claim):
            with self._proxy.paused():  # In EC2, the check and the launch are one call.
                failure = self.launch_failure if self._has_profile(node_class) else "No profile"
                failure = failure or ("" if self._may_encrypt(node_class) else "InvalidKMSKey")
                instance = None if failure else self.launch(node_class, metadata["labels"][POOL])
            if instance:
                self._set_status(claim, providerID=f"aws:///{REGION}a/{instance}")
            elif not condition(claim, "Launched", "False"):
                (launched,) = conditions(Launched=False)
                self._set_status(claim, conditions=[launched | {"message": failure}])
        elif not condition(claim, "Ready"):
            node = {key: metadata.get(key, {}) for key in ("name", "labels", "annotations")}
            spec = {"providerID": claim["status"]["providerID"]}
            self._nodes.add(
                node | {"ownerReferences": _owner(claim), "finalizers": [NODE_FINALIZER]},
                spec | {"taints": claim["spec"].get("taints", [])},
            )
            ready = conditions(Launched=True, Ready=True)
            self._set_status(claim, nodeName=name_of(claim), conditions=ready)

    def _drop_claims_with_no_instance(self, claims: dict[str, Object]) -> None:
        answered = sum(call.status == 200 for call in self._proxy.find("TerminateInstances"))
        if answered == self._terminations:
            return
        self._terminations = answered
        for name, claim in claims.items():
            if _instance_of(claim) and not self._runs(claim):
                with racing():
                    self._api.delete("NodeClaim", name)

    def _runs(self, claim: Object) -> bool:
        reply = self._moto.call("ec2", "DescribeInstances", InstanceIds=[_instance_of(claim)])
        return bool(reply["Reservations"][0]["Instances"][0]["State"]["Name"] != "terminated")

    def _terminate(self, claim: Object, pods: list[Object]) -> None:
        """Drains with evictions, so a disruption budget holds it up."""
        name = name_of(claim)
        if (node := self._api.get("Node", name)) and not is_deleted(node):
            self._api.patch("Node", name, {"spec": {"unschedulable": True}})
            self._api.delete("Node", name)
            return
        if _instance_of(claim) and self._runs(claim):
            guests = [
                pod["metadata"]
                for pod in pods
                if pod["spec"].get("nodeName") == name
                and not any(
                    o["kind"] == "DaemonSet" for o in pod["metadata"].get("ownerReferences", [])
                )
            ]
            for pod in guests:
                path = self._api.within(pod["namespace"]).path("Pod", pod["name"])
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
                self._api.call(
                    "POST", f"{path}/eviction", eviction | {"metadata": {"name": pod["name"]}}
                )
            if guests:
                return
            with self._proxy.paused():
                self._moto.call("ec2", "TerminateInstances", InstanceIds=[_instance_of(claim)])
        if node:
            self._release("Node", node, NODE_FINALIZER)
        self._release("NodeClaim", claim, NODE_FINALIZER)
