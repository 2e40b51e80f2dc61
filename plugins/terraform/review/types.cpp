// The tables follow version 6.46 of the AWS provider.

#include "plugins/terraform/review/types.hpp"

#include "plugins/aws/iam.hpp"
#include "plugins/aws/marked/services/services.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/eks/kinds.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

namespace services = aws::services;

// clang-format off
constexpr RemovableType kRemovableTypes[] = {
    {"vpc subnet internet_gateway egress_only_internet_gateway nat_gateway eip route_table "
     "network_acl security_group vpc_security_group_ingress_rule vpc_security_group_egress_rule "
     "vpc_endpoint network_interface instance launch_template autoscaling_group ebs_volume "
     "ebs_snapshot ebs_snapshot_copy ebs_snapshot_import ami ami_copy ami_from_instance "
     "lb alb lb_target_group alb_target_group lb_listener alb_listener lb_listener_rule "
     "alb_listener_rule efs_file_system efs_access_point iam_policy iam_openid_connect_provider "
     "sqs_queue sns_topic route53_zone lambda_function db_instance rds_cluster "
     "rds_cluster_instance db_subnet_group db_parameter_group rds_cluster_parameter_group "
     "db_snapshot db_cluster_snapshot secretsmanager_secret kms_key cloudformation_stack "
     "docdb_cluster docdb_cluster_instance docdb_subnet_group docdb_cluster_parameter_group "
     "neptune_cluster neptune_cluster_instance neptune_subnet_group neptune_parameter_group "
     "neptune_cluster_parameter_group kms_external_key kms_replica_key "
     "ecs_cluster ecs_service ecs_task_definition cloudwatch_event_rule cloudwatch_event_bus"},
    {"key_pair",                     eks::kKeyPair,         "key_name"},
    {"elb",                          eks::kClassicBalancer, "name"},
    {"iam_role",                     aws::kRole,            "name"},
    {"iam_instance_profile",         aws::kInstanceProfile, "name"},
    {"eks_cluster",                  eks::kCluster,         "name"},
    {"eks_node_group",               eks::kNodeGroup,       "cluster_name/node_group_name"},
    {"eks_fargate_profile",          eks::kFargateProfile,  "cluster_name/fargate_profile_name"},
    {"eks_capability",               eks::kCapability,      "cluster_name/capability_name"},
    {"eks_addon",                    eks::kAddon,           "cluster_name/addon_name"},
    {"eks_access_entry",             eks::kAccessEntry,     "cluster_name/principal_arn"},
    {"eks_pod_identity_association", eks::kPodIdentity,     "cluster_name/association_id"},
    {"s3_bucket",                    services::kBucket,     "bucket"},
    {"ecr_repository",               services::kRepository, "name"},
    {"dynamodb_table",               services::kTable,      "name"},
    {"cloudwatch_log_group",         services::kLogGroup,   "name"},
    {"ssm_parameter",                services::kParameter,  "name"},
};

constexpr std::string_view kTables = "route_table default_route_table vpc";
constexpr std::string_view kGroups = "security_group default_security_group vpc eks_cluster";
constexpr std::string_view kAcls = "network_acl default_network_acl vpc";

