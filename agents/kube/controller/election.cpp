#include "agents/kube/controller/election.hpp"

namespace bivy::pods {
namespace {

/// The API server wants exactly six decimals.
std::string microTime(Time time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:.19}.{:03}000Z", formatTime(whole), (time - whole).count());
}

}  // namespace

Election::Election(const kube::Client& client, const Clock& clock, const Settings& settings,
                   std::string identity)
    : client_(client),
      clock_(clock),
      key_{settings.home, "bivy-controller"},
      lease_(settings.lease),
      identity_(std::move(identity)) {}

Result<> Election::step() {
  const auto [wall, began] = clock_.now();
  if (renewedAt_ && began < *renewedAt_ + lease_ / 4) return {};

  const auto stored = BIVY_TRY(client_.find(kube::kLeases, key_)).value_or(Json());
  if (stored != seen_) {
    seen_ = stored;
    seenAt_ = clock_.now().boot;
  }
  const auto holder = kube::textAt(stored, "/spec/holderIdentity");
  const bool ours = holder == identity_;
  if (!ours && renewedAt_) {
    leadsUntil_ = Instant();
    deposed_ = true;
    return {};
  }
  if (!ours && !holder.empty() &&
      began < seenAt_ + readAt<int>(stored, "/spec/leaseDurationSeconds") * 1s) {
    return {};
  }

  kube::Metadata metadata{key_.namespace_, key_.name};
  metadata.resourceVersion = kube::textAt(stored, "/metadata/resourceVersion");
  const JsonObject spec{
      {"holderIdentity", identity_},
      {"leaseDurationSeconds", std::chrono::ceil<std::chrono::seconds>(lease_).count()},
      {"acquireTime", ours ? kube::valueAt(stored, "/spec/acquireTime") : Json(microTime(wall))},
      {"renewTime", microTime(wall)},
      {"leaseTransitions",
       readAt<int>(stored, "/spec/leaseTransitions") + (ours || stored.is_null() ? 0 : 1)}};
  seen_ = BIVY_TRY(save(client_, kube::kLeases, metadata, {{"spec", spec}}));
  renewedAt_ = began;
  leadsUntil_ = began + lease_ * 3 / 4;
  return {};
}

void Election::resign() {
  if (!leading()) return;
  leadsUntil_ = Instant();
  seen_.at("spec").as_object().erase("holderIdentity");
  std::ignore = client_.update(kube::kLeases, seen_);  // On failure the Lease expires.
}

}  // namespace bivy::pods
