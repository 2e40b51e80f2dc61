#pragma once

// What the review knows of each type of resource. In these tables a list is words with spaces
// between them, and the AWS provider's types lack their prefix `aws_`.

#include "plugins/terraform/review/object.hpp"

namespace bivy::terraform {

/// Returns true if `object` is of the AWS provider, and `types` lists its type. A `*` ends a
/// prefix.
bool isOneOf(const Object& object, std::string_view types);

/// Returns true if the object leaves nothing outside the state and the working folder.
bool needsNoMark(const Object& object);

/// Returns true for a data source that looks up no cloud object, so that it can name no stranger's.
bool onlyComputes(const Object& data);

/// A type that bivy removes by its mark.
struct RemovableType {
  std::string_view types;
  /// The kind, if its ids are names that an object of another kind may have too.
  std::string_view kind;
  /// The attributes that make up the kind's id, with slashes between them.
  std::string_view id;
};
const RemovableType* removableType(const Object& object);
/// Returns true if a `RemovableType` has that kind.
bool isNamedKind(std::string_view kind);

/// The attributes by which one object names another.
inline constexpr std::string_view kIdentifiers =
    "id arn name url bucket function_name qualified_arn identifier cluster_identifier key_id "
    "zone_id allocation_id default_network_acl_id default_route_table_id main_route_table_id "
    "default_security_group_id primary_network_interface_id association_default_route_table_id "
    "propagation_default_route_table_id vpc_config.cluster_security_group_id";

/// The attributes with the ids of what an object has made, which may bear its tags.
inline constexpr std::string_view kMadeObjects =
    "root_block_device.volume_id ebs_block_device.volume_id ebs_block_device.snapshot_id "
    "root_snapshot_id primary_network_interface_id network_interface_ids "
    "master_user_secret.secret_arn vpc_config.cluster_security_group_id";

/// An attribute that names the object in which another one lives, or an end of a link.
struct Container {
  std::string_view types;
  /// Any of these may be the one that is set.
  std::string_view attributes;
  std::string_view containerTypes;
  /// The value is a path such as `service/cluster/web`, in which any step may name the container.
  bool isPath = false;
};
std::vector<const Container*> containersOf(const Object& object);

/// These take over an object that the account has always had.
inline constexpr std::string_view kAccountDefaults =
    "default_vpc default_subnet default_vpc_dhcp_options";
/// These take over a part of their container, and put their tags on it.
inline constexpr std::string_view kTakeOverTypes =
    "default_network_acl default_route_table default_security_group "
    "vpc_peering_connection_accepter ec2_transit_gateway_peering_attachment_accepter "
    "ec2_transit_gateway_vpc_attachment_accepter dx_hosted_private_virtual_interface_accepter "
    "dx_hosted_public_virtual_interface_accepter dx_hosted_transit_virtual_interface_accepter";
/// These have tags, but only their container covers them: bivy looks for them nowhere else, and
/// their create replaces what is there.
inline constexpr std::string_view kContentTypes =
    "s3_object s3_bucket_object s3_object_copy appautoscaling_target lb_listener alb_listener";
/// These may opt out of the default tags, as S3 allows an object only ten tags.
inline constexpr std::string_view kBucketContents = "s3_object s3_bucket_object s3_object_copy";
/// These have tags that do not reach the instances which they launch.
inline constexpr std::string_view kUnmarkedLaunchers = "spot_instance_request";
/// These write one tag, whose key is in `key` or `tag.key`.
inline constexpr std::string_view kTagTypes =
    "ec2_tag ecs_tag dynamodb_tag secretsmanager_tag autoscaling_group_tag transfer_tag "
    "organizations_tag";
/// These have no region of their own.
inline constexpr std::string_view kGlobalTypes = "iam_* route53_* cloudfront_*";
/// The attributes that name further regions in which an object has copies.
inline constexpr std::string_view kReplicaRegions = "replica.region replica.region_name";

/// A type whose create succeeds if the name is taken, so that the state gets the older object.
struct AdoptingType {
  std::string_view types;
  std::string_view nameAttribute;
  /// The kind for `checkName`. Empty: bivy cannot look the name up.
  std::string_view kind;
};
const AdoptingType* adoptingType(const Object& object);

// The kinds that only `checkName` knows.
inline constexpr std::string_view kAlarm = "alarm";
inline constexpr std::string_view kStateMachine = "state-machine";
inline constexpr std::string_view kActivity = "activity";
inline constexpr std::string_view kLogDestination = "log-destination";
inline constexpr std::string_view kDeliverySource = "log-delivery-source";
inline constexpr std::string_view kDeliveryDestination = "log-delivery-destination";

/// Returns true if the object is a random value with so many possibilities that no name has it.
bool isLongRandomValue(const Object& object);

/// The attributes by which a user names an object.
inline constexpr std::string_view kNameAttributes =
    "name bucket function_name identifier cluster_identifier cluster_id family alarm_name key_name";

/// With one of these on, Terraform forgets the object and does not delete it.
inline constexpr std::string_view kKeepSwitches =
    "skip_destroy retain_on_delete retain_stack retain_stacks retain_physical_resources";
/// With one of these on, AWS refuses to delete the object.
inline constexpr std::string_view kProtectionSwitches =
    "deletion_protection deletion_protection_enabled enable_deletion_protection delete_protection "
    "termination_protection termination_protection_enabled disable_api_termination";

/// A type that can leave a snapshot when it is deleted.
struct FinalSnapshot {
  std::string_view types;
  /// The attribute that turns the snapshot off, or the one that turns it on. One of them is empty.
  std::string_view skip;
  std::string_view take;
  /// Terraform cannot delete the object if it is to take a snapshot and this is not set.
  std::string_view name;
};
const FinalSnapshot* finalSnapshotOf(const Object& object);

}  // namespace bivy::terraform
