#include "core/model/text.hpp"

#include "core/host/rate_limit.hpp"
#include "core/manifest/references.hpp"
#include "core/model/graph.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

namespace bivy {
namespace {

using testing::ElementsAre;

template <class Property>
void checkSeeded(Property property) {
  rc::detail::TestListenerAdapter silent;
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(),
                                rc::detail::TestParams{.seed = 1, .maxSuccess = 300}, silent);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << report.str();
}

TEST(Durations, AreReadInEveryUnit) {
  EXPECT_EQ(parseDuration("500ms"), 500ms);
  EXPECT_EQ(parseDuration("90s"), 90s);
  EXPECT_EQ(parseDuration("1h30m"), 90min);
  EXPECT_EQ(parseDuration("2d"), 48h);
  EXPECT_EQ(parseDuration("1m5ms"), 60'005ms);
}

TEST(Durations, AreRefusedWhenTheyCouldBeMisread) {
  for (const auto* text : {"", "30", "h", "1.5h", "-1s", "1 h", "30m1h", "1h1h", "1H", "1w",
                           "99999999999999999999s", "36501d"}) {
    EXPECT_EQ(parseDuration(text), std::nullopt) << text;
  }
}

TEST(Durations, AndTimesSurviveBeingPrinted) {
  checkSeeded([](std::uint32_t seconds, std::uint16_t milliseconds) {
    const auto duration = std::chrono::seconds(seconds / 2) + Duration(milliseconds);
    RC_ASSERT(parseDuration(formatDuration(duration)) == duration);
    RC_ASSERT(parseTime(formatTime(Time(duration))) == Time(duration));
  });
}

TEST(Times, AreReadWithAnyOffset) {
  EXPECT_EQ(parseTime("1970-01-01T02:00:01.5+02:00"), Time(1500ms));
  EXPECT_EQ(parseTime("1970-01-01T00:00:01.000999Z"), Time(1s));
  for (const auto* text : {"never", "1970-01-01", "1970-01-01T00:00:00", "1970-01-01T00:00:00Zx"}) {
    EXPECT_EQ(parseTime(text), std::nullopt) << text;
  }
}

TEST(Text, IsPrintedWithoutControlCharacters) {
  EXPECT_EQ(printable("a\x1b[2J\r\nb\xc2\x9b é"), "a\\x1b[2J\\x0d\\nb\\u009b é");
}

TEST(Text, OutputNamesBecomeUpperSnakeCase) {
  EXPECT_EQ(variableName("cluster", "clusterName"), "BIVY_CLUSTER_CLUSTER_NAME");
  EXPECT_EQ(variableName("my-web", "http2Port"), "BIVY_MY_WEB_HTTP2_PORT");
  EXPECT_EQ(variableName("a", "clusterDNSName"), "BIVY_A_CLUSTER_DNS_NAME");
}

TEST(Text, ASuggestionIsMadeOnlyForANearMiss) {
  EXPECT_EQ(didYouMean("tlt", {"timeout", "ttl"}), "; did you mean \"ttl\"?");
  EXPECT_EQ(didYouMean("depends_on", {"dependsOn"}), "; did you mean \"dependsOn\"?");
  EXPECT_EQ(didYouMean("colour", {"timeout", "ttl"}), "");
}

TEST(References, AnyTextComesBackFromItsEscapedForm) {
  checkSeeded([] {
    const auto pieces = *rc::gen::container<std::vector<std::string>>(
        rc::gen::element<std::string>("$", "{", "}", "${", "a", ".", "a.b", " "));
    const Json original(join(pieces, ""));
    Json text = original;
    Expansion expansion{[](const Reference&) { return std::optional(Json("WRONG")); }};
    expansion.escapeLiterals(text, "");
    expansion.expand(text, "");
    RC_ASSERT(plainText(text) == plainText(original));
    RC_ASSERT(expansion.findings.empty());
  });
}

TEST(Graph, KeepsTheGivenOrderWhereItCan) {
  EXPECT_THAT(*dependencyOrder({{"a", {"c"}}, {"b", {"elsewhere"}}, {"c"}}), ElementsAre(2, 0, 1));
}

TEST(Graph, NamesOnlyTheNodesOfACycle) {
  EXPECT_THAT(dependencyOrder({{"a", {"b"}}, {"b", {"c"}}, {"c", {"b"}}}).error(),
              ElementsAre("b", "c", "b"));
}

TEST(RateLimit, AllowsABurstThenSpacesRequestsForEachEndpoint) {
  RateLimit limit(100ms, 2);
  const Instant now(1h);
  EXPECT_EQ(limit.reserve("a", now), now);
  EXPECT_EQ(limit.reserve("a", now), now);
  EXPECT_EQ(limit.reserve("a", now), now + 100ms);
  EXPECT_EQ(limit.reserve("a", now), now + 200ms);
  EXPECT_EQ(limit.reserve("b", now), now);
  EXPECT_EQ(limit.reserve("a", now + 1s), now + 1s);
}

}  // namespace
}  // namespace bivy
