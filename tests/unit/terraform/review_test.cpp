#include "tests/unit/terraform/plan_fixture.hpp"

namespace bivy::terraform {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

auto says(const std::string& address, const std::string& words) {
  return AllOf(StartsWith(address), HasSubstr(words));
}

using Takeovers = PlanTest;

TEST_F(Takeovers, ImportsAndForgettingAreRefused) {
  auto& imported = planMarked("aws_vpc.old");
  setAction(imported, "update");
  imported["importing"] = JsonObject{{"id", "vpc-1"}};
  auto& forgotten = plan("aws_vpc.gone");
  setAction(forgotten, "forget");
  forgotten["after"] = nullptr;
  auto& deleted = plan("aws_vpc.dropped");
  setAction(deleted, "delete");
  deleted["after"] = nullptr;
  const auto result = reviewed(R"(resource "aws_vpc" "old" {})");
  EXPECT_THAT(result.refusals,
              ElementsAre(says("aws_vpc.old", "imports"), says("aws_vpc.gone", "forgets")));
  EXPECT_THAT(result.unmarked, IsEmpty());
}

TEST_F(Takeovers, OnlyTheDefaultsOfOurOwnVpcMayBeManaged) {
  planMarked("aws_default_vpc.it");
  planMarked("aws_default_security_group.of_default", R"({"vpc_id": "?"})");
  planMarked("aws_default_security_group.unset", R"({"vpc_id": "?"})");
  planMarked("aws_default_security_group.named", R"({"vpc_id": "vpc-1"})");
  planMarked("aws_default_security_group.read_late", R"({"vpc_id": "?"})");
  planMarked("aws_default_security_group.ours", R"({"vpc_id": "?"})");
  planMarked("aws_default_route_table.ours", R"({"default_route_table_id": "?"})");
  planMarked("aws_vpc.main[0]", R"({"default_route_table_id": "?"})");
  plan("data.aws_ssm_parameter.vpc", R"({"value": "?"})");
  const auto result = reviewed(R"(
    locals { vpc = try(aws_vpc.main[0].id, var.vpc) }
    resource "aws_vpc" "main" { count = 1 }
    resource "aws_default_vpc" "it" {}
    resource "aws_default_security_group" "of_default" { vpc_id = aws_default_vpc.it.id }
    resource "aws_default_security_group" "unset" {}
    resource "aws_default_security_group" "named" { vpc_id = "vpc-1" }
    resource "aws_default_security_group" "read_late" {
      vpc_id = coalesce(data.aws_ssm_parameter.vpc.value, local.vpc)
    }
    resource "aws_default_security_group" "ours" { vpc_id = local.vpc }
    resource "aws_default_route_table" "ours" {
      default_route_table_id = aws_vpc.main[0].default_route_table_id
    })");
  EXPECT_THAT(result.refusals,
              ElementsAre(says("aws_default_vpc.it", "default of the account"),
                          says("aws_default_security_group.of_default", "does not make"),
                          says("aws_default_security_group.unset", "does not make"),
                          says("aws_default_security_group.named", "does not make"),
                          says("aws_default_security_group.read_late", "does not make")));
  EXPECT_THAT(result.unmarked, IsEmpty());
  EXPECT_THAT(result.needProgram, IsEmpty());
}

using Names = PlanTest;

TEST_F(Names, ThoseThatACreateWouldAdoptAreListed) {
  planMarked("aws_sqs_queue.a", R"({"name": "jobs", "region": "us-east-1"})");
  planMarked("aws_s3_bucket.east", R"({"bucket": "east", "region": "us-east-1"})");
  planMarked("aws_s3_bucket.west", R"({"bucket": "west", "region": "us-west-2"})");
  planMarked("aws_ssm_parameter.over", R"({"name": "/a", "overwrite": true})");
  planMarked("aws_ssm_parameter.plain", R"({"name": "/b", "overwrite": null})");
  planMarked("aws_cloudwatch_event_rule.a", R"({"name": "r", "event_bus_name": "default"})");
  planMarked(
      "aws_cloudwatch_event_rule.b",
      R"({"name": "r", "event_bus_name": "arn:aws:events:us-west-2:111111111111:event-bus/b"})");
  planMarked("aws_iam_role.a", R"({"name": "role"})");
  setAction(planMarked("aws_sns_topic.made_before", R"({"name": "t"})"), "no-op");
  planMarked("aws_sns_topic.replaced", R"({"name": "u"})")["actions"] =
      JsonArray{"delete", "create"};
  const auto result = reviewed("");
  EXPECT_THAT(result.refusals, IsEmpty());
  EXPECT_THAT(
      result.names,
      ElementsAre(FieldsAre("aws_sqs_queue.a", "us-east-1", "sqs-queue", "jobs"),
                  FieldsAre("aws_s3_bucket.east", "us-east-1", "bucket", "east"),
                  FieldsAre("aws_ssm_parameter.over", "us-west-2", "ssm-parameter", "/a"),
                  FieldsAre("aws_cloudwatch_event_rule.a", "us-west-2", "eventbridge-rule", "r"),
                  FieldsAre("aws_cloudwatch_event_rule.b", "us-west-2", "eventbridge-rule", "b/r"),
                  FieldsAre("aws_sns_topic.replaced", "us-west-2", "sns-topic", "u")));
}

TEST_F(Names, AnUnknownOneMustBeNewToTheWorld) {
  plan("random_id.long", R"({"byte_length": 4, "hex": "?"})");
  plan("random_id.short", R"({"byte_length": 1, "hex": "?"})");
  plan("data.aws_ssm_parameter.late", R"({"value": "?"})");
  planMarked("aws_vpc.main");
  planMarked("aws_s3_bucket.named", R"({"bucket": "named"})");
  for (const std::string name :
       {"random", "made_up", "null", "of_vpc", "short", "read", "of_bucket"}) {
    planMarked("aws_sqs_queue." + name, R"({"name": "?"})");
  }
  planMarked("aws_glacier_vault.fixed", R"({"name": "vault"})");
  variables = {{"name", "demo"}, {"none", nullptr}};
  const auto result = reviewed(R"(
    locals { name = "${var.name}-${random_id.long.hex}" }
    resource "aws_sqs_queue" "random" { name = "${local.name}-jobs" }
    resource "aws_sqs_queue" "made_up" { name_prefix = "jobs" }
    resource "aws_sqs_queue" "null" { name = var.none }
    resource "aws_sqs_queue" "of_vpc" { name = "jobs-${aws_vpc.main.id}" }
    resource "aws_sqs_queue" "short" { name = random_id.short.hex }
    resource "aws_sqs_queue" "read" {
      name = var.none == null ? data.aws_ssm_parameter.late.value : local.name
    }
    resource "aws_sqs_queue" "of_bucket" { name = aws_s3_bucket.named.id })");
  EXPECT_THAT(result.refusals, ElementsAre(says("aws_sqs_queue.short", "random_id in its name"),
                                           says("aws_sqs_queue.read", "take over"),
                                           says("aws_sqs_queue.of_bucket", "take over"),
                                           says("aws_glacier_vault.fixed", "take over")));
  EXPECT_THAT(result.names, IsEmpty());
}

class Providers : public PlanTest {
 protected:
  Providers() {
    planMarked("aws_vpc.main");
    variables = {{"none", nullptr}, {"other", "222222222222"}, {"region", "eu-west-1"}};
  }

