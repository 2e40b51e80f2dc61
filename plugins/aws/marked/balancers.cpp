// Load balancers of all types, their listeners and rules, and target groups.

#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/services/denials.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::aws::marked {
namespace {

using eks::ElbType;

constexpr ElbType kListeners{kListener,     kElbV2, "Listener",   "Listeners",
                             "ListenerArn", "",     "ResourceArn"};
constexpr ElbType kRules{kListenerRule, kElbV2, "Rule", "Rules", "RuleArn", "", "ResourceArn"};

Result<Objects> withTags(Session& session, const ElbType& type, const std::vector<Xml>& listed) {
  auto tags = BIVY_TRY(eks::tagsByKey(session, type, listed));
  Objects objects;
  for (const auto& shown : listed) {
    const auto& key = shown.text(type.keyElement);
    objects.push_back({key, tags[key], parseTime(shown.text("CreatedTime")), false, shown});
  }
  return objects;
}

/// No listing can be narrowed by tag. Tags are read for all that are not older than the resource.
Result<Objects> listAll(Session& session, const ElbType& type, const UidFilter& uid) {
  auto listed = BIVY_TRY(eks::describeElb(session, type));
  const auto oldest = oldestOfInterest(session, uid);
  std::erase_if(listed, [&](const Xml& shown) { return eks::isOlderThan(shown, oldest); });
  return withTags(session, type, listed);
}

/// Lists what each of `parents` has. One that has gone since it was listed has nothing.
Result<std::vector<Xml>> childrenOf(Session& session, const ElbType& type,
                                    const ElbType& parentType,
                                    const std::set<std::string>& parents) {
  std::vector<Xml> children;
  for (const auto& arn : parents) {
    const auto listed =
        BIVY_TRY(ifFound(eks::describeElb(session, type, {{parentType.keyElement, arn}})));
    if (listed) children.insert(children.end(), listed->begin(), listed->end());
  }
  return children;
}

/// The balancers on which the tagging API shows a marked listener or rule. `addOthers` says so if
/// that API fails.
std::set<std::string> balancersOfTagged(Session& session, const UidFilter& uid) {
  const auto start = services::arnOf(session, kElbV2.name, "");
  std::set<std::string> balancers;
  for (const auto& [arn, tags] :
       services::taggedObjects(session, uid).value_or(std::map<std::string, Tags>{})) {
    if (!arn.starts_with(start + "listener")) continue;
    // The path is `<type>/<name>/<id>` of the balancer, the listener's id, and perhaps a rule's.
    auto path = splitId(arn).second;
    while (std::ranges::count(path, '/') > 2) path.resize(path.rfind('/'));
    balancers.insert(fmt::format("{}loadbalancer/{}", start, path));
  }
  return balancers;
}

/// The listeners of those balancers, of the marked ones, and of those that forward to a marked
/// target group.
Result<std::vector<Xml>> listListeners(Session& session, const UidFilter& uid) {
  auto balancers = balancersOfTagged(session, uid);
  for (const auto& balancer : BIVY_TRY(listAll(session, eks::kBalancers, uid))) {
    if (session.markIn(balancer.tags, uid)) balancers.insert(balancer.id);
  }
  for (const auto& group : BIVY_TRY(listAll(session, eks::kTargetGroups, uid))) {
    if (!session.markIn(group.tags, uid)) continue;
    for (const auto& arn : group.shown.items("LoadBalancerArns")) balancers.insert(arn.value);
  }
  return childrenOf(session, kListeners, eks::kBalancers, balancers);
}

Result<std::vector<Xml>> listRules(Session& session, const UidFilter& uid) {
  std::set<std::string> listeners;
  for (const auto& listener : BIVY_TRY(listListeners(session, uid))) {
    listeners.insert(listener.text(kListeners.keyElement));
  }
  auto rules = BIVY_TRY(childrenOf(session, kRules, kListeners, listeners));
  std::erase_if(rules, [](const Xml& rule) { return rule.text("IsDefault") == "true"; });
  return rules;
}

class ElbKind final : public MarkedKind {
 public:
  /// Lists a type that has no listing for the whole region.
  using Lister = Result<std::vector<Xml>> (*)(Session&, const UidFilter&);

  explicit ElbKind(const ElbType& type, Lister lister = nullptr)
      : MarkedKind({type.kind, {}, type.isClassic()}), type_(type), lister_(lister) {}

 private:
  Result<Objects> candidates(Session& session, const UidFilter& uid) const override {
    if (lister_ == nullptr) return listAll(session, type_, uid);
    return withTags(session, type_, BIVY_TRY(lister_(session, uid)));
  }

  Result<std::optional<Object>> read(Session& session, const std::string& key) const override {
    const auto objects = BIVY_TRY(ifFound(eks::describeElb(session, type_, type_.byKey(key))
                                              .and_then([&](const std::vector<Xml>& listed) {
                                                return withTags(session, type_, listed);
                                              })));
    return objects && !objects->empty() ? std::optional(objects->front()) : std::nullopt;
  }

  Result<Removal> remove(Session& session, const Object& object,
                         const DestroyRequest& /*request*/) const override {
    return eks::deleteElb(session, type_, object.id);
  }

  const ElbType& type_;
  Lister lister_;
};

}  // namespace

Kinds balancerKinds() {
  Kinds kinds;
  for (const auto* type : {&eks::kClassicBalancers, &eks::kBalancers, &eks::kTargetGroups}) {
    kinds.push_back(std::make_unique<ElbKind>(*type));
  }
  kinds.push_back(std::make_unique<ElbKind>(kListeners, listListeners));
  kinds.push_back(std::make_unique<ElbKind>(kRules, listRules));
  return kinds;
}

}  // namespace bivy::aws::marked