// A type with several rows is covered only if all of them hold.
constexpr Container kContainers[] = {
    {"default_network_acl", "default_network_acl_id", "vpc"},
    {"default_route_table", "default_route_table_id", "vpc"},
    {"default_security_group vpc_ipv4_cidr_block_association vpc_ipv6_cidr_block_association "
     "vpc_dhcp_options_association main_route_table_association internet_gateway_attachment "
     "vpc_security_group_vpc_association", "vpc_id", "vpc"},
    {"internet_gateway_attachment", "internet_gateway_id", "internet_gateway"},
    {"route route_table_association main_route_table_association "
     "vpc_endpoint_route_table_association vpn_gateway_route_propagation",
     "route_table_id", kTables},
    {"route_table_association", "subnet_id gateway_id", "subnet internet_gateway vpn_gateway"},
    {"network_acl_rule network_acl_association", "network_acl_id", kAcls},
    {"network_acl_association", "subnet_id", "subnet"},
    {"security_group_rule vpc_security_group_rules_exclusive vpc_security_group_vpc_association",
     "security_group_id", kGroups},
    {"vpc_endpoint_policy vpc_endpoint_private_dns vpc_endpoint_route_table_association "
     "vpc_endpoint_security_group_association vpc_endpoint_subnet_association",
     "vpc_endpoint_id", "vpc_endpoint"},
    {"vpc_endpoint_service_allowed_principal", "vpc_endpoint_service_id", "vpc_endpoint_service"},
    {"vpc_peering_connection_accepter vpc_peering_connection_options",
     "vpc_peering_connection_id", "vpc_peering_connection"},
    {"ec2_transit_gateway_peering_attachment_accepter ec2_transit_gateway_vpc_attachment_accepter "
     "ec2_transit_gateway_route_table_association ec2_transit_gateway_route_table_propagation",
     "transit_gateway_attachment_id",
     "ec2_transit_gateway_peering_attachment ec2_transit_gateway_vpc_attachment"},
    {"ec2_transit_gateway_route", "transit_gateway_route_table_id",
     "ec2_transit_gateway_route_table ec2_transit_gateway"},
    {"ec2_managed_prefix_list_entry", "prefix_list_id", "ec2_managed_prefix_list"},
    {"eip_association eip_domain_name nat_gateway_eip_association", "allocation_id", "eip"},
    {"eip_association", "instance_id network_interface_id", "instance network_interface"},
    {"nat_gateway_eip_association", "nat_gateway_id", "nat_gateway"},
    {"network_interface_attachment network_interface_permission network_interface_sg_attachment",
     "network_interface_id", "network_interface instance"},
    {"network_interface_attachment volume_attachment ec2_instance_state", "instance_id", "instance"},
    {"volume_attachment", "volume_id", "ebs_volume"},
    {"ami_launch_permission", "image_id", "ami ami_copy ami_from_instance"},
    {"snapshot_create_volume_permission ebs_fast_snapshot_restore", "snapshot_id", "ebs_snapshot*"},
    {"ec2_tag", "resource_id", "*"},

    {"autoscaling_group",
     "launch_template.id launch_template.name "
     "mixed_instances_policy.launch_template.launch_template_specification.launch_template_id "
     "mixed_instances_policy.launch_template.launch_template_specification.launch_template_name",
     "launch_template"},
    {"autoscaling_attachment autoscaling_group_tag autoscaling_lifecycle_hook autoscaling_policy "
     "autoscaling_schedule autoscaling_traffic_source_attachment",
     "autoscaling_group_name", "autoscaling_group eks_node_group"},
    {"autoscaling_notification", "group_names", "autoscaling_group"},
    {"appautoscaling_target appautoscaling_policy appautoscaling_scheduled_action", "resource_id",
     "ecs_cluster ecs_service dynamodb_table rds_cluster", true},

    {"lb_listener alb_listener", "load_balancer_arn", "lb alb"},
    {"lb_listener_certificate alb_listener_certificate", "listener_arn", "lb_listener alb_listener"},
    {"lb_target_group_attachment alb_target_group_attachment", "target_group_arn",
     "lb_target_group alb_target_group"},
    {"elb_attachment", "elb", "elb"},
    {"lb_cookie_stickiness_policy lb_ssl_negotiation_policy app_cookie_stickiness_policy "
     "proxy_protocol_policy", "load_balancer", "elb"},
    {"load_balancer_*", "load_balancer_name", "elb"},

    {"iam_role_policy iam_role_policy_attachment", "role", "iam_role"},
    {"iam_role_policies_exclusive iam_role_policy_attachments_exclusive", "role_name", "iam_role"},
    // This type detaches its policy from everyone else.
    {"iam_policy_attachment", "policy_arn", "iam_policy"},
    {"iam_policy_attachment", "roles users groups", "iam_role iam_user"},
    {"iam_access_key iam_user_policy iam_user_policy_attachment iam_user_login_profile "
     "iam_user_group_membership", "user", "iam_user"},
    {"eks_access_policy_association eks_identity_provider_config", "cluster_name", "eks_cluster"},

    {"s3_bucket_* s3_object s3_object_copy", "bucket", "s3_bucket"},
    {"ecr_lifecycle_policy ecr_repository_policy", "repository", "ecr_repository"},
    {"efs_backup_policy efs_file_system_policy efs_mount_target", "file_system_id",
     "efs_file_system"},
    {"sqs_queue_*", "queue_url", "sqs_queue"},
    {"sns_topic_policy sns_topic_data_protection_policy", "arn", "sns_topic"},
    {"sns_topic_subscription", "topic_arn", "sns_topic"},
    {"dynamodb_table_item dynamodb_contributor_insights dynamodb_global_secondary_index "
     "dynamodb_kinesis_streaming_destination", "table_name", "dynamodb_table"},
    {"dynamodb_resource_policy dynamodb_tag", "resource_arn", "dynamodb_table"},
    {"cloudwatch_log_stream cloudwatch_log_metric_filter cloudwatch_log_subscription_filter "
     "cloudwatch_log_data_protection_policy cloudwatch_log_index_policy",
     "log_group_name", "cloudwatch_log_group"},
    {"cloudwatch_log_transformer", "log_group_arn", "cloudwatch_log_group"},
    {"cloudwatch_event_target", "rule", "cloudwatch_event_rule"},
    {"cloudwatch_event_bus_policy cloudwatch_event_permission", "event_bus_name",
     "cloudwatch_event_bus"},
    {"route53_record route53_records_exclusive route53_zone_association route53_query_log "
     "route53_vpc_association_authorization", "zone_id", "route53_zone"},
    {"lambda_alias lambda_permission lambda_function_* lambda_provisioned_concurrency_config "
     "lambda_runtime_management_config lambda_invocation lambda_event_source_mapping",
     "function_name", "lambda_function"},
    {"db_instance_role_association", "db_instance_identifier", "db_instance"},
    {"rds_instance_state", "identifier", "db_instance"},
    {"rds_cluster_role_association", "db_cluster_identifier", "rds_cluster"},
    {"rds_cluster_endpoint", "cluster_identifier", "rds_cluster"},
    {"db_proxy_default_target_group db_proxy_target", "db_proxy_name", "db_proxy"},
    {"secretsmanager_secret_version secretsmanager_secret_rotation secretsmanager_tag",
     "secret_id", "secretsmanager_secret"},
    {"secretsmanager_secret_policy", "secret_arn", "secretsmanager_secret"},
    {"kms_alias", "target_key_id", "kms_key"},
    {"kms_grant kms_key_policy", "key_id", "kms_key"},
    {"ecs_cluster_capacity_providers", "cluster_name", "ecs_cluster"},
    {"ecs_tag", "resource_arn", "ecs_*"},
    {"api_gateway_authorizer api_gateway_deployment api_gateway_gateway_response "
     "api_gateway_integration* api_gateway_method* api_gateway_model api_gateway_resource "
     "api_gateway_request_validator api_gateway_rest_api_policy",
     "rest_api_id", "api_gateway_rest_api"},
    {"apigatewayv2_authorizer apigatewayv2_deployment apigatewayv2_integration* "
     "apigatewayv2_model apigatewayv2_route*", "api_id", "apigatewayv2_api"},
};