  std::vector<std::string> refusalsOf(const std::string& settings) {
    return reviewed("resource \"aws_vpc\" \"main\" {}\nprovider \"aws\" {\n" + settings + "\n}")
        .refusals;
  }
};

TEST_F(Providers, WhatMayLeadToAnotherAccountIsRefused) {
  for (const auto* settings : {
           R"(profile = "production")",
           R"(profile = lower(var.other))",
           R"(assume_role { role_arn = "arn:aws:iam::${var.other}:role/111111111111" })",
           R"(dynamic "assume_role" {
                for_each = var.other != "" ? [1] : []
                content { role_arn = assume_role.value }
              })",
           "profile = \"a\"\nallowed_account_ids = [\"111111111111\", var.other]",
       }) {
    EXPECT_THAT(refusalsOf(settings), ElementsAre(says("provider aws:", "another account")))
        << settings;
  }
  EXPECT_THAT(refusalsOf(R"(secret_key = "hush")"),
              ElementsAre(AllOf(HasSubstr("secret_key"), Not(HasSubstr("hush")))));
  EXPECT_THAT(refusalsOf(R"(endpoints { sqs = "http://127.0.0.1:1" })"),
              ElementsAre(says("provider aws:", "endpoints")));
}

TEST_F(Providers, WhatStaysInTheAccountPasses) {
  for (const auto* settings : {
           R"(profile = var.none)",
           R"(assume_role { role_arn = "arn:aws:iam::111111111111:role/tests" })",
           R"(dynamic "assume_role" {
                for_each = var.none == null ? [] : [var.none]
                content { role_arn = assume_role.value }
              })",
           "profile = \"a\"\nallowed_account_ids = [\"111111111111\"]",
           R"(ignore_tags { key_prefixes = ["kubernetes.io/"] })",
           "alias = \"unused\"\nprofile = \"production\"",
       }) {
    EXPECT_THAT(refusalsOf(settings), IsEmpty()) << settings;
  }
}

