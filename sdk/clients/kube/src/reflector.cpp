#include <bivy/kube/reflector.hpp>

#include <set>

namespace bivy::kube {
namespace {

constexpr Duration kWatchLength = 5min;
constexpr Duration kShortestPause = 100ms;
constexpr Duration kLongestPause = 5s;

class Reflector {
 public:
  Reflector(const Client& client, const Type& type, const Query& query, const Observer& observer)
      : client_(client), type_(type), query_(query), observer_(observer) {}

  void run() {
    auto& host = client_.host();
    for (auto pause = kShortestPause; !host.cancelled(); host.pause(pause)) {
      const auto before = version_;
      const auto outcome = version_.empty() ? list() : watch();
      if (!outcome && observer_.failed && !host.cancelled()) observer_.failed(outcome.error());
      pause = version_ == before ? std::min(pause * 2, kLongestPause) : kShortestPause;
      if (!outcome) pause = std::max(pause, outcome.error().retryAfter.value_or(0s));
    }
  }

 private:
  struct Known {
    std::string uid;
    std::string version;
  };

  Result<> list() {
    std::set<Key> listed;
    const auto version =
        client_.forEach(type_, query_, [&](Json object) { listed.insert(see(std::move(object))); });
    if (!version) {
      if (version.error().code != kNotServed) return Failure(version.error());
      if (unserved_ && known_.empty()) return {};
      if (BIVY_TRY(client_.discover(type_.apiVersion, type_.kind))) return Failure(version.error());
    }
    unserved_ = !version;
    version_ = version.value_or("");
    for (auto entry = known_.begin(); entry != known_.end();) {
      const auto key = (entry++)->first;
      if (!listed.contains(key)) forget(key);
    }
    if (observer_.synced) observer_.synced();
    return {};
  }

  Result<> watch() {
    auto outcome =
        client_.watch(type_, query_, version_, kWatchLength, [&](Change change, Json object) {
          if (change == Change::Deleted) {
            forget(keyOf(object));
          } else {
            see(std::move(object));
          }
        });
    if (outcome || (outcome.error().code != kExpired && outcome.error().code != kNotServed)) {
      return outcome;
    }
    version_.clear();
    return {};
  }

  static Key keyOf(const Json& object) {
    return {textAt(object, "/metadata/namespace"), textAt(object, "/metadata/name")};
  }

  Key see(Json object) {
    auto key = keyOf(object);
    Known now{textAt(object, "/metadata/uid"), textAt(object, "/metadata/resourceVersion")};
    if (const auto old = known_.find(key); old != known_.end()) {
      if (old->second.version == now.version) return key;
      if (old->second.uid != now.uid) forget(key);
    }
    known_[key] = std::move(now);
    observer_.changed(std::move(object));
    return key;
  }

  void forget(const Key& key) {
    if (known_.erase(key) != 0) observer_.deleted(key);
  }

  const Client& client_;
  const Type& type_;
  const Query& query_;
  const Observer& observer_;
  std::map<Key, Known> known_;
  /// The version at which the next watch begins. It is empty while a listing is due.
  std::string version_;
  bool unserved_ = false;
};

}  // namespace

void reflect(const Client& client, const Type& type, const Query& query, const Observer& observer) {
  Reflector(client, type, query, observer).run();
}

}  // namespace bivy::kube
