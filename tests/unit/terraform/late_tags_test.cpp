#include "plugins/terraform/review/late_tags.hpp"

#include "plugins/aws/marked/text_mark.hpp"
#include "tests/unit/terraform/plan_fixture.hpp"

namespace bivy::terraform {
namespace {

using aws::marked::tagsInText;
using aws::marked::textMarkOf;
using aws::marked::withTextMark;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kStored =
    "(bivy.dev/1 terraform u-1 module 2 2030-01-01T00:00:00Z us-west-2)";

TEST(TextMark, KeepsItsStoredForm) {
  const StringMap tags{{"bivy.dev/provider", "terraform"},
                       {"bivy.dev/uid", "u-1"},
                       {"bivy.dev/part", "module"},
                       {"bivy.dev/attempt", "2"},
                       {"bivy.dev/expires", "2030-01-01T00:00:00Z"},
                       {"bivy.dev/region", "us-west-2"}};
  EXPECT_EQ(textMarkOf(tags), kStored);
  EXPECT_EQ(tagsInText(fmt::format("Ours (really) {}", kStored)), tags);
}

TEST(TextMark, OtherTextsHaveNone) {
  for (const std::string& text : std::vector<std::string>{
           "", "(bivy.dev/1)", "(bivy.dev/1 terraform u-1)", "(bivy.dev/12 a b c d e f)",
           "(bivy.dev/1 a b c d e f g)", fmt::format("{} was its source", kStored),
           fmt::format("[Copied ami-1 from us-west-2] {}", kStored)}) {
    EXPECT_THAT(tagsInText(text), IsEmpty()) << text;
  }
}

TEST(TextMark, AnyTagOfBivysOutranksIt) {
  const StringMap kept{{"bivy.dev/keep", ""}};
  EXPECT_EQ(withTextMark(kept, kStored), kept);
  EXPECT_EQ(withTextMark({{"team", "a"}}, kStored).at("bivy.dev/uid"), "u-1");
}

std::string zoneWith(const std::string& comment) {
  return fmt::format("resource \"aws_route53_zone\" \"z\" {{\n  comment ={}\n}}\n", comment);
}

TEST(MarksOverride, RepeatsTheModulesOwnExpression) {
  for (const std::string own : {"<<-T\n  a ${var.b}\n  T", R"( join("}", ["\n", var.a]))"}) {
    const auto text = marksOverride({{"main.tf", zoneWith(own)}}, false, kStored);
    EXPECT_THAT(text, HasSubstr('\n' + own + '\n'));
    EXPECT_TRUE(hcl::parse(kMarksFile, text));
  }
  const auto* json = R"({"resource": {"aws_ami": {"i": {"description": "\"$${a}\n${f(\"b\")}"}}}})";
  EXPECT_THAT(marksOverride({{"main.tf.json", json}}, false, kStored),
              HasSubstr(R"("\"$${a}\n${f("b")}")"));
  EXPECT_EQ(marksOverride({{"main.tf", R"(data "aws_ami" "i" {})"}}, false, kStored), "");
}

TEST(MarksOverride, ReadsTheFilesAsTheProgramDoes) {
  StringMap code{{"main.tf", zoneWith("var.tf")}, {"main.tofu", zoneWith("var.tofu")}};
  EXPECT_THAT(marksOverride(code, false, kStored), HasSubstr("var.tf"));
  EXPECT_THAT(marksOverride(code, true, kStored), HasSubstr("var.tofu"));
  code["a_override.tf"] = zoneWith("var.last");
  EXPECT_THAT(marksOverride(code, true, kStored), HasSubstr("var.last"));
  code = {{"main.tf", zoneWith("1")}, {"main.tofu", ""}};
  EXPECT_THAT(marksOverride(code, true, kStored), Not(HasSubstr("resource")));
}

using LateTags = PlanTest;

TEST_F(LateTags, ThePlannedTextMustEndInTheMark) {
  const auto mark = textMarkOf(allowed.mark);
  planMarked("aws_route53_zone.marked", serialize(JsonObject{{"comment", "a " + mark}}));
  planMarked("aws_route53_zone.plain", R"({"comment": "a"})");
  planMarked("aws_ami.of_another", serialize(JsonObject{{"description", kStored}}));
  planMarked("aws_ami.unknown", R"({"description": "?"})");
  planMarked("aws_ami_copy.overridden", R"({"description": "?"})");
  const auto* module = R"(
    resource "aws_route53_zone" "marked" {}
    resource "aws_route53_zone" "plain" {}
    resource "aws_ami" "of_another" {}
    resource "aws_ami" "unknown" { description = uuid() }
    resource "aws_ami_copy" "overridden" {})";
  sources[fmt::format("work/{}", kMarksFile)] = marksOverride({{"main.tf", module}}, false, mark);
  sources["work/zzzzz_override.tf"] =
      R"(resource "aws_ami_copy" "overridden" { description = uuid() })";
  EXPECT_THAT(reviewed(module).unmarked, ElementsAre("aws_route53_zone.plain", "aws_ami.of_another",
                                                     "aws_ami_copy.overridden"));
}

TEST_F(LateTags, OtherTypesThatAreTaggedLateAreUnmarked) {
  planMarked("aws_ebs_snapshot_import.it");
  planMarked("aws_network_interface.plain", R"({"ipv4_prefixes": "?"})");
  planMarked("aws_network_interface.prefixed", R"({"ipv4_prefixes": "?"})");
  planMarked("aws_dynamodb_table.plain", R"({"import_table": []})");
  planMarked("aws_dynamodb_table.restored", R"({"restore_source_name": "old"})");
  planMarked("aws_ssm_parameter.plain", R"({"overwrite": false})");
  planMarked("aws_ssm_parameter.overwriting", R"({"name": "a", "overwrite": true})");
  const auto result = reviewed(R"(
    resource "aws_ebs_snapshot_import" "it" {}
    resource "aws_network_interface" "plain" {}
    resource "aws_network_interface" "prefixed" { ipv4_prefixes = [uuid()] }
    resource "aws_dynamodb_table" "plain" {}
    resource "aws_dynamodb_table" "restored" {}
    resource "aws_ssm_parameter" "plain" {}
    resource "aws_ssm_parameter" "overwriting" {})");
  EXPECT_THAT(result.unmarked,
              ElementsAre("aws_ebs_snapshot_import.it", "aws_network_interface.prefixed",
                          "aws_dynamodb_table.restored", "aws_ssm_parameter.overwriting"));
}

}  // namespace
}  // namespace bivy::terraform
