#include "plugins/aws/eks/api.hpp"

#include "plugins/aws/network.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

namespace bivy::eks::api {
namespace {

using aws::Session;
using aws::Xml;

struct AddonInfo {
  std::vector<AddonVersion> addonVersions;
};
BOOST_DESCRIBE_STRUCT(AddonInfo, (), (addonVersions))

/// EKS reports a role or subnet that has not reached it yet as a bad parameter.
bool isPropagationDelay(const Error& error, bool roleIsNew) {
  if (error.class_ != ErrorClass::Invalid) return false;
  const auto says = [&](std::string_view words) {
    return error.message.find(words) != std::string::npos;
  };
  if (says("does not exist"))
    return says("subnet") || (roleIsNew && (says("role") || says("Role")));
  return roleIsNew &&
         (says("Error in role params") || says("could not be assumed") ||
          says("Amazon EKS Managed Policies") || says("IAM role's policy must include") ||
          says("required service principals") || says("invalid principal") ||
          says("trust policy for the provided role is invalid") ||
          says("Misconfigured PodExecutionRole Trust Policy"));
}

Names listedIds(const Subnets& subnets, const PartRequest& request) {
  auto ids = subnets.borrowed;
  for (const auto& part : subnets.parts) ids.push_back(aws::idOf(request, part));
  return ids;
}

const std::string& idOf(const Xml& subnet) { return subnet.text("subnetId"); }
const std::string& zoneOf(const Xml& subnet) { return subnet.text("availabilityZone"); }

Result<std::vector<Xml>> subnetsOfVpc(Session& session, const std::string& vpc) {
  auto subnets = BIVY_TRY(aws::describeIn(session, aws::kSubnet, aws::kVpc, {vpc}));
  const auto zones = BIVY_TRY(aws::usableZones(session));
  std::erase_if(subnets,
                [&](const Xml& subnet) { return std::ranges::count(zones, zoneOf(subnet)) == 0; });
  if (subnets.empty()) {
    return invalidField("network.vpcId", fmt::format("there is no {} with subnets in {}", vpc,
                                                     session.client.identity().region));
  }
  std::ranges::sort(subnets, {}, idOf);
  return subnets;
}

Result<std::vector<Xml>> listedSubnets(Session& session, const Subnets& subnets, const Names& ids) {
  const bool byRange = subnets.vpcId && std::ranges::any_of(ids, isRange);
  const auto shown =
      BIVY_TRY(aws::describeIn(session, aws::kSubnet, byRange ? aws::kVpc : aws::kSubnet,
                               byRange ? Names{*subnets.vpcId} : ids));
  std::vector<Xml> inOrder;
  for (const auto& id : ids) {
    const auto subnet = std::ranges::find_if(
        shown, [&](const Xml& each) { return idOf(each) == id || each.text("cidrBlock") == id; });
    if (subnet == shown.end()) {
      return refuse(subnets.parts.empty() ? ErrorClass::Invalid : ErrorClass::Transient,
                    "there is no {} in {}", id, session.client.identity().region);
    }
    if (subnets.vpcId && subnet->text("vpcId") != *subnets.vpcId) {
      return invalidField("network.vpcId", fmt::format("{} is in {}", id, subnet->text("vpcId")));
    }
    inOrder.push_back(*subnet);
  }
  return inOrder;
}

}  // namespace

bool isOlder(const std::string& left, const std::string& right) {
  return ::strverscmp(left.c_str(), right.c_str()) < 0;
}

Result<std::vector<AddonVersion>> addonVersions(Session& session, const std::string& addon,
                                                const std::string& kubernetes) {
  const aws::RestCall call{"DescribeAddonVersions",
                           "GET",
                           {"addons", "supported-versions"},
                           "addons",
                           {{"addonName", addon}, {"kubernetesVersion", kubernetes}}};
  std::vector<AddonVersion> versions;
  for (auto& offer : BIVY_TRY(listIn<AddonInfo>(session, call))) {
    std::ranges::move(offer.addonVersions, std::back_inserter(versions));
  }
  std::ranges::sort(versions, isOlder, &AddonVersion::addonVersion);
  return versions;
}

bool fitsVersion(std::string_view version, std::string_view wanted) {
  if (wanted == "latest") return true;
  for (auto* each : {&version, &wanted}) {
    if (each->starts_with('v')) each->remove_prefix(1);
  }
  return version == wanted || (version.starts_with(wanted) &&
                               (version[wanted.size()] == '.' || version[wanted.size()] == '-'));
}

Result<std::string> chooseAddonVersion(Session& session, const std::string& addon,
                                       const std::string& wanted, const std::string& kubernetes) {
  const auto offered = BIVY_TRY(addonVersions(session, addon, kubernetes));
  if (offered.empty()) {
    return invalidField("name", fmt::format("EKS has no add-on {} for Kubernetes {} in {}", addon,
                                            kubernetes, session.client.identity().region));
  }
  const auto isDefault = [&](const Compatibility& each) {
    return each.defaultVersion && each.clusterVersion == kubernetes;
  };
  for (const auto& [version, compatibilities] : std::views::reverse(offered)) {
    if (wanted.empty() ? std::ranges::any_of(compatibilities, isDefault)
                       : fitsVersion(version, wanted)) {
      return version;
    }
  }
  if (wanted.empty()) return "";
  return invalidField("version",
                      fmt::format("EKS has no {} of {} for Kubernetes {}; the newest is {}", wanted,
                                  addon, kubernetes, offered.back().addonVersion));
}

void setMember(JsonObject& object, std::string_view path, Json value) {
  if (value.is_null()) return;
  const auto dot = path.find('.');
  if (dot == std::string_view::npos) {
    object[path] = std::move(value);
    return;
  }
  auto& inner = object.emplace(path.substr(0, dot), JsonObject{}).first->value();
  setMember(inner.as_object(), path.substr(dot + 1), std::move(value));
}

std::optional<Time> timeOf(const Json& timestamp) {
  if (timestamp.is_string()) return parseTime(timestamp.get_string());
  if (!timestamp.is_number()) return std::nullopt;
  return Time(Duration(std::llround(timestamp.to_number<double>() * 1000)));
}

std::optional<Time> Cluster::created() const { return timeOf(createdAt); }

std::string reasonOf(const Object& object) {
  Names issues;
  for (const auto& [code, message] : object.health.issues) {
    issues.push_back(fmt::format("{}: {}", code, message));
  }
  return issues.empty() ? object.status : fmt::to_string(fmt::join(issues, "; "));
}

Observation observe(const Object& object, const std::string& id) {
  const auto& status = object.status;
  if (status == "ACTIVE" || status == "UPDATING") return {Presence::Ready, id};
  if (status == "DELETING") return {Presence::Deleting, id};
  const bool failed = status.ends_with("FAILED") || status == "DEGRADED";
  return {failed ? Presence::Failed : Presence::Pending, id, {}, reasonOf(object)};
}

Result<Observation> afterFailedCreate(Error error, const std::optional<aws::RoleRef>& role,
                                      const std::function<Result<Observation>()>& look,
                                      std::string_view advice) {
  if (error.class_ == ErrorClass::InUse) {
    return aws::resolveNameClash(std::move(error), look(), advice);
  }
  if (isPropagationDelay(error, role && !role->part.empty())) error.class_ = ErrorClass::Transient;
  return Failure(std::move(error));
}

Result<std::vector<Xml>> describeSubnets(Session& session, const Subnets& subnets,
                                         const PartRequest& request) {
  const auto ids = listedIds(subnets, request);
  auto chosen = BIVY_TRY(ids.empty() && subnets.vpcId ? subnetsOfVpc(session, *subnets.vpcId)
                                                      : listedSubnets(session, subnets, ids));
  std::erase_if(chosen, [&](const Xml& subnet) {
    return (subnets.isPublic && *subnets.isPublic != isPublic(subnet)) ||
           (!subnets.zones.empty() && std::ranges::count(subnets.zones, zoneOf(subnet)) == 0);
  });
  for (const auto& zone : subnets.zones) {
    if (std::ranges::count(chosen, zone, zoneOf) > 0) continue;
    return refuse(ErrorClass::Invalid, "the network has no subnet for it in {}; {}", zone,
                  subnets.parts.empty() ? "choose another zone"
                                        : "list that zone in network.availabilityZones");
  }
  if (chosen.empty() && subnets.isPublic) {
    return refuse(ErrorClass::Invalid, "no subnet of the network is {}; name subnets by their ids",
                  *subnets.isPublic ? "public" : "private");
  }
  return chosen;
}

Result<Json> subnetIds(Session& session, const Subnets& subnets, const PartRequest& request) {
  if (!subnets.parts.empty() && subnets.zones.empty()) return toJson(listedIds(subnets, request));
  JsonArray ids;
  for (const auto& subnet : BIVY_TRY(describeSubnets(session, subnets, request))) {
    ids.emplace_back(idOf(subnet));
  }
  return ids;
}

}  // namespace bivy::eks::api