TEST_F(Providers, IgnoredKeysMustNotHideTheMark) {
  EXPECT_THAT(refusalsOf(R"(ignore_tags { key_prefixes = ["team", "bivy"] })"),
              ElementsAre(says("provider aws:", "remove \"bivy\"")));
  EXPECT_THAT(refusalsOf(R"(ignore_tags { keys = ["bivy.dev/uid"] })"),
              ElementsAre(says("provider aws:", "ignore_tags hides")));
}

TEST_F(Providers, TheRegionIsTheProvidersIfTheResourceHasNone) {
  EXPECT_THAT(refusalsOf("region = var.region"), ElementsAre(says("aws_vpc.main", "eu-west-1")));
  EXPECT_THAT(refusalsOf("region = lower(var.region)"),
              ElementsAre(says("aws_vpc.main", "cannot tell")));
  EXPECT_THAT(refusalsOf(R"(region = "us-east-1")"), IsEmpty());
  allowed.regions.clear();
  EXPECT_THAT(refusalsOf(""), ElementsAre(says("aws_vpc.main", "has no region")));
}

using Regions = PlanTest;

TEST_F(Regions, AliasesOwnRegionsAndReplicasCount) {
  planMarked("aws_vpc.own[0]", R"({"region": "eu-west-2"})");
  planMarked("aws_vpc.own[1]", R"({"region": "eu-west-2"})");
  planMarked("aws_vpc.aliased");
  planMarked("aws_vpc.brought_back", R"({"region": "us-west-2"})");
  planMarked("aws_secretsmanager_secret.a", R"({"replica": [{"region": "sa-east-1"}]})");
  const auto result = reviewed(R"(
    provider "aws" {
      alias  = "far"
      region = "ap-south-1"
    }
    resource "aws_vpc" "aliased" { provider = aws.far }
    resource "aws_vpc" "brought_back" { provider = aws.far })");
  EXPECT_THAT(result.refusals, ElementsAre(says("aws_vpc.own[0]", "eu-west-2"),
                                           says("aws_vpc.aliased", "ap-south-1"),
                                           says("aws_secretsmanager_secret.a", "sa-east-1")));
}

using Marks = PlanTest;

TEST_F(Marks, AModuleMayNotSetBivysKeys) {
  plan("aws_vpc.other", R"({"tags_all": {"bivy.dev/provider": "terraform", "bivy.dev/uid": "x"}})");
  planMarked("aws_vpc.held", R"({"tags": {"bivy.dev/hold": "true"}})");
  plan("aws_ec2_tag.a", R"({"key": "bivy.dev/uid", "value": "u-1", "resource_id": "vpc-1"})");
  plan("aws_vpc.hidden", R"({"tags": "?", "tags_all": "?"})");
  plan("aws_vpc.late", R"({"tags": "?", "tags_all": "?"})");
  const auto result = reviewed(R"(
    locals { tags = { "bivy.dev/uid" = "mine" } }
    resource "aws_vpc" "hidden" { tags = merge(local.tags, { Name = random_id.a.hex }) }
    resource "aws_vpc" "late" { tags = { Name = random_id.a.hex } })");
  EXPECT_THAT(
      result.refusals,
      ElementsAre(says("aws_vpc.other", "bivy.dev/uid"), says("aws_vpc.held", "bivy.dev/hold"),
                  says("aws_ec2_tag.a", "bivy.dev/uid"), says("aws_vpc.hidden", "only bivy")));
}

