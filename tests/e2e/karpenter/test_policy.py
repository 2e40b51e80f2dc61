"""docs/aws-policy/karpenter.json allows every call that the provider makes, and no other."""

from aws import policies
from karpenter.scene import NODES


def test_the_policy_is_what_the_code_calls(scene, bivy, proxy):
    scene.add_cluster(with_node=False)
    scene.create(scene.nodes())
    for tags in {"a": "b"}, {}:
        scene.create(scene.nodes(tags=tags))
    for command in ("protect", "unprotect", "destroy"):
        bivy.run(command, NODES)
    policies.assert_is_least(
        "karpenter",
        proxy.calls,
        rare=[
            "ec2:DescribeSecurityGroups",  # a check of a config
            *(
                "ec2:DeleteNetworkInterface",
                "ec2:DeleteVolume",
            ),  # those that outlive their instance
            "ec2:ModifyInstanceAttribute",  # a kept disk
            "eks:UpdateNodegroupConfig",  # another size of the controller's group
            "eks:DescribeUpdate",
            # A controller that gets its role through the cluster's OIDC provider.
            *(
                f"iam:{verb}OpenIDConnectProvider"
                for verb in ("Create", "Delete", "Get", "Tag", "Untag")
            ),
        ],
    )