// The creates of load balancers and target groups are idempotent too, but the provider looks for
// those names itself. EFS refuses a creation token that it has seen.
constexpr AdoptingType kAdoptingTypes[] = {
    {"sqs_queue",                           "name",       services::kQueue},
    {"sns_topic",                           "name",       services::kTopic},
    {"ecs_cluster",                         "name",       services::kEcsCluster},
    {"cloudwatch_event_rule",               "name",       services::kEventRule},
    {"s3_bucket",                           "bucket",     services::kBucket},
    {"ssm_parameter",                       "name",       services::kParameter},
    {"elb",                                 "name",       eks::kClassicBalancer},
    {"cloudwatch_metric_alarm cloudwatch_composite_alarm", "alarm_name", kAlarm},
    {"sfn_state_machine",                   "name",       kStateMachine},
    {"sfn_activity",                        "name",       kActivity},
    {"cloudwatch_log_destination",          "name",       kLogDestination},
    {"cloudwatch_log_delivery_source",      "name",       kDeliverySource},
    {"cloudwatch_log_delivery_destination", "name",       kDeliveryDestination},
    {"cloudwatch_metric_stream cloudwatch_alarm_mute_rule config_config_rule "
     "config_configuration_aggregator glacier_vault", "name"},
    {"cloudwatch_contributor_insight_rule", "rule_name"},
};