TEST_F(Marks, AProviderThatDoesNotAddTheMarkIsRefusedOnce) {
  plan("aws_vpc.bare", R"({"tags": null, "tags_all": "?"})");
  EXPECT_THAT(reviewed("").refusals, ElementsAre(says("aws_vpc.bare", "5.62")));
  plan("aws_vpc.tagged", R"({"tags_all": {"team": "a"}})");
  EXPECT_THAT(reviewed("").refusals, ElementsAre(says("aws_vpc.bare", "5.62")));
}

using Keeping = PlanTest;

TEST_F(Keeping, OnlyARealPreventDestroyCounts) {
  for (const std::string name : {"commented", "quoted", "off", "on", "in_json"})
    planMarked("aws_vpc." + name);
  planMarked("module.child[\"a]\"].aws_vpc.off[0]");
  sources["work/child/main.tf"] =
      "\xEF\xBB\xBFresource aws_vpc off {\r\n  lifecycle {\r\n    prevent_destroy = true\r\n  "
      "}\r\n}\r\n";
  sources["work/more.tf.json"] =
      R"({"resource": {"aws_vpc": {"in_json": {"lifecycle": {"prevent_destroy": true}}}}})";
  sources["work/examples/main.tf"] =
      "resource \"aws_vpc\" \"off\" {\n lifecycle { prevent_destroy = true }\n}\noutput \"a\" {}";
  sources["work/templates/broken.tf"] = "{{ \"";
  const auto result = reviewed(R"hcl(
    module "child" {}
    resource "aws_vpc" "commented" {
      # lifecycle { prevent_destroy = true }
      // }
      /* lifecycle {
        prevent_destroy = true
      } */
    }
    resource "aws_vpc" "quoted" {
      a = "\" } lifecycle { prevent_destroy = true } ${lookup({ b = "}" }, "#")} $${"
      b = <<-TEXT
        lifecycle { prevent_destroy = true } " %{ if true } /* %{ endif }
        TEXT
    }
    resource "aws_vpc" "off" {
      lifecycle { prevent_destroy = false }
    }
    resource "aws_vpc" "on" {
      a = "/*"
      lifecycle { prevent_destroy = true }
    }
    resource "aws_vpc" "not_made" {
      count = 0
      lifecycle { prevent_destroy = true }
    })hcl");
  EXPECT_THAT(result.refusals, ElementsAre(says("aws_vpc.on", "prevent_destroy"),
                                           says("aws_vpc.in_json", "prevent_destroy"),
                                           says("module.child[", "prevent_destroy")));
}

TEST_F(Keeping, WhatTheMarkWouldTakeIsRefusedAndTheRestIsNamed) {
  planMarked("aws_cloudwatch_log_group.a", R"({"skip_destroy": true})");
  planMarked("aws_db_instance.default", R"({"skip_final_snapshot": false})");
  planMarked("aws_db_instance.named",
             R"({"skip_final_snapshot": false, "final_snapshot_identifier": "last"})");
  planMarked("aws_db_instance.fine",
             R"({"skip_final_snapshot": true, "deletion_protection": false})");
  planMarked("aws_lb.a", R"({"enable_deletion_protection": true})");
  planMarked("aws_cloudformation_stack.a",
             R"({"template_body": "{\"DeletionPolicy\": \"Retain\"}"})");
  planMarked("aws_cloudformation_stack.fine", R"({"template_body": "DeletionPolicy: Delete"})");
  planMarked("aws_elasticache_cluster.a", R"({"final_snapshot_identifier": "last"})");
  plan("aws_lambda_layer_version.a", R"({"skip_destroy": true})");
  planMarked("aws_s3_bucket.a");
  plan("aws_s3_bucket_public_access_block.a", R"({"bucket": "?", "skip_destroy": true})");
  const auto result = reviewed(
      R"(resource "aws_s3_bucket_public_access_block" "a" { bucket = aws_s3_bucket.a.id })");
  EXPECT_THAT(result.refusals,
              ElementsAre(says("aws_cloudwatch_log_group.a", "skip_destroy"),
                          says("aws_db_instance.default", "cannot destroy"),
                          says("aws_db_instance.named", "set skip_final_snapshot = true"),
                          says("aws_lb.a", "enable_deletion_protection"),
                          says("aws_cloudformation_stack.a", "DeletionPolicy")));
  EXPECT_THAT(result.kept, ElementsAre(says("aws_elasticache_cluster.a", "final snapshot"),
                                       says("aws_lambda_layer_version.a", "skip_destroy")));
}

