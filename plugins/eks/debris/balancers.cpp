// What Services and Ingresses come to: load balancers and target groups.

#include "plugins/eks/debris/calls.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

constexpr std::size_t kMostTagQueries = 20;

Names valuesIn(const Xml& object, std::string_view list) {
  Names values;
  for (const auto& member : object.items(list)) values.push_back(member.value);
  return values;
}

/// This makes further calls, which read the objects' tags.
Result<Suspects> suspectsIn(Session& session, const ElbType& type,
                            const std::vector<Xml>& objects) {
  auto tags = BIVY_TRY(tagsByKey(session, type, objects));

  Suspects suspects;
  for (const auto& object : objects) {
    const auto& name = object.text(type.keyElement);
    const OriginTags claims(tags[name]);
    const bool made = claims.made || tags[name].contains("kubernetes.io/service-name");
    if (!made || claims.untouchable) continue;
    // A classic balancer has only a name, which the date tells from the next one's.
    const auto& created = object.text("CreatedTime");
    suspects.push_back({.id = type.isClassic() ? aws::joinId(name, created) : name,
                        .vpc = object.text(type.vpcElement),
                        .clusters = claims.clusters,
                        .created = parseTime(created),
                        .keep = claims.keep,
                        .uses = valuesIn(object, "SecurityGroups"),
                        .usedBy = valuesIn(object, "LoadBalancerArns")});
  }
  return suspects;
}

/// No listing can be narrowed by tag or VPC, but tags are read only where an owner may live.
Result<Suspects> findElb(Session& session, const ElbType& type, const Owners& owners) {
  auto objects = BIVY_TRY(describeElb(session, type));
  std::erase_if(objects, [&](const Xml& object) {
    return isOlderThan(object, owners.oldest) || !owners.mayLiveIn(object.text(type.vpcElement));
  });
  return suspectsIn(session, type, objects);
}

Result<Suspects> findByKey(Session& session, const ElbType& type, const std::string& key) {
  return suspectsIn(session, type, BIVY_TRY(describeElb(session, type, type.byKey(key))));
}

template <const ElbType& kType>
class ElbDebris final : public Debris {
  KindInfo info() const override { return {kType.kind}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto key = kType.isClassic() ? aws::splitId(request.id).first : request.id;
    const auto suspects =
        BIVY_TRY(aws::ifFound(findByKey(session, kType, key))).value_or(Suspects{});
    const auto suspect = std::ranges::find(suspects, request.id, &Suspect::id);
    if (suspect == suspects.end()) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return deleteElb(session, kType, key);
  }
};

}  // namespace

Result<std::vector<Xml>> describeElb(Session& session, const ElbType& type,
                                     const aws::Params& params) {
  return session.client.queryAll(type.service, fmt::format("Describe{}s", type.noun), params,
                                 type.setElement);
}

Result<std::map<std::string, aws::Tags>> tagsByKey(Session& session, const ElbType& type,
                                                   const std::vector<Xml>& objects) {
  std::map<std::string, aws::Tags> tags;
  aws::Params batch;
  for (const auto& object : objects) {
    batch.emplace(fmt::format("{}s.member.{}", type.taggedElement, batch.size() + 1),
                  object.text(type.keyElement));
    if (batch.size() < kMostTagQueries && &object != &objects.back()) continue;
    for (const auto& each : BIVY_TRY(session.client.queryAll(
             type.service, "DescribeTags", std::exchange(batch, {}), "TagDescriptions"))) {
      tags[each.text(type.taggedElement)] = aws::iamTags(each);
    }
  }
  return tags;
}

Result<Removal> deleteElb(Session& session, const ElbType& type, const std::string& key) {
  const auto reply = session.client.query(type.service, fmt::format("Delete{}", type.noun),
                                          {{type.keyElement, key}});
  return stopIf("OperationNotPermitted", aws::removalOf(reply),
                fmt::format("turn deletion protection off with `aws elbv2 "
                            "modify-load-balancer-attributes --load-balancer-arn {} "
                            "--attributes Key=deletion_protection.enabled,Value=false`",
                            key));
}

Result<Suspects> findClassicBalancers(Session& session, const Owners& owners) {
  return findElb(session, kClassicBalancers, owners);
}

Result<Suspects> findBalancers(Session& session, const Owners& owners) {
  return findElb(session, kBalancers, owners);
}

Result<Suspects> findTargetGroups(Session& session, const Owners& owners) {
  return findElb(session, kTargetGroups, owners);
}

aws::Kinds balancerKinds() {
  return aws::makeKinds<ElbDebris<kClassicBalancers>, ElbDebris<kBalancers>,
                        ElbDebris<kTargetGroups>>();
}

}  // namespace bivy::eks
