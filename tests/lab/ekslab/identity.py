"""The role of Karpenter's pod: how EKS hands it over, and what IAM lets it do."""

import json
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from urllib.parse import unquote

from awslab import AwsError, Proxy
from awslab.backend import Backend
from kubelab.api import Api, Object

NAMESPACE = "kube-system"
_ACCOUNT = "karpenter"
_TOKENS = {
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "eks-pod-identity-token",
    "AWS_WEB_IDENTITY_TOKEN_FILE": "aws-iam-token",
}
# Each gets the policy's value and the request's, which is None if the request lacks the key.
_OPERATORS: dict[str, Callable[[str, str | None], bool]] = {
    "StringEquals": lambda wanted, given: given == wanted,
    "ForAnyValue:StringEquals": lambda wanted, given: given == wanted,
    "StringLike": lambda wanted, given: given is not None and fnmatchcase(given, wanted),
    # IAM's guide uses `Null: false` to shut out empty values as well as missing keys.
    "Null": lambda wanted, given: (wanted == "true") == (not given),
}


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _add(holder: Object, key: str, item: Object) -> None:
    items = holder.setdefault(key, [])
    if item["name"] not in (each["name"] for each in items):
        items.append(item)


def _grants(statement: Object, action: str, resource: str, context: Mapping[str, str]) -> bool:
    return (
        any(fnmatchcase(action, each) for each in _listed(statement["Action"]))
        and any(fnmatchcase(resource, each) for each in _listed(statement["Resource"]))
        and all(
            any(_OPERATORS[operator](each, context.get(key)) for each in _listed(wanted))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


class Identity:
    def __init__(self, api: Api, proxy: Proxy) -> None:
        self.is_behind: Callable[[bool], bool] = lambda dry_run: False
        """Whether the webhook that admits a pod has not heard of the identity yet."""
        self._api, self._proxy = api.within(NAMESPACE), proxy
        self._moto = Backend(proxy.upstream)

    def admit(self, pod: Object, dry_run: bool) -> None:
        """As EKS's pod-identity-webhook does."""
        if pod["spec"].get("serviceAccountName") != _ACCOUNT or self.is_behind(dry_run):
            return
        roles = self._associated_role(), self._annotated_role()
        for role, (variable, volume) in zip(roles, _TOKENS.items(), strict=True):
            if not role:
                continue
            source = {"serviceAccountToken": {"audience": "aws", "path": "token"}}
            _add(pod["spec"], "volumes", {"name": volume, "projected": {"sources": [source]}})
            for container in pod["spec"]["containers"]:
                _add(container, "env", {"name": variable, "value": f"/{volume}/token"})
                _add(container, "volumeMounts", {"name": volume, "mountPath": f"/{volume}"})
            return

    def serves(self, pod: Object) -> bool:
        """Whether Karpenter finds credentials in that pod. With no role, it has the node's."""
        (container,) = pod["spec"]["containers"]
        names = {each["name"] for key in ("env", "volumeMounts") for each in container.get(key, [])}
        return any(set(pair) <= names for pair in _TOKENS.items()) or not self._role()

    def allows(self, action: str, resource: str, context: Mapping[str, str]) -> bool:
        """By the role's inline policies. With no role, everything is allowed."""
        if not (role := self._role().rpartition("/")[2]):
            return True
        try:
            policies = [
                self._moto.call("iam", "GetRolePolicy", RoleName=role, PolicyName=name)
                for name in self._moto.call("iam", "ListRolePolicies", RoleName=role)["PolicyNames"]
            ]
        except AwsError:
            return False
        documents = (json.loads(unquote(each["PolicyDocument"])) for each in policies)
        statements = (each for document in documents for each in document["Statement"])
        return any(_grants(each, action, resource, context) for each in statements)

    def _role(self) -> str:
        return self._associated_role() or self._annotated_role()

    def _associated_role(self) -> str:
        roles: dict[str, str] = {}
        for call in self._proxy.mutations:
            if call.status != 200 or not call.response:
                continue
            if call.action == "DeletePodIdentityAssociation":
                roles.pop(call.params["associationId"], None)
            elif call.action == "CreatePodIdentityAssociation":
                made = json.loads(call.response.body)["association"]
                if (made["namespace"], made["serviceAccount"]) == (NAMESPACE, _ACCOUNT):
                    roles[made["associationId"]] = made["roleArn"]
        return str(next(reversed(roles.values()), ""))

    def _annotated_role(self) -> str:
        annotations = (
            self._api.get("ServiceAccount", _ACCOUNT).get("metadata", {}).get("annotations")
        )
        return str((annotations or {}).get("eks.amazonaws.com/role-arn", ""))
