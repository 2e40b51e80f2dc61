// An instance, and the search for a type and a subnet that have room for it.
//
// A client token cannot keep that search from launching twice: it holds in one zone and for one
// request, and which request went unanswered dies with the process. So this kind says that it takes
// no token. The engine then repeats an unanswered create only once reads have proven that nothing
// bears its mark, and the mark is the same for every choice. Each create sends one request, and
// only EC2's refusal of it moves the search on.

#include "plugins/aws/compute.hpp"
#include "plugins/ec2/launch.hpp"

#include <bivy/encoding.hpp>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

namespace bivy::ec2 {
namespace {

using aws::Session;

/// How long a profile, subnet, group or cluster may take to show before it counts as a mistake.
constexpr Duration kPropagationTimeout = 2min;

/// Nothing was launched, though some of these come as a server error, and another choice may work.
bool meansNoRoom(const Error& error) {
  constexpr std::array<std::string_view, 11> kCodes{"InsufficientInstanceCapacity",
                                                    "InsufficientCapacity",
                                                    "InsufficientHostCapacity",
                                                    "InsufficientVolumeCapacity",
                                                    "InsufficientFreeAddressesInSubnet",
                                                    "UnfulfillableCapacity",
                                                    "Unsupported",
                                                    "SpotMaxPriceTooLow",
                                                    "MaxSpotInstanceCountExceeded",
                                                    "VcpuLimitExceeded",
                                                    "InstanceLimitExceeded"};
  return std::ranges::find(kCodes, error.code) != kCodes.end();
}

/// The region lacks the type, or the type cannot run the image. Another type may work.
bool meansWrongType(const Error& error) {
  return error.code == "InvalidParameterValue" &&
         (error.message.find("instance types do not exist") != std::string::npos ||
          error.message.find("does not match the architecture") != std::string::npos);
}

bool mayBeTooNew(const Error& error) {
  return aws::isNotFound(error) ||
         (error.code == "InvalidParameterValue" &&
          (error.message.find("IAM Instance Profile") != std::string::npos ||
           error.message.find("no associated IAM Roles") != std::string::npos));
}

/// Whether EC2's reason for ending an instance is one that it gives for a launch that failed.
bool failedToLaunch(const std::string& reason) {
  constexpr std::array<std::string_view, 5> kEndsOfLife{
      "Client.UserInitiated", "Client.InstanceInitiated", "Client.InstanceTerminated",
      "Server.SpotInstance", "Server.Scheduled"};
  return !reason.empty() &&
         std::ranges::none_of(kEndsOfLife, [&](auto code) { return reason.starts_with(code); });
}

std::string nameOf(const Choice& choice) {
  return choice.instanceType + (choice.subnetId.empty() ? "" : " in " + choice.subnetId);
}

/// How far a part has come. Losing it only starts the search again.
struct Search {
  std::size_t choice = 0;
  int spentTokens = 0;
  std::optional<Time> waitingSince;
};

class Instance final : public sdk::Kind<Session, InstanceSpec> {
  KindInfo info() const override {
    return {
        .name = aws::kInstanceKind, .takesToken = false, .retaggable = true, .typicalTime = 40s};
  }

  Result<Observation> create(Session& session, const InstanceSpec& spec,
                             const CreateRequest& request) const override {
    auto search = takeSearch(request.token);
    auto outcome = launch(session, spec, request, search);
    if (outcome) {
      noteStarting(*outcome);
      return outcome;
    }

    auto& error = outcome.error();
    if (mayBeTooNew(error)) {
      const auto now = session.client.host().now();
      search.waitingSince = search.waitingSince.value_or(now);
      const bool mayShowYet = now - *search.waitingSince < kPropagationTimeout;
      error.class_ = mayShowYet ? ErrorClass::Transient : ErrorClass::Invalid;
    }
    if (error.retryable()) keepSearch(request.token, search);
    return outcome;
  }

