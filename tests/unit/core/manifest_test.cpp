#include "core/manifest/manifest.hpp"

#include "core/manifest/schema.hpp"
#include "core/model/text.hpp"

#include <gmock/gmock.h>

namespace bivy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// The first document as JSON, or the problem.
std::string read(const std::string& yaml) {
  const auto documents = readYaml("f", yaml);
  return documents ? serialize(documents->at(0).root) : documents.error().text();
}

TEST(Yaml, TypesAPlainScalarOnlyIfNothingIsLost) {
  EXPECT_EQ(read("[1.30, 0123, no, 1e3, 0x10, 012345678901, 7, true, '7', !!str 7, ~, .inf]"),
            R"(["1.30","0123","no","1e3","0x10","012345678901",7,true,"7","7",null,".inf"])");
}

TEST(Yaml, ReadsFilesAsEditorsSaveThem) {
  const auto* expected = R"({"a":"x\ny\n","b":"é"})";
  EXPECT_EQ(read("\xef\xbb\xbf---\r\na: |\r\n  x\r\n  y\r\nb: é"), expected);
  EXPECT_EQ(read("---\n# nothing\n---\n{\n\t\"a\": \"x\\ny\\n\",\n\t\"b\": \"\\u00e9\"\n}"),
            expected);
  EXPECT_EQ(read(std::string("\xff\xfe"
                             "a\0:\0 \0\xe9\0",
                             10)),
            R"({"a":"é"})");
  EXPECT_EQ(read(R"({"a": "\ud83d\ude00 \\ud83d"})"), R"({"a":"😀 \\ud83d"})");
}

TEST(Yaml, ResolvesAliasesAndMergeKeys) {
  EXPECT_EQ(read("- &a {x: 1, y: 2}\n- {y: 3, <<: [*a, {x: 9, z: 4}]}"),
            R"([{"x":1,"y":2},{"y":3,"x":1,"z":4}])");
}

TEST(Yaml, ADocumentThatWasNeverTextHasNoPositions) {
  EXPECT_EQ(Document{}.positionOf("spec.config.nodes[0]"), Position());
}

TEST(Yaml, NamesTheLineAndTheCause) {
  EXPECT_EQ(read("a:\n  b: 1\n  b: 2\n"),
            "f:3:3: a.b: duplicate key, first given on line 2; keep one");
  EXPECT_EQ(read("a: 1\nb: \"open\nc: 2\n"), "f:2:4: this quote is never closed");
  EXPECT_THAT(read("a:\n\tb: 1\n"), HasSubstr("indent with spaces, not tabs"));
  EXPECT_THAT(read("a:\u00a01\nb: 2\n"), HasSubstr("line 1 has a no-break space"));
  EXPECT_THAT(read("// note\n{\n  \"a\": 1\n}\n"), HasSubstr("a comment starts with #"));
  EXPECT_THAT(read("a: [${b.c}]\n"), HasSubstr("put a ${reference} in quotes"));
  EXPECT_THAT(read("a: [${NAME}]\n"), HasSubstr("${NAME} is a shell variable that was not filled"));
  EXPECT_THAT(read("a: 1\nb: caf\xe9\n"), StartsWith("f:2:"));
  EXPECT_THAT(read("a: !Ref b\n"), HasSubstr("the tag !Ref is not supported"));
  EXPECT_THAT(read("&a [*a]"), HasSubstr("no anchor &a ends before this alias"));
}

