// The fixture as an author uses it, on a provider that breaks each rule in turn.

#include "tests/unit/core/temporary_directory.hpp"
#include "tests/unit/verify/toy.hpp"

#include <bivy/conformance.hpp>

#include <gmock/gmock.h>

#include <fstream>

namespace bivy {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using toy::Thing;

constexpr std::string_view kEndpoint = "http://toy.invalid/";

std::string document(std::string_view name, std::string_view config, std::string_view spec = "") {
  return fmt::format(
      "---\n{{apiVersion: bivy.dev/v1alpha1, kind: Resource, metadata: {{name: {}}},\n"
      " spec: {{provider: toy, config: {{endpoint: 'http://toy.invalid', {}}}, {}}}}}\n",
      name, config, spec);
}

/// A cloud whose listings lag, and whose servers take five minutes.
class Conformance : public ConformanceTest {
 protected:
  struct Stored {
    std::string kind;
    Thing thing;
    Time since;
  };

  /// Empty if it conforms.
  std::string complaints(const std::string& yaml) {
    const auto file = directory.path() / "manifest.yaml";
    std::ofstream(file) << yaml;
    const auto result = verify(TOY_PLUGIN, file);
    EXPECT_EQ(static_cast<bool>(result), std::string(result.message()).empty());
    return result.message();
  }

  Result<HttpResponse> serve(const HttpRequest& request) override {
    const auto path = request.url.substr(kEndpoint.size());
    const auto kind = path.substr(0, path.find('/'));
    if (kind == path) {
      return request.method == "GET" ? list(kind)
                                     : add(kind, fromJsonText<Thing>(request.body).value());
    }
    const auto entry = things.find(path.substr(kind.size() + 1));
    if (entry == things.end()) return HttpResponse{404};
    auto& [id, stored] = *entry;
    // As a scheduled sweep would see to.
    const auto terms = stored.thing.mark.terms.value_or(Terms{});
    if (kind == "network" && terms.expires) overdue |= *terms.expires < now();

    if (request.method == "PUT") stored.thing.mark = fromJsonText<Mark>(request.body).value();
    if (request.method != "DELETE") return reply(shown(stored));
    if (locked == kind) return HttpResponse{403};
    for (const auto& [otherId, other] : things) {
      if (other.thing.parent == id) return HttpResponse{423};
    }
    things.erase(entry);
    return reply(Thing{});
  }

  std::map<std::string, Stored> things;
  std::vector<Thing> everMade;
  Duration lag = 40s;
  std::size_t room = 100;
  std::string locked;
  bool overdue = false;

 private:
  template <class T>
  static HttpResponse reply(const T& body) {
    return {200, {}, serialize(toJson(body))};
  }

  Thing shown(const Stored& stored) const {
    auto thing = stored.thing;
    thing.ready = stored.kind != "server" || now() >= stored.since + 5min;
    return thing;
  }

  HttpResponse list(const std::string& kind) const {
    std::vector<Thing> listing;
    for (const auto& [id, stored] : things) {
      if (stored.kind == kind && now() >= stored.since + lag) listing.push_back(shown(stored));
    }
    return reply(listing);
  }

  HttpResponse add(const std::string& kind, Thing thing) {
    for (const auto& [id, stored] : things) {
      if (!thing.token.empty() && stored.thing.token == thing.token) return reply(shown(stored));
      if (!thing.name.empty() && stored.thing.name == thing.name) return {409};
    }
    if (things.size() >= room) return {429};
    thing.id = fmt::format("{}-{}", kind, everMade.size() + 1);
    everMade.push_back(thing);
    return reply(shown(things[thing.id] = {kind, thing, now()}));
  }

