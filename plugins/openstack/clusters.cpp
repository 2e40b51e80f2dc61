#include "plugins/openstack/clusters.hpp"

#include "plugins/openstack/marks.hpp"

namespace bivy::openstack {
namespace {

constexpr std::string_view kClusterPrefix = "bivy-";
constexpr std::string_view kServicePrefix = "kube_service_";

bool continuesName(unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; }

void collectClusters(const std::string& written, std::set<std::string>& uids) {
  // In a controller's words, a namespace or Service that is called like our cluster does not count.
  const auto text = clusterWrittenIn(written).value_or(written);
  for (auto at = text.find(kClusterPrefix); at != std::string::npos;
       at = text.find(kClusterPrefix, at + 1)) {
    const auto uid = text.substr(at + kClusterPrefix.size(), kUidLength);
    const auto end = at + kClusterPrefix.size() + uid.size();
    // A longer name that has ours in it is another cluster's.
    const bool whole = (at == 0 || !continuesName(text[at - 1])) &&
                       (end == text.size() || !continuesName(text[end]));
    if (whole && isUid(uid)) uids.emplace(uid);
  }
}

std::vector<std::string> textsOn(const Object& object) {
  auto texts = object.texts("tags");
  texts.push_back(object.text("name"));
  texts.push_back(object.text("description"));
  return texts;
}

}  // namespace

bool hasKeepTag(const Object& object) {
  return object.child("metadata").has(kKeepTag) ||
         std::ranges::any_of(object.texts("tags"), [](const std::string& tag) {
           return tag.substr(0, tag.find('=')) == kKeepTag;
         });
}

std::string clusterNameOf(const std::string& uid) { return std::string(kClusterPrefix) + uid; }

std::optional<std::string> clusterWrittenIn(const std::string& text) {
  // What comes before the cluster's name, and the characters that end it.
  constexpr std::array<std::pair<std::string_view, const char*>, 4> kWordings{
      {{kServicePrefix, "_"},
       {"kube_ingress_", "_"},
       {" from cluster ", " ,"},
       {" in cluster ", " ,"}}};
  for (const auto& [before, ends] : kWordings) {
    const auto at = text.find(before);
    if (at == std::string::npos) continue;
    const auto rest = text.substr(at + before.size());
    return rest.substr(0, rest.find_first_of(ends));
  }
  return std::nullopt;
}

std::set<std::string> clustersNamedBy(const Object& object) {
  std::set<std::string> uids;
  // Where a volume driver has written its cluster, no other text has a say.
  for (const char* key : {"cinder.csi.openstack.org/cluster", "manila.csi.openstack.org/cluster"}) {
    if (const auto cluster = object.child("metadata").text(key); !cluster.empty()) {
      collectClusters(cluster, uids);
      return uids;
    }
  }
  for (const auto& text : textsOn(object)) collectClusters(text, uids);
  return uids;
}

std::optional<std::string> clusterNamedBy(const Object& object) {
  const auto uids = clustersNamedBy(object);
  return uids.size() == 1 ? std::optional(*uids.begin()) : std::nullopt;
}

std::optional<std::string> reasonToLeaveBalancer(const Object& balancer, const std::string& uid) {
  const auto ours = clusterNameOf(uid);
  for (const auto& text : textsOn(balancer)) {
    if (const auto cluster = clusterWrittenIn(text); cluster && *cluster != ours) {
      return fmt::format("is shared with the cluster \"{}\"", *cluster);
    }
  }
  auto untagged = balancer.members();
  auto tags = balancer.texts("tags");
  std::erase_if(tags, [](const std::string& tag) { return tag.starts_with(kServicePrefix); });
  untagged["tags"] = toJson(tags);
  if (clusterNamedBy(Object(untagged)) == uid) return std::nullopt;
  return fmt::format("was only lent to the cluster (its tags {}{}_* can be removed)",
                     kServicePrefix, ours);
}

bool belongsTo(const Object& object, const std::string& uid) {
  if (const auto mark = describedMark(object)) return mark->uid == uid;
  return clusterNamedBy(object) == uid && !hasKeepTag(object);
}

bool balancerGoesWith(const Object& balancer, const std::string& uid) {
  return belongsTo(balancer, uid) &&
         (describedMark(balancer) || !reasonToLeaveBalancer(balancer, uid));
}

}  // namespace bivy::openstack