constexpr FinalSnapshot kFinalSnapshots[] = {
    {"db_instance rds_cluster docdb_cluster neptune_cluster redshift_cluster",
     "skip_final_snapshot", "", "final_snapshot_identifier"},
    {"lightsail_database", "skip_final_snapshot", "", "final_snapshot_name"},
    {"fsx_lustre_file_system fsx_ontap_volume fsx_openzfs_file_system fsx_windows_file_system",
     "skip_final_backup"},
    {"elasticache_cluster elasticache_replication_group", "", "final_snapshot_identifier"},
    {"memorydb_cluster", "", "final_snapshot_name"},
    {"ebs_volume", "", "final_snapshot"},
};

/// A type of the random provider, and the least size that makes its values unlikely to repeat.
struct RandomType {
  std::string_view type;
  std::string_view size;
  std::int64_t least = 0;
};
constexpr RandomType kRandomTypes[] = {
    {"random_id", "byte_length", 2}, {"random_bytes", "length", 2}, {"random_pet", "length", 2},
    {"random_string", "length", 3},  {"random_password", "length", 3},
    {"random_uuid"}, {"random_uuid4"}, {"random_uuid7"},
};
// clang-format on

bool hasWord(std::string_view list, std::string_view word) {
  while (!list.empty()) {
    const auto entry = list.substr(0, list.find(' '));
    list.remove_prefix(std::min(list.size(), entry.size() + 1));
    if (entry.ends_with('*') ? word.starts_with(entry.substr(0, entry.size() - 1))
                             : word == entry) {
      return true;
    }
  }
  return false;
}

template <class Row, std::size_t Size>
const Row* rowFor(const Object& object, const Row (&table)[Size]) {
  const auto* row =
      std::ranges::find_if(table, [&](const Row& each) { return isOneOf(object, each.types); });
  return row == std::end(table) ? nullptr : row;
}

/// `names` are those of HashiCorp's providers, which OpenTofu also has under its own namespace.
bool isFromProvider(const Object& object, std::string_view names) {
  const auto parts = split(object.provider, '/');
  return parts.size() == 2 && hasWord("hashicorp opentofu builtin", parts[0]) &&
         hasWord(names, parts[1]);
}

}  // namespace

bool isOneOf(const Object& object, std::string_view types) {
  return object.isAws() && object.type.starts_with("aws_") &&
         hasWord(types, std::string_view(object.type).substr(4));
}

bool needsNoMark(const Object& object) {
  return isFromProvider(
             object,
             "terraform random tls null time local archive cloudinit template http external") ||
         isOneOf(object, "acm_certificate_validation kms_ciphertext");
}

bool onlyComputes(const Object& data) {
  return isFromProvider(data, "tls archive cloudinit") ||
         isOneOf(data,
                 "iam_policy_document partition region caller_identity service_principal "
                 "availability_zones default_tags");
}

const RemovableType* removableType(const Object& object) { return rowFor(object, kRemovableTypes); }

bool isNamedKind(std::string_view kind) {
  return std::ranges::find(kRemovableTypes, kind, &RemovableType::kind) !=
         std::end(kRemovableTypes);
}

std::vector<const Container*> containersOf(const Object& object) {
  std::vector<const Container*> rows;
  for (const auto& row : kContainers) {
    if (isOneOf(object, row.types)) rows.push_back(&row);
  }
  return rows;
}

const AdoptingType* adoptingType(const Object& object) { return rowFor(object, kAdoptingTypes); }

bool isLongRandomValue(const Object& object) {
  const auto* row = std::ranges::find(kRandomTypes, object.type, &RandomType::type);
  if (row == std::end(kRandomTypes) || !isFromProvider(object, "random")) return false;
  return row->size.empty() ||
         std::ranges::any_of(valuesAt(object.values, row->size), [&](const Json* size) {
           return size->is_int64() && size->get_int64() >= row->least;
         });
}

const FinalSnapshot* finalSnapshotOf(const Object& object) {
  return rowFor(object, kFinalSnapshots);
}

}  // namespace bivy::terraform
