// Random graphs under random faults and crashes. The cloud checks each call as it comes.

#include "tests/sim/world.hpp"

namespace bivy::sim {
namespace {

constexpr std::uint64_t kSeeds = 150;

class Storm : public World {
 public:
  explicit Storm(std::uint64_t seed) : World(seed) {}

  std::uint64_t roll(std::uint64_t sides) { return runtime.random() % sides; }

  /// Two resources, the second on top of the first. `version` changes some of their specs.
  std::string manifests(const std::vector<std::uint64_t>& shape, std::uint64_t version) {
    constexpr std::array kKinds{"plain", "token", "named"};
    std::array<std::vector<std::string>, 2> parts;
    for (const auto bits : shape) {
      const auto resource = bits % 2;
      auto& list = parts.at(resource);
      const auto key = [&](std::size_t index) { return fmt::format("r{}p{}", resource, index); };
      const auto needs =
          list.empty() || (bits >> 8) % 3 == 0 ? "" : key((bits >> 16) % list.size());
      list.push_back(fmt::format("{{key: {}, kind: {}, needs: [{}], spec: {{v: {}}}}}",
                                 key(list.size()), kKinds.at((bits >> 24) % 3), needs,
                                 (bits >> 32) % 2 * version));
    }
    return manifest("base", join(parts[0]), "ttl: 9d") +
           manifest("top", join(parts[1]), "dependsOn: [base]");
  }

  void beHostile() {
    cloud.lag = [this] { return roll(3) == 0 ? Duration(roll(kSettle.count())) : 0s; };
    cloud.fate = [this](const ModelCloud::Call& call) {
      constexpr std::array kFates{Fate::Throttled, Fate::Dropped, Fate::ReplyLost};
      return call.verb != "scope" && roll(5) == 0 ? kFates.at(roll(3)) : Fate::Normal;
    };
  }

  void runABitAndCrash() {
    runUntil([this, steps = roll(60)]() mutable { return steps-- == 0; });
    crash();
    if (roll(4) == 0) runtime.reboot();
  }
};

void weather(std::uint64_t seed) {
  Storm storm(seed);
  std::vector<std::uint64_t> shape(2 + storm.roll(7));
  std::ranges::generate(shape, [&] { return storm.runtime.random(); });
  storm.beHostile();

  for (auto crashes = 1 + storm.roll(5); crashes > 0; --crashes) {
    storm.startCreate(storm.manifests(shape, storm.roll(2)), {.replace = true});
    storm.runABitAndCrash();
  }
  if (storm.roll(2) == 0) {
    storm.create(storm.manifests(shape, 1), {.replace = true});
    ASSERT_EQ(storm.phase("top"), Phase::Ready);
    ASSERT_EQ(storm.cloud.ids().size(), shape.size());
  }

  if (storm.roll(4) == 0) {
    const std::array uids{storm.record("top").uid, storm.record("base").uid};
    storm.use(openMemoryStore());
    for (const auto& uid : uids) {
      for (int tries = 0; !storm.sweep({.uid = uid}).empty(); ++tries) ASSERT_LT(tries, 3);
    }
  } else {
    for (auto crashes = storm.roll(4); crashes > 0; --crashes) {
      storm.startDestroy("base");
      storm.runABitAndCrash();
    }
    storm.startDestroy("base");
    storm.resume();
    ASSERT_THAT(storm.store->listLive(std::nullopt), testing::IsEmpty());
  }
  ASSERT_THAT(storm.cloud.ids(), testing::IsEmpty());
}

TEST(Storm, NothingIsDoubledAndNothingIsLeft) {
  const char* asked = std::getenv("BIVY_SIM_SEEDS");
  const auto seeds = asked == nullptr ? kSeeds : std::stoull(asked);
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    weather(seed);
  }
}

}  // namespace
}  // namespace bivy::sim
