"""Mends the services that moto loads on their first call, where tests also plant past the proxy."""

import html
import re
import secrets
import urllib.parse
from typing import Any
from xml.etree import ElementTree


def mend(service: str) -> None:
    """Call this once for each service, after moto has loaded it."""
    if service == "s3":
        _tag_new_buckets()
        _list_buckets_by_region()
        _encode_listed_keys()
        _let_delete_markers_go()
    if service == "ecs":
        _give_ecs_objects_a_list_of_tags()
    if service == "ec2":
        _register_images_as_asked()
        _launch_from_later_template_versions()
        _give_each_device_one_volume()
    if service == "rds":
        _give_each_database_its_own_id()
    if service == "iam":
        _count_each_attachment_once()


def _launch_from_later_template_versions() -> None:
    """moto keeps the user data of all but the first version as a type that it then refuses."""
    from moto.core.types import Base64EncodedString
    from moto.ec2.models.launch_templates import LaunchTemplateVersion

    def user_data(version: Any) -> Any:
        text = version.data.get("UserData")
        return Base64EncodedString(text) if isinstance(text, str) else text

    LaunchTemplateVersion.user_data = property(user_data)


def _give_each_device_one_volume() -> None:
    """moto makes a root volume of its own beside a template's, and forgets it if both are sda1."""
    from moto.ec2.models.instances import Instance

    add = Instance.add_block_device

    def replace(instance: Any, size: int, device: str, *args: Any, **options: Any) -> None:
        if earlier := instance.block_device_mapping.get(device):
            instance.ec2_backend.detach_volume(earlier.volume_id, instance.id, device)
            instance.ec2_backend.delete_volume(earlier.volume_id)
        add(instance, size, device, *args, **options)

    Instance.add_block_device = replace


def _let_delete_markers_go() -> None:
    """moto closes the content of each version that it drops, and fails as a marker has none."""
    from moto.s3.models import FakeDeleteMarker

    FakeDeleteMarker.dispose = lambda *_: None


def _count_each_attachment_once() -> None:
    """moto counts a repeated attach again, so its policy could never be deleted."""
    from moto.iam.models import ManagedPolicy

    attach = ManagedPolicy.attach_to

    def attach_if_new(policy: Any, entity: Any) -> None:
        if policy.arn not in entity.managed_policies:
            attach(policy, entity)

    ManagedPolicy.attach_to = attach_if_new


def _give_each_database_its_own_id() -> None:
    """moto gives all the same one, by which Terraform looks its own up."""
    from moto.rds.models import DBInstance

    initialize = DBInstance.__init__

    def initialize_with_id(database: Any, *args: Any, **options: Any) -> None:
        initialize(database, *args, **options)
        database.dbi_resource_id = f"db-{secrets.token_hex(13).upper()}"

    DBInstance.__init__ = initialize_with_id


def _give_ecs_objects_a_list_of_tags() -> None:
    """moto's tagging API fails for the whole account if one of them has None."""
    from moto.ecs import models

    def mended(initialize: Any) -> Any:
        def initialize_with_tags(made: Any, *args: Any, **options: Any) -> None:
            initialize(made, *args, **options)
            made.tags = made.tags or []

        return initialize_with_tags

    for kind in (models.Cluster, models.Service, models.Task, models.TaskDefinition):
        kind.__init__ = mended(kind.__init__)


def _tag_new_buckets() -> None:
    """moto drops the tags of CreateBucket, and gives a bucket those of an earlier namesake."""
    from moto.s3.responses import S3Response

    put = S3Response._bucket_response_put

    def put_and_tag(response: Any, request: Any, name: str, query: dict[str, Any]) -> Any:
        is_new = name not in response.backend.buckets
        reply = put(response, request, name, query)
        if is_new and name in response.backend.buckets:
            listed = ElementTree.fromstring(response.body or "<none/>").findall("{*}Tags/{*}Tag")
            tags = {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in listed}
            response.backend.put_bucket_tagging(name, tags)
        return reply

    S3Response._bucket_response_put = put_and_tag


def _list_buckets_by_region() -> None:
    """moto ignores both filters of ListBuckets, and names no region."""
    from moto.s3.responses import S3Response

    def all_buckets(response: Any) -> str:
        region = response.querystring.get("bucket-region", [None])[0]
        prefix = response.querystring.get("prefix", [""])[0]
        buckets = "".join(
            f"<Bucket><Name>{each.name}</Name><BucketRegion>{each.region_name}</BucketRegion>"
            f"<CreationDate>{each.creation_date_ISO8601}</CreationDate></Bucket>"
            for each in response.backend.list_buckets()
            if each.name.startswith(prefix) and region in (None, each.region_name)
        )
        return f"<ListAllMyBucketsResult><Buckets>{buckets}</Buckets></ListAllMyBucketsResult>"

    S3Response.all_buckets = all_buckets


def _encode_listed_keys() -> None:
    """moto ignores `encoding-type`, without which a key with a control character is not XML."""
    from moto.s3.responses import S3Response

    def encode(found: re.Match[str]) -> str:
        return f"<{found[1]}>{urllib.parse.quote_plus(html.unescape(found[2]), '/')}</{found[1]}>"

    def encoding(listing: Any) -> Any:
        def encoded(response: Any) -> str:
            text = str(listing(response))
            if "encoding-type" not in response.querystring:
                return text
            text = re.sub(r"<(Key|KeyMarker|NextKeyMarker|Prefix)>([^<]*)</\1>", encode, text)
            head, _, end = text.rpartition("</")
            return f"{head}<EncodingType>url</EncodingType></{end}"

        return encoded

    S3Response.list_object_versions = encoding(S3Response.list_object_versions)
    S3Response.list_multipart_uploads = encoding(S3Response.list_multipart_uploads)


def _register_images_as_asked() -> None:
    """moto drops the tags of RegisterImage, and makes a snapshot in place of the one it names."""
    from moto.ec2.responses.amis import AmisResponse

    register = AmisResponse.register_image

    def register_as_asked(response: Any) -> Any:
        reply = register(response)
        backend = response.ec2_backend
        image = backend.amis[reply.result["ImageId"]]
        image.add_tags(response._parse_tag_specification().get("image", {}))
        for disk in response._get_param("BlockDeviceMappings", [])[:1]:
            if snapshot := backend.snapshots.get(disk.get("Ebs", {}).get("SnapshotId")):
                del backend.snapshots[image.ebs_snapshot.id]
                image.ebs_snapshot = snapshot
        return reply

    AmisResponse.register_image = register_as_asked