using Covering = PlanTest;

TEST_F(Covering, EachProviderIsMarkedHarmlessOrUnmarked) {
  for (const auto* address :
       {"random_id.a", "tls_private_key.a", "terraform_data.a", "helm_release.a",
        "google_compute_network.a", "aws_iam_group.a", "data.google_project.a"}) {
    plan(address);
  }
  planMarked("aws_kinesis_stream.a");
  planMarked("aws_spot_instance_request.a");
  const auto result = reviewed("");
  EXPECT_THAT(result.unmarked, ElementsAre("helm_release.a", "google_compute_network.a",
                                           "aws_iam_group.a", "aws_spot_instance_request.a"));
  EXPECT_THAT(result.needProgram, ElementsAre("aws_kinesis_stream.a"));
}

TEST_F(Covering, ReferencesAreFollowedThroughModulesLocalsAndLoops) {
  planMarked("module.network.aws_route_table.it[\"a\"]");
  planMarked("aws_subnet.it");
  plan("time_sleep.wait", R"({"triggers": {"table": "?"}})");
  plan("module.routes[0].aws_route.it[\"a\"]", R"({"route_table_id": "?"})");
  plan("aws_route.waited", R"({"route_table_id": "?"})");
  plan("aws_route.theirs", R"({"route_table_id": "rtb-1", "gateway_id": "?"})");
  plan("aws_route_table_association.ours", R"({"route_table_id": "?", "subnet_id": "?"})");
  plan("aws_route_table_association.half", R"({"route_table_id": "?", "subnet_id": "subnet-1"})");
  sources["work/network/main.tf"] = R"(
    resource "aws_route_table" "it" { for_each = toset(["a"]) }
    output "tables" { value = { for key, table in aws_route_table.it : key => table.id } })";
  sources["work/routes/main.tf.json"] = R"({
    "variable": {"tables": {}},
    "resource": {"aws_route": {"it": {"for_each": "${var.tables}",
                                      "route_table_id": "${each.value}"}}}})";
  const auto result = reviewed(R"(
    module "network" {}
    module "routes" { tables = local.tables }
    locals {
      tables = module.network.tables
      again  = local.again
    }
    resource "time_sleep" "wait" { triggers = { table = local.tables["a"] } }
    resource "aws_route" "waited" { route_table_id = time_sleep.wait.triggers["table"] }
    resource "aws_route_table_association" "ours" {
      route_table_id = local.again ? local.tables.a : null
      subnet_id      = aws_subnet.it.id
    }
    resource "aws_route_table_association" "half" { route_table_id = local.tables.a })");
  EXPECT_THAT(result.unmarked, ElementsAre("aws_route.theirs", "aws_route_table_association.half"));
}

