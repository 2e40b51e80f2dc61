#pragma once

// Drives the built plugin through its C table, on a root in a temporary folder.

#include <bivy/abi.h>
#include <bivy/messages.hpp>
#include <bivy/wire.hpp>

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bivy::local {

namespace fs = std::filesystem;

inline constexpr const char* kUid = "3fa85f64-5717-4562-b3fc-2c963f66afa6";
inline constexpr const char* kOtherUid = "9c1185a5-c5e9-4c54-a123-08977ee8f548";

/// The value, or the end of the test.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().text());
  return *std::move(result);
}

/// The error, or the end of the test.
template <class T>
Error errorOf(const Result<T>& result) {
  if (result) throw std::runtime_error("the call succeeded");
  return result.error();
}

/// Polls until `condition` holds, or ends the test.
void waitUntil(const std::function<bool()>& condition);

std::string contentOf(const fs::path& file);
void writeFile(const fs::path& file, const std::string& text);
std::vector<std::string> namesIn(const fs::path& folder);

fs::path builtPlugin();
const bivy_plugin* loadPlugin(const fs::path& file);

/// Moves the clock that the plugin sees.
void advanceClock(Duration duration);

class LocalTest : public testing::Test {
 protected:
  LocalTest();
  ~LocalTest() override;

  template <class Request>
  static Result<typename Request::Reply> call(bivy_verb verb, const Request& request) {
    wire::Received reply;
    const auto status = verb(nullptr, wire::borrow(serialize(toJson(request))), reply.out());
    return wire::read<typename Request::Reply>(status, reply);
  }

  Result<Scope> scopeFor(StringMap access) const;
  Result<Plan> plan(const JsonObject& config) const;
  /// The first attempt at each part of the plan, in an order that meets their needs.
  std::vector<PartRequest> partsOf(const JsonObject& config, const std::string& uid = kUid) const;

  Result<Observation> create(const PartRequest& part) const;
  Observation status(const PartRequest& part, const std::string& id = {}) const;
  /// Waits until the part is no longer `Pending`.
  Observation settled(const PartRequest& part) const;
  /// Makes every part, and returns the last once it has settled.
  Observation createAll(const std::vector<PartRequest>& parts) const;

  Discovery discover(const std::optional<std::string>& uid = kUid) const;
  Result<Removal> destroyStep(const ObjectRef& target, const std::string& uid = kUid) const;
  /// Repeats the step until `Absent`, hurrying the clock.
  void destroy(const ObjectRef& target, const std::string& uid = kUid) const;
  /// Destroys what `discover` finds, in the order that it gives.
  void sweep(const std::optional<std::string>& uid = kUid) const;

  const bivy_plugin* plugin;
  fs::path sandbox;
  fs::path root;
  /// The directory of `kUid`.
  fs::path directory;
  /// A folder beside the root, holding `precious.txt`.
  fs::path outside;
  Scope scope;
};

}  // namespace bivy::local
