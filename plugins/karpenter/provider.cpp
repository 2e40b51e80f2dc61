#include "plugins/aws/provider.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/karpenter/plan.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::karpenter {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/karpenter/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/karpenter/outputs.schema.json.inc"
    ;

constexpr std::array kGuestKinds{eks::kNodeGroup, eks::kAddon, eks::kAccessEntry,
                                 eks::kPodIdentity};

/// Kinds that go at the same time.
using Stage = std::vector<std::string>;

const Stage kLaunched{aws::kInstanceKind, eks::kLaunchTemplate, "volume",
                      aws::kNetworkInterface.kind};

/// Two orders of removal, so that a controller that must stay holds up no node of ours. The roles
/// end both, as they bear the terms and name the cluster.
const std::array<std::vector<Stage>, 2> kOrders{
    {{{kPlaceholder}, {kNodePool}, {kNodeClass}, {aws::kInstanceProfile}, kLaunched, {aws::kRole}},
     {{kPlaceholder},
      {kNodePool},
      {kNodeClass},
      {kController},
      {eks::kObject},
      {aws::kInlinePolicy},
      {eks::kPodIdentity, eks::kAddon, eks::kAccessEntry, eks::kOidcProvider, kEventRule,
       kKarpentersProfile},
      {eks::kNodeGroup, kQueue},
      {kSystemTemplate},
      {aws::kRole}}}};

/// The engine orders only what is listed, so a part of the journal alone is named from both sides.
void order(Found& found) {
  for (const auto& stages : kOrders) {
    const auto own = std::ranges::find_if(
        stages, [&](const Stage& stage) { return std::ranges::count(stage, found.kind) > 0; });
    if (own == stages.end()) continue;
    for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
      if (stage == own) continue;
      for (const auto& kind : *stage) (stage < own ? found.after : found.before).push_back({kind});
    }
  }
  // A controller that is still stopping would make its Lease again, for as long as it may.
  if (found.id.ends_with(kLease)) found.after.push_back({eks::kObject});
}

/// What Karpenter launched has the terms that the class was made with. They count only once no part
/// is left whose terms are kept up to date.
void dropStaleTerms(std::vector<Found>& listing) {
  std::set<std::string> upToDate;
  for (const auto& found : listing) {
    if (found.kind == aws::kRole || found.kind == aws::kInstanceProfile) {
      upToDate.insert(found.mark.uid);
    }
  }
  for (auto& found : listing) {
    if (std::ranges::count(kLaunched, found.kind) == 0) continue;
    found.unmarked = true;
    if (upToDate.contains(found.mark.uid)) found.mark.terms.reset();
  }
}

void addGuests(Discovery& discovery, aws::Session& session, const aws::UidFilter& uid) {
  const auto addAll = [&]() -> Result<> {
    auto clusters = BIVY_TRY(eks::borrowedClusters(session, uid));
    // Terminated instances outlast the roles, and lead to an entry that was handed over late.
    for (const auto& each : BIVY_TRY(aws::markedInstances(session, uid))) {
      clusters.insert(aws::valueOf(aws::ec2Tags(each.object), kClusterTag));
    }
    clusters.erase("");
    for (const auto& cluster : clusters) {
      std::ranges::move(BIVY_TRY(eks::listGuests(session, cluster, uid)),
                        std::back_inserter(discovery.found));
    }
    return {};
  };
  const auto added = addAll();
  if (added) return;
  for (const char* kind : kGuestKinds) discovery.unlisted.push_back({kind, added.error()});
}

eks::ObjectKinds objectKinds() {
  auto kinds = poolKinds();
  std::ranges::move(controllerKinds(), std::back_inserter(kinds));
  return kinds;
}

class KarpenterProvider final : public aws::AwsProvider<Config> {
 public:
  KarpenterProvider() : AwsProvider("karpenter") {
    for (const auto family :
         {guardedIamKinds, keyPolicyKinds, sharedGuestKinds, eventKinds, launchedKinds}) {
      for (auto& kind : family()) add(std::move(kind));
    }
    add(std::make_unique<eks::PathlessRole>());
    for (auto& kind : objectKinds()) add(withCredentials(std::move(kind)));
  }

  Result<Description> describe() const override {
    return describeWith("Karpenter on an EKS cluster, and a pool of its nodes", kConfigSchema,
                        kOutputsSchema);
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    if (!request.scope) return makePlan(config, request);
    auto session = BIVY_TRY(open(host, *request.scope));
    return makePlan(config, request, &session);
  }

  Result<Discovery> discover(aws::Session& session, const aws::UidFilter& uid) override {
    auto discovery = BIVY_TRY(AwsProvider::discover(session, uid));
    addGuests(discovery, session, uid);
    eks::addObjects(discovery, session, uid, objectKinds());
    dropStaleTerms(discovery.found);
    std::ranges::for_each(discovery.found, order);
    return discovery;
  }

  Result<Diagnosis> diagnose(aws::Session& session) override {
    auto diagnosis = BIVY_TRY(AwsProvider::diagnose(session));
    diagnosis.findings.push_back(checkHelm(session.client.host()));
    return diagnosis;
  }
};

}  // namespace
}  // namespace bivy::karpenter

BIVY_EXPORT_PROVIDER(bivy::karpenter::KarpenterProvider)