TEST_F(Covering, AKnownNameCountsOnlyIfItsContainerIsMadeFirst) {
  planMarked("aws_iam_role.it", R"({"name": "app"})");
  planMarked("aws_s3_bucket.it", R"({"bucket": "admin"})");
  for (const std::string name : {"referred", "ordered", "racing"}) {
    plan("aws_iam_role_policy." + name, R"({"role": "app"})");
  }
  plan("aws_iam_role_policy.other_kind", R"({"role": "admin"})");
  planMarked("aws_s3_object.theirs", R"({"bucket": "shared"})");
  const auto result = reviewed(R"(
    resource "aws_iam_role_policy" "referred" { role = aws_iam_role.it.name }
    resource "aws_iam_role_policy" "ordered" { depends_on = [aws_iam_role_policy.referred] }
    resource "aws_iam_role_policy" "racing" { role = "app" }
    resource "aws_iam_role_policy" "other_kind" { role = aws_s3_bucket.it.bucket })");
  EXPECT_THAT(result.unmarked,
              ElementsAre("aws_iam_role_policy.racing", "aws_iam_role_policy.other_kind",
                          "aws_s3_object.theirs"));
}

TEST_F(Covering, AResumedPlanKnowsTheIdsOfWhatItHasMade) {
  setAction(planMarked("aws_vpc.it", R"({"id": "vpc-1", "main_route_table_id": "rtb-1"})"),
            "no-op");
  planMarked("aws_default_security_group.it", R"({"vpc_id": "vpc-1"})");
  plan("aws_route.ours", R"({"route_table_id": "rtb-1"})");
  plan("aws_route.theirs", R"({"route_table_id": "rtb-2"})");
  const auto result = reviewed("");
  EXPECT_THAT(result.refusals, IsEmpty());
  EXPECT_THAT(result.unmarked, ElementsAre("aws_route.theirs"));
}

TEST_F(Covering, AGroupGoesWithItsLaunchTemplate) {
  planMarked("aws_launch_template.it");
  plan("aws_autoscaling_group.ours", R"({"launch_template": [{"id": "?", "name": "?"}]})");
  plan("aws_autoscaling_group.theirs", R"({"launch_template": [{"id": "?", "name": "shared"}]})");
  plan("aws_autoscaling_group.tagged", R"({"tag": [{"key": "bivy.dev/uid", "value": "u-1"},
                                                  {"key": "bivy.dev/provider", "value": "terraform"}]})");
  const auto result = reviewed(R"(
    resource "aws_autoscaling_group" "ours" {
      dynamic "launch_template" {
        for_each = [aws_launch_template.it]
        content { id = launch_template.value.id }
      }
    }
    resource "aws_autoscaling_group" "theirs" {
      launch_template { name = "shared" }
    })");
  EXPECT_THAT(result.refusals, IsEmpty());
  EXPECT_THAT(result.unmarked, ElementsAre("aws_autoscaling_group.theirs"));
}

TEST_F(Covering, AScalingTargetNamesItsContainerInAPath) {
  setAction(planMarked("aws_ecs_cluster.it", R"({"name": "ours"})"), "no-op");
  planMarked("aws_appautoscaling_target.ours", R"({"resource_id": "service/ours/web"})");
  planMarked("aws_appautoscaling_target.theirs", R"({"resource_id": "service/shared/web"})");
  EXPECT_THAT(reviewed("").unmarked, ElementsAre("aws_appautoscaling_target.theirs"));
}

TEST(BadInput, IsAnErrorAndNoPass) {
  for (const auto* plan :
       {"null", "[]", "{}", R"({"format_version": "2.0", "configuration": {}})"}) {
    EXPECT_FALSE(review(parseJson(plan).value(), {}, {})) << plan;
  }
  const auto plan = parseJson(R"({"format_version": "1.2", "configuration": {"root_module": {
      "resources": [{"mode": "managed", "type": "aws_vpc", "name": "a"}]}}})")
                        .value();
  const auto unread = review(plan, {{"main.tf", "resource \"aws_vpc\" \"a\" { /*"}}, {});
  ASSERT_FALSE(unread);
  EXPECT_THAT(unread.error().message, HasSubstr("main.tf: a comment does not end"));
}

TEST(BadInput, CannotNestWithoutLimit) {
  for (const std::string opening : {"a {\n", "a = \"${"}) {
    std::string text;
    for (int count = 0; count < 100'000; ++count) text += opening;
    const auto file = hcl::parse("main.tf", text);
    ASSERT_FALSE(file);
    EXPECT_THAT(file.error().message, HasSubstr("too deeply"));
  }
}

}  // namespace
}  // namespace bivy::terraform