TEST(Yaml, RefusesWhatWouldExhaustMemoryOrStack) {
  std::string bomb = "- &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  std::string tower = "- &a0 [x]\n";
  for (int level = 1; level < 100; ++level) {
    const auto alias = fmt::format("*a{}", level - 1);
    bomb += fmt::format("- &a{} [{}]\n", level, join(std::vector(10, alias)));
    tower += fmt::format("- &a{} [{}]\n", level, alias);
  }
  EXPECT_THAT(read(bomb), HasSubstr("too large, with its aliases expanded"));
  EXPECT_THAT(read(tower), HasSubstr("nested more than 64 levels deep"));
  EXPECT_THAT(read(std::string(100'000, '[')), HasSubstr("nested more than 64 levels deep"));
}

/// The value as the schema makes it, or the first finding.
std::string conform(const std::string& schema, const std::string& yaml) {
  auto value = readYaml("f", yaml)->at(0).root;
  SchemaCheck check;
  check.conform(value, Schema::parse(readYaml("s", schema)->at(0).root).value(), "");
  return check.findings.empty() ? serialize(value) : check.findings.front().message;
}

TEST(Schema, DecidesWhatAScalarMeans) {
  EXPECT_EQ(conform("{items: {type: string}}", "[1.30, 1.33, 7, true, no, 0123]"),
            R"(["1.30","1.33","7","true","no","0123"])");
  EXPECT_EQ(conform("{items: {type: integer}}", "[2, '3', '-4']"), "[2,3,-4]");
  EXPECT_EQ(conform("{items: {type: boolean}}", "[true, 'false', True]"), "[true,false,true]");
}

TEST(Schema, RefusesWhatIsAmbiguous) {
  EXPECT_EQ(conform("{type: integer}", "010"), "expected a whole number, but found \"010\"");
  EXPECT_EQ(conform("{type: boolean}", "no"), "expected true or false, but found \"no\"");
  EXPECT_EQ(conform("{items: {type: string}}", "[~]"), "expected text, but found no value");
  EXPECT_THAT(conform("{type: string, format: duration}", "30"),
              HasSubstr("a duration with a unit"));
}

TEST(Schema, ChecksEachConstraint) {
  EXPECT_THAT(conform("{enum: [a, b]}", "c"), StartsWith("expected one of a, b"));
  EXPECT_THAT(conform("{minimum: 2}", "1"), StartsWith("expected at least 2"));
  EXPECT_THAT(conform("{maximum: 2}", "3"), StartsWith("expected at most 2"));
  EXPECT_THAT(conform("{minItems: 1}", "[]"), StartsWith("expected at least 1"));
  EXPECT_EQ(conform("{maxLength: 2}", "éé"), "\"éé\"");
  EXPECT_THAT(conform("{pattern: '^[a-z]+$'}", std::string(100'000, 'a')), HasSubstr("matches"));
  EXPECT_EQ(conform("{required: [a]}", "{}"), "missing; this field is required");
}

TEST(Schema, FillsInDefaultsAtEveryLevel) {
  EXPECT_EQ(conform("{properties: {a: {default: {}, properties: {b: {default: 2}}}}}", "{}"),
            R"({"a":{"b":2}})");
}

TEST(Schema, NeverQuotesASecret) {
  EXPECT_EQ(conform("{x-secret: true, minLength: 9}", "hunter2"),
            "expected at least 9 character(s)");
}

TEST(Schema, RefusesAKeywordThatItWouldNotCheck) {
  EXPECT_THAT(Schema::parse({{"oneOf", JsonArray()}}).error().message, HasSubstr("oneOf"));
}

std::string expand(const std::string& text) {
  const auto outputs =
      *parseJson(R"({"n": 3, "list": ["x", "y"], "map": {"k": "v"}, "s": "${a.n}"})");
  Expansion expansion{[&](const Reference& reference) {
    return reference.source == "a" ? std::optional(outputs.at(reference.name)) : std::nullopt;
  }};
  Json value(text);
  expansion.expand(value, "");
  return expansion.findings.empty() ? serialize(value) : expansion.findings.front().message;
}

TEST(References, KeepTheirTypeWhenTheyStandAlone) {
  EXPECT_EQ(expand("${a.n}"), "3");
  EXPECT_EQ(expand("${a.list}"), R"(["x","y"])");
  EXPECT_EQ(expand("${a.n}${ a.map.k }${a.list[1]}${a.list.0}"), R"("3vyx")");
  EXPECT_THAT(expand("x${a.list}"), HasSubstr("must stand alone"));
}

TEST(References, LeaveShellSyntaxAndInsertedTextAlone) {
  EXPECT_EQ(expand("${X} ${F%.txt} ${X:-a.b} $$ $${a.n}"),
            R"("${X} ${F%.txt} ${X:-a.b} $$ ${a.n}")");
  EXPECT_EQ(expand("<${a.s}>"), R"("<${a.n}>")");
}

TEST(References, ThatAreNotKnownYetStayAsWritten) {
  EXPECT_EQ(expand("$${a.n} ${later.id} ${a.n}"), R"("$${a.n} ${later.id} 3")");
}

TEST(References, ThatAreMalformedAreRefused) {
  for (const auto* text : {"${a.n", "${a.}", "${a.list[0}", "${a.n:-1}"}) {
    EXPECT_THAT(expand(text), StartsWith("malformed reference")) << text;
  }
  EXPECT_EQ(expand("${a.list[2]}"), "a.list has no \"2\"; it is a list of 2, counted from 0");
  EXPECT_EQ(expand("${a.map.other}"), "a.map has no \"other\"; it has k");
  EXPECT_EQ(expand("${a.map.k.x}"), "a.map.k has no \"x\"; it is a single value");
}

class Manifests : public testing::Test {
 protected:
  static std::string document(std::string_view spec, std::string_view name = "env") {
    return fmt::format(
        "apiVersion: bivy.dev/v1alpha1\nkind: Resource\nmetadata: {{name: {}}}\nspec:\n"
        "  provider: local\n{}",
        name, spec);
  }

  std::vector<std::string> faults(const std::string& yaml) {
    Problems problems;
    manifests = readManifests({{"f", yaml}}, overrides, problems);
    std::vector<std::string> lines;
    std::ranges::transform(problems, std::back_inserter(lines), &Problem::text);
    return lines;
  }

  Overrides overrides;
  std::vector<Manifest> manifests;
};

TEST_F(Manifests, AllFaultsAreReportedTogether) {
  EXPECT_THAT(
      faults(document("  tll: 1h\n  onFailure: kep\n")),
      ElementsAre("f:6:3: spec.tll: unknown field \"tll\"; did you mean \"ttl\"?",
                  "f:7:3: spec.onFailure: expected one of destroy, keep, but found \"kep\""));
}

TEST_F(Manifests, AnEmptyTtlIsNotReadAsNever) {
  EXPECT_THAT(faults(document("  ttl:\n")), ElementsAre(HasSubstr("spec.ttl: expected text")));
}

TEST_F(Manifests, ReferencesImplyDependencies) {
  ASSERT_THAT(
      faults(document("  dependsOn: [b]\n  config: {x: '${a.id}${b.id}${self.uid}'}\n"
                      "  hooks: {preDestroy: [{name: h, command: ['${env.id}', '${c.id}']}]}")),
      ElementsAre());
  EXPECT_THAT(manifests[0].resource.spec.dependsOn, ElementsAre("a", "b", "c"));
}

TEST_F(Manifests, AReferenceToItselfInTheConfigIsADependencyWhateverComesAfter) {
  faults(document("  config: {x: '${env.id}'}\n  hooks: {}\n"));
  EXPECT_THAT(manifests[0].resource.spec.dependsOn, ElementsAre("env"));
}

TEST_F(Manifests, TheCommandLineOverridesVariables) {
  overrides.vars = {{"life", "2h"}, {"types", "[a, b]"}};
  ASSERT_THAT(faults(document("  vars: {life: 1h, types: []}\n  ttl: ${var.life}\n")),
              ElementsAre());
  EXPECT_EQ(manifests[0].resource.spec.ttl, Ttl{2h});
  EXPECT_EQ(serialize(manifests[0].vars.at("types")), R"(["a","b"])");
}

TEST_F(Manifests, AVariableKeepsTheTypeOfItsDefaultIfThatLosesNothing) {
  overrides.vars = {{"a", "false"}, {"b", "3"}, {"c", "1.30"}, {"d", "3"}, {"e", "3 # x"}};
  ASSERT_THAT(faults(document("  vars: {a: true, b: 2, c: 1.29, d: text, e: 1}\n")), ElementsAre());
  EXPECT_EQ(serialize(manifests[0].vars), R"({"a":false,"b":3,"c":"1.30","d":"3","e":"3 # x"})");
}

TEST_F(Manifests, AMisspeltVariableIsRefused) {
  overrides.vars = {{"sise", "3"}};
  EXPECT_THAT(faults(document("  vars: {size: 2}\n")),
              ElementsAre("--var sise: no document uses this variable; did you mean \"size\"?"));
}

TEST_F(Manifests, ContradictionsAreRefused) {
  EXPECT_THAT(faults(document("  ttl: 1h\n  destructionPolicy: never\n")),
              ElementsAre(HasSubstr("never takes no ttl")));
  EXPECT_THAT(faults(document("") + "---\n" + document("")),
              ElementsAre(HasSubstr("also defined at f:3")));
  EXPECT_THAT(faults(document("", "../x")), ElementsAre(HasSubstr("not a valid name")));
  EXPECT_THAT(faults("# nothing\n"), ElementsAre("f: there is no resource in it"));
}

TEST_F(Manifests, AListIsReadItemByItem) {
  EXPECT_THAT(faults("kind: List\nitems:\n- apiVersion: bivy.dev/v1alpha1\n  kind: Resource\n"
                     "  metadata: {name: a}\n  spec: {provider: local, ttl: 5}\n"),
              ElementsAre(StartsWith("f:6:27: spec.ttl: ")));
}

}  // namespace
}  // namespace bivy
