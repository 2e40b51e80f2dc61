"""Two public images, and the SSM parameters through which AWS publishes them."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Rules

RULES = Rules()

X86_IMAGE = "ami-12345678"
ARM_IMAGE = "ami-0a0a0a0a"
"""Has a data volume that outlives its instance, unless the launch says otherwise."""


def _disk(device: str, size: int, goes: bool = True) -> Json:
    ebs = {"VolumeSize": size, "VolumeType": "gp2", "DeleteOnTermination": goes}
    return {"DeviceName": device, "Ebs": ebs}


_PUBLIC = {
    X86_IMAGE: ("x86_64", [_disk("/dev/xvda", 8)]),
    ARM_IMAGE: ("arm64", [_disk("/dev/xvda", 2), _disk("/dev/xvdb", 20, goes=False)]),
}


def require(context: Context, image_id: str) -> Json:
    if image_id in _PUBLIC:
        architecture, disks = _PUBLIC[image_id]
        return {
            "ImageId": image_id,
            "State": "available",
            "Architecture": architecture,
            "RootDeviceName": "/dev/xvda",
            "BlockDeviceMappings": disks,
        }
    for image in context.describe("Images", ImageId=image_id):
        return image
    raise AwsError("InvalidAMIID.NotFound", f"The image id '[{image_id}]' does not exist")


def _snapshot_id(image_id: str, index: int) -> str:
    return f"snap-{image_id.removeprefix('ami-')}{index}"


def snapshots(params: Json) -> list[Json]:
    """The snapshots of the public images that a request's filters name."""
    named = {value for each in params.get("Filters", []) for value in each["Values"]}
    return [
        {"SnapshotId": _snapshot_id(image_id, index), "VolumeSize": disk["Ebs"]["VolumeSize"]}
        for image_id, (_, disks) in _PUBLIC.items()
        for index, disk in enumerate(disks)
        if _snapshot_id(image_id, index) in named
    ]


def _with_snapshots(image: Json) -> Json:
    """Only reads show them, as moto would refuse a launch from a snapshot that it lacks."""
    if image["ImageId"] not in _PUBLIC:
        return image
    disks = [
        disk | {"Ebs": disk["Ebs"] | {"SnapshotId": _snapshot_id(image["ImageId"], index)}}
        for index, disk in enumerate(image["BlockDeviceMappings"])
    ]
    return image | {"BlockDeviceMappings": disks}


@RULES.on("ec2:DescribeImages")
def _describe(context: Context) -> Json:
    if ids := context.params.get("ImageIds"):
        return {"Images": [_with_snapshots(require(context, image_id)) for image_id in ids]}
    return context.forward()


@RULES.on("ssm:GetParameter")
def _get_parameter(context: Context) -> Json:
    name = context.params["Name"]
    if not name.startswith("/aws/service/"):
        return context.forward()
    if not name.endswith(("/image_id", "/ami-id")) and "/ami-amazon-linux-latest/" not in name:
        raise AwsError("ParameterNotFound")
    image_id = ARM_IMAGE if "arm64" in name else X86_IMAGE
    return {"Parameter": {"Name": name, "Type": "String", "Value": image_id}}
