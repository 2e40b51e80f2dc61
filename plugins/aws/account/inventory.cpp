#include "plugins/aws/account/inventory.hpp"

#include "plugins/aws/account/sightings.hpp"
#include "plugins/aws/eks/members.hpp"
#include "plugins/aws/tag_list.hpp"

#include <array>

namespace bivy::aws {
namespace {

constexpr std::string_view kAnchorType = "ssm:parameter";

// These lists hold the beginnings of types.
// clang-format off

/// The tagging API lists these long after their deletion, so they do not show that a resource exists.
constexpr std::array kLingering = std::to_array<std::string_view>({
    "cloudformation:", "ec2:elastic-ip", "ec2:fleet", "ec2:instance", "ec2:natgateway",
    "ec2:network-interface", "ec2:security-group-rule", "ec2:spot-instance", "ec2:volume", "ecs:",
    "eks:", "kms:", "secretsmanager:"});

/// These are free, are billed only by use, or are priced by `addUsage`. Any other has no price.
constexpr std::array kWithoutOwnCharge = std::to_array<std::string_view>({
    "autoscaling:", "cloudformation:", "ec2:dhcp-options", "ec2:egress-only-internet-gateway",
    "ec2:elastic-ip", "ec2:fleet", "ec2:instance", "ec2:internet-gateway", "ec2:key-pair",
    "ec2:launch-template", "ec2:natgateway", "ec2:network-acl", "ec2:network-interface",
    "ec2:route-table", "ec2:security-group", "ec2:spot-instance", "ec2:subnet", "ec2:volume",
    "ecs:cluster", "ecs:task-definition", "eks:access-entry", "eks:addon", "eks:cluster",
    "eks:nodegroup", "eks:podidentityassociation", "elasticloadbalancing:", "events:", "lambda:",
    "logs:", "rds:cluster-pg", "rds:pg", "rds:subgrp", "sns", "sqs", kAnchorType});
// clang-format on

template <class Beginnings>
bool isOneOf(std::string_view type, const Beginnings& beginnings) {
  return std::ranges::any_of(beginnings, [&](auto start) { return type.starts_with(start); });
}

struct TagMapping {
  std::string ResourceARN;
  TagList Tags;
};
BOOST_DESCRIBE_STRUCT(TagMapping, (), (ResourceARN, Tags))

TaggedObject toObject(const TagMapping& mapping) {
  const auto [service, resource] = splitArn(mapping.ResourceARN);
  const auto end = resource.find_first_of("/:");
  if (end == std::string_view::npos) {
    return {std::string(service), std::string(resource), byKey(mapping.Tags)};
  }
  return {fmt::format("{}:{}", service, resource.substr(0, end)),
          std::string(resource.substr(end + 1)), byKey(mapping.Tags)};
}

Authority authorityOf(std::string_view type, const Tags& tags, const Mark& mark) {
  if (!tags.contains(kExpiresTag)) return Authority::None;
  const bool copied = tags.contains(kRegionTag) || type == "eks:access-entry" ||
                      (mark.provider == eks::kKarpenterProvider && !type.starts_with("iam:"));
  return copied ? Authority::First : Authority::Rewritten;
}

/// Reads may lag, so of two marks with equal authority a hold counts, and then the later expiry.
auto rankOf(Authority authority, const Mark& mark) {
  return std::tuple(authority, mark.terms->hold, mark.terms->expires.value_or(Time::max()),
                    mark.origin.has_value());
}

void addTagged(Sightings& sightings, const TaggedObject& object) {
  const auto& [type, id, tags] = object;
  // One region lists the IAM objects of all.
  if (type.starts_with("iam:")) return;
  auto* owner = sightings.add(type, tags, !isOneOf(type, kLingering));
  if (owner == nullptr) return;
  if (type == "ec2:vpc") {
    sightings.vpcs[id] = owner;
    if (tags.contains(eks::kClusterNameTag))
      sightings.clusterNames.insert(tags.at(eks::kClusterNameTag));
  } else if (type == "eks:cluster") {
    sightings.clusterNames.insert(id);
  } else if (type == "eks:nodegroup") {
    sightings.nodeGroups[id.substr(0, id.rfind('/'))] = owner;
  } else if (!isOneOf(type, kWithoutOwnCharge)) {
    owner->usage.push_back({Product::Other, type});
  }
}

/// Reads a role or profile of each resource whose terms nothing else has shown.
Result<> addIam(Session& session, IamIndex& iam, Time since, Sightings& sightings) {
  for (const auto& [region, uid, name, isRole] : BIVY_TRY(iam.entries(session, since))) {
    if (region != session.client.identity().region) continue;
    if (const auto seen = sightings.resources.find(uid);
        seen != sightings.resources.end() && seen->second.authority == Authority::Rewritten) {
      seen->second.exists = true;
      continue;
    }
    const auto object = BIVY_TRY(isRole ? getRole(session, name) : getProfile(session, name));
    sightings.add(isRole ? "iam:role" : "iam:instance-profile", iamTags(object), true);
  }
  return {};
}

Result<std::vector<IamIndex::Entry>> listIam(Session& session) {
  std::vector<IamIndex::Entry> entries;
  for (const bool isRole : {true, false}) {
    const auto list = isRole ? rolesUnder : profilesUnder;
    for (const auto& object : BIVY_TRY(list(session, kIamFolder))) {
      const std::string_view folder = kIamFolder;
      const auto& path = object.text("Path");
      if (!path.starts_with(folder)) continue;
      const auto [region, rest] = splitId(path.substr(folder.size()));
      entries.push_back({region, splitId(rest).first,
                         object.text(isRole ? "RoleName" : "InstanceProfileName"), isRole});
    }
  }
  return entries;
}

}  // namespace

Result<std::vector<TaggedObject>> taggedObjects(Session& session, JsonObject filter) {
  filter["ResourcesPerPage"] = 100;
  const Json listed =
      BIVY_TRY(session.client.jsonAll(kTagging, "GetResources", filter, "ResourceTagMappingList"));
  std::vector<TaggedObject> objects;
  std::ranges::transform(BIVY_TRY(fromJson<std::vector<TagMapping>>(listed)),
                         std::back_inserter(objects), toObject);
  return objects;
}

Sighting* Sightings::add(std::string_view type, const Tags& tags, bool exists) {
  auto mark = anyMarkIn(tags);
  if (!mark) return nullptr;
  auto& sighting = resources[mark->uid];
  const auto authority = authorityOf(type, tags, *mark);
  sighting.exists |= exists;
  sighting.hasAnchor |= type == kAnchorType && authority == Authority::Rewritten;
  if (tags.contains(kRegionTag)) sighting.homeRegion = tags.at(kRegionTag);
  if (sighting.mark.uid.empty() ||
      rankOf(authority, *mark) > rankOf(sighting.authority, sighting.mark)) {
    sighting.mark = *std::move(mark);
    sighting.authority = authority;
  }
  return &sighting;
}

Result<std::vector<IamIndex::Entry>> IamIndex::entries(Session& session, Time since) {
  const auto& identity = session.client.identity();
  const std::tuple wanted(identity.account, identity.assumeRole, since);
  const std::lock_guard lock(mutex_);
  if (std::exchange(readFor_, wanted) != wanted) entries_ = listIam(session);
  return entries_;
}

Result<Inventory> takeInventory(Session& session, IamIndex& iam, const InventoryRequest& request) {
  const auto& region = session.client.identity().region;
  const JsonObject marked{{"Key", kUidTag}};
  Sightings sightings;
  for (const auto& object :
       BIVY_TRY(taggedObjects(session, {{"TagFilters", JsonArray{Json(marked)}}}))) {
    addTagged(sightings, object);
  }

  Inventory inventory;
  if (const auto read = addIam(session, iam, request.since, sightings); !read) {
    inventory.unlisted.push_back({kRole, read.error()});
  }
  const auto isWanted = [&](const auto& entry) {
    return std::ranges::count(request.providers, entry.second.mark.provider) > 0;
  };
  if (std::ranges::none_of(sightings.resources, isWanted)) return inventory;

  PriceList prices(session.client.host(), region, [&] { return session.client; });
  const auto measured = addUsage(session, prices, sightings);
  if (!measured) inventory.unlisted.push_back({"usage", measured.error()});
  for (auto& entry : sightings.resources) {
    auto& [mark, authority, homeRegion, hasAnchor, exists, usage] = entry.second;
    if (!isWanted(entry)) continue;
    if (!exists && measured) {
      // What may have been deleted counts only if the resource's own region shows that it lives.
      if (homeRegion.empty() || homeRegion == region || usage.empty()) continue;
      mark.terms.reset();
    }
    if (!measured) usage.push_back({Product::Other, "what could not be read"});
    auto charges = prices.chargesFor(usage);
    if (charges.empty()) charges.push_back({"nothing that is billed by the hour", 0.0});
    inventory.entries.push_back({mark, homeRegion == region ? "" : homeRegion,
                                 hasAnchor || !homeRegion.empty(), std::move(charges)});
  }
  inventory.notices = prices.notices();
  return inventory;
}

}  // namespace bivy::aws
