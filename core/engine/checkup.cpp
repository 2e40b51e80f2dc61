#include "core/engine/checkup.hpp"

#include "core/lifecycle/scope_check.hpp"
#include "core/model/text.hpp"

namespace bivy {
namespace {

constexpr std::size_t kUidDigits = 32;

std::string adviceFor(const Error& error) {
  if (error.retryable()) return "check the network, the proxy variables and the endpoint";
  if (error.code == kBadCredentials) return "get valid credentials";
  return error.class_ == ErrorClass::Denied ? "get that permission" : "";
}

CheckResult problem(std::string check, const Error& error) {
  return {std::move(check), Severity::Problem,
          error.code == kBadCredentials ? error.message : error.summary(), adviceFor(error)};
}

CheckResult checkClock(Time cloud, Time ours) {
  const auto offset = clockOffset(cloud, ours);
  if (offset == 0s) {
    return {"clock", Severity::Ok,
            fmt::format("within {} of the cloud's", formatDuration(kClockTolerance))};
  }
  return {"clock", Severity::Warning,
          fmt::format("this machine is {} {} the cloud", formatDuration(std::chrono::abs(offset)),
                      offset > 0s ? "behind" : "ahead of"),
          "turn on time synchronisation; bivy goes by the cloud's time, but other tools may not"};
}

/// Lists a uid that owns nothing, as the last step of every destroy does.
std::vector<CheckResult> checkListings(Provider& provider, const Scope& scope, Runtime& runtime) {
  const auto uid = randomHex([&runtime] { return runtime.random(); }, kUidDigits);
  const auto listing = provider.call(
      DiscoverRequest{.scope = scope, .uid = uid, .journal = std::vector<KnownPart>()}, {});
  if (!listing) return {problem("listing", listing.error())};
  if (listing->unlisted.empty()) return {{"listing", Severity::Ok, "every kind can be listed"}};

  std::vector<CheckResult> results;
  for (const auto& each : listing->unlisted) {
    // One call may serve several kinds.
    if (std::ranges::count(results, each.error.summary(), &CheckResult::message) > 0) continue;
    auto& added = results.emplace_back(problem("listing: " + each.kind, each.error));
    added.advice += added.advice.empty() ? "" : "; ";
    added.advice += "no destroy can finish without this listing";
  }
  return results;
}

}  // namespace

Checkup checkProvider(Provider& provider, const StringMap& access, Runtime& runtime) {
  const auto scope = provider.call(ScopeRequest{access}, {});
  if (!scope) return {.results = {problem("credentials", scope.error())}};

  const auto cloudTime = provider.cloudTime(*scope);
  Checkup checkup{.reached = true, .remote = cloudTime.has_value()};
  auto& results = checkup.results;
  results.push_back({cloudTime ? "credentials" : "scope", Severity::Ok,
                     (cloudTime ? "they lead to " : "") + describeIdentity(scope->identity)});
  if (cloudTime) results.push_back(checkClock(*cloudTime, runtime.now().wall));
  std::ranges::move(checkListings(provider, *scope, runtime), std::back_inserter(results));

  auto own = provider.diagnose({*scope}, {});
  if (!own) own = Diagnosis{{problem("provider", own.error())}};
  std::ranges::move(own->findings, std::back_inserter(results));
  return checkup;
}

}  // namespace bivy