  TemporaryDirectory directory;
};

TEST_F(Conformance, ASoundProviderPassesAndLeavesNothing) {
  EXPECT_EQ(complaints(document("env", "")), "");
  EXPECT_THAT(things, IsEmpty());
  // Six whole lives of three parts, and three that end at each part.
  EXPECT_EQ(everMade.size(), 6 * 3 + 3 * (1 + 2 + 3));
}

TEST_F(Conformance, WhatItMakesExpiresWhateverTheFileSays) {
  EXPECT_EQ(complaints(document("env", "", "destructionPolicy: never, protected: true")), "");
  EXPECT_THAT(things, IsEmpty());
  for (const auto& thing : everMade) {
    EXPECT_TRUE(thing.mark.terms->expires);
    EXPECT_FALSE(thing.mark.terms->hold);
  }
}

TEST_F(Conformance, ADependencyIsMadeOnceAndOutlivesItsTtl) {
  EXPECT_EQ(
      complaints(document("base", "", "ttl: 1h") + document("env", "name: 'on-${base.server}'")),
      "");
  EXPECT_THAT(things, IsEmpty());
  const auto ofBase = [](const Thing& thing) { return thing.mark.name.ends_with("/base"); };
  EXPECT_EQ(std::ranges::count_if(everMade, ofBase), 3);
  EXPECT_GT(now(), *everMade.front().mark.terms->expires);
  EXPECT_FALSE(overdue);
}

TEST_F(Conformance, ANeighbourThatFindsNoRoomIsNoFault) {
  room = 4;
  EXPECT_EQ(complaints(document("env", "")), "");
  EXPECT_THAT(things, IsEmpty());
}

TEST_F(Conformance, AListingMustKeepUpWithTheSettleWindow) {
  lag = 70s;
  EXPECT_THAT(complaints(document("env", "")),
              HasSubstr("check create: rule discoverable, part network"));
  EXPECT_THAT(things, IsEmpty());
}

TEST_F(Conformance, AProviderThatClaimsEverythingIsStoppedBeforeItCanActOnIt) {
  things["theirs"] = {"disk", {.id = "theirs", .mark = {.uid = "another"}}};
  EXPECT_THAT(complaints(document("env", "flaw: claimsAll")), HasSubstr("rule onlyOurs"));
  EXPECT_THAT(everMade, IsEmpty());
  EXPECT_EQ(things.size(), 1);
}

TEST_F(Conformance, WhatCannotBeRemovedIsNamed) {
  locked = "server";
  const auto text = complaints(document("env", ""));
  EXPECT_THAT(text, HasSubstr("rule nothingLeft, part server"));
  EXPECT_EQ(things.size(), 4);
  for (const auto& [id, stored] : things) {
    EXPECT_THAT(text, HasSubstr(fmt::format("left: {} {}:", stored.kind, id)));
  }
}

TEST_F(Conformance, AnObjectThatOnlyStatusStillSeesIsNamed) {
  const auto text = complaints(document("env", "flaw: onlyUnmarks"));
  EXPECT_THAT(text, HasSubstr("rule nothingLeft, part network"));
  EXPECT_THAT(things, Not(IsEmpty()));
  for (const auto& [id, stored] : things) EXPECT_THAT(text, HasSubstr("left: network " + id));
}

TEST_F(Conformance, ABadManifestOrPathIsReported) {
  EXPECT_THAT(complaints(document("env", "", "ttl: soon")), HasSubstr("manifest.yaml:3"));
  EXPECT_THAT(verify(TOY_PLUGIN, "absent.yaml").message(), HasSubstr("cannot read absent.yaml"));
  EXPECT_THAT(everMade, IsEmpty());
}

struct Flaw {
  const char* name;
  const char* complaint;
  const char* config = "";
};

void PrintTo(const Flaw& flaw, std::ostream* out) { *out << flaw.name; }

class Flawed : public Conformance, public testing::WithParamInterface<Flaw> {};

TEST_P(Flawed, FailsWithItsRuleAndLeavesNothing) {
  const auto& [name, complaint, config] = GetParam();
  EXPECT_THAT(complaints(document("env", fmt::format("flaw: {}, {}", name, config))),
              AllOf(HasSubstr(complaint), Not(HasSubstr("left:"))));
  EXPECT_THAT(things, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Toy, Flawed,
    testing::Values(
        Flaw{"marksAfterCreating", "create: rule markedAtCreation, part network"},
        Flaw{"secondDestroyFails", "destroy-again: rule idempotentDestroy, part network"},
        Flaw{"omits-server", "create: rule discoverable, part server"},
        Flaw{"omits-disk", "lose-state: rule discoverable, part disk"},
        Flaw{"needsAnId", "discover: rule discoverable, part network"},
        Flaw{"deniedIsAbsent", "denials: rule deniedIsNotAbsent, part disk"},
        Flaw{"deniedStatusIsAbsent", "denials: rule deniedIsNotAbsent, part network"},
        Flaw{"deniedDestroyIsAbsent", "denials: rule deniedIsNotAbsent, part network"},
        Flaw{"matchesByName", "lookalike: rule onlyOurs, part network"},
        Flaw{"findsByName", "lookalike: rule onlyOurs, part network"},
        Flaw{"claimsAll", "lookalike: rule onlyOurs, part network"},
        Flaw{"adoptsByName", "neighbour: rule onlyOurs, part server", "name: chosen"},
        Flaw{"plansAtRandom", "plan: rule stablePlan, part disk"},
        Flaw{"omitsOutput", "outputs: rule outputsFitSchema"},
        Flaw{"mistypesOutput", "outputs: rule outputsFitSchema"},
        Flaw{"omitsExpiry", "expiry: rule expiryInMark, part network"},
        Flaw{"skipsRetag", "expiry: rule expiryInMark, part network"},
        Flaw{"dropsToken", "repeat: rule noDuplicate, part network"},
        Flaw{"retriesByItself", "drop-replies: rule noDuplicate, part network"},
        Flaw{"takesSilenceForRefusal", "drop-replies: rule unansweredIsNotRefused, part network"}));

}  // namespace
}  // namespace bivy