  static Result<Observation> launch(Session& session, const InstanceSpec& spec,
                                    const CreateRequest& request, Search& search) {
    const auto prepared = BIVY_TRY(Launch::prepare(session, spec, request.mark));
    const auto choices = prepared.choices();
    const auto& choice = choices.at(search.choice);
    auto params = prepared.params(choice);
    // The same request gets the same token, which catches a call that lands very late. Any other,
    // as after the image's parameter has moved on, gets its own.
    params.emplace("ClientToken",
                   sha256Hex(fmt::format("{} {} {}", request.token, search.spentTokens,
                                         aws::encodeParams(params))));
    const auto reply = session.client.query(aws::kEc2, "RunInstances", std::move(params));
    if (reply) {
      auto observation = aws::observeInstance(reply->at("instancesSet/item"));
      if (!observation.id.empty()) return observation;
      return fail(ErrorClass::Transient, "ec2:RunInstances: the reply has no id");
    }

    auto error = reply.error();
    if (error.code == "IdempotentInstanceTerminated") {
      // It was made, and has been gone for so long that reads no longer show it.
      ++search.spentTokens;
      error.class_ = ErrorClass::Transient;
    } else if (meansNoRoom(error) || meansWrongType(error)) {
      const bool more = ++search.choice < choices.size();
      error.class_ = more ? ErrorClass::Transient : ErrorClass::Quota;
      error.refused = true;
      error.message = fmt::format(
          "{} {}, {}: {}", meansNoRoom(error) ? "no room for" : "cannot launch", nameOf(choice),
          more ? "so " + nameOf(choices[search.choice]) + " is next"
               : "and no other type or subnet is left to try",
          error.message);
    }
    return Failure(std::move(error));
  }

  Result<Observation> status(Session& session, const InstanceSpec& /*spec*/,
                             const StatusRequest& request) const override {
    auto seen = BIVY_TRY(request.id.empty() ? aws::instanceStatus(session, request)
                                            : observeKnown(session, request.id));
    noteStarting(seen);
    return seen;
  }

  /// An instance that ends while it starts has failed. One that ends later is absent.
  Result<Observation> observeKnown(Session& session, const std::string& id) const {
    for (const auto& instance : BIVY_TRY(aws::describeInstances(session, "instance-id", id))) {
      if (instance.text("instanceId") != id) continue;
      auto seen = aws::observeInstance(instance);
      const auto& state = instance.text("instanceState/name");
      if ((state == "shutting-down" || state == "terminated") && !isStarting(id) &&
          !failedToLaunch(instance.text("stateReason/message"))) {
        seen.state = Presence::Absent;
      }
      return seen;
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    return aws::listInstances(session, uid);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return aws::terminateInstance(session, request.id);
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    return aws::retagInstance(session, request);
  }

  void noteStarting(const Observation& seen) const {
    const std::scoped_lock lock(mutex_);
    if (seen.state == Presence::Pending) {
      starting_.insert(seen.id);
    } else {
      starting_.erase(seen.id);
    }
  }

  bool isStarting(const std::string& id) const {
    const std::scoped_lock lock(mutex_);
    return starting_.contains(id);
  }

  Search takeSearch(const std::string& token) const {
    const std::scoped_lock lock(mutex_);
    const auto entry = searches_.extract(token);
    return entry ? entry.mapped() : Search{};
  }

  void keepSearch(const std::string& token, const Search& search) const {
    const std::scoped_lock lock(mutex_);
    searches_[token] = search;
  }

  mutable std::mutex mutex_;
  /// The searches under way, by the token of their part's attempt.
  mutable std::map<std::string, Search> searches_;
  /// The ids that were last seen pending. After a kill, only EC2's reason tells a failed launch.
  mutable std::set<std::string> starting_;
};

}  // namespace

std::unique_ptr<sdk::Removable<Session>> instanceKind() { return std::make_unique<Instance>(); }

}  // namespace bivy::ec2
