// Route 53 hosted zones.

#include "plugins/aws/marked/services/table.hpp"
#include "plugins/aws/marked/text_mark.hpp"

namespace bivy::aws::services {
namespace {

constexpr const char* kVersion = "2013-04-01";
constexpr std::string_view kNamespace = "https://route53.amazonaws.com/doc/2013-04-01/";
constexpr std::size_t kZonesInOneRead = 10;
/// Route 53 takes 1,000 values with 32,000 characters in one change. A batch whose XML has at most
/// this size is within both, as an empty value takes 48 characters.
constexpr std::size_t kLargestBatch = 32'000;

Result<std::map<std::string, Tags>> tagsOfZones(Session& session, const Xml& ids) {
  const auto body = writeXml({"ListTagsForResourcesRequest", "", {ids}}, kNamespace);
  const auto reply = BIVY_TRY(session.client.xml(kRoute53, {"ListTagsForResources",
                                                            "POST",
                                                            {kVersion, "tags", "hostedzone"},
                                                            "ListTagsForResourcesResponse",
                                                            {},
                                                            body}));
  std::map<std::string, Tags> all;
  for (const auto& set : reply.items("ResourceTagSets")) {
    all[set.text("ResourceId")] = tagsIn(set.at("Tags"));
  }
  return all;
}

Result<Tags> zoneTags(Session& session, const std::string& id) {
  const auto reply = BIVY_TRY(session.client.xml(kRoute53, {"ListTagsForResource",
                                                            "GET",
                                                            {kVersion, "tags", "hostedzone", id},
                                                            "ListTagsForResourceResponse"}));
  return tagsIn(reply.at("ResourceTagSet/Tags"));
}

/// Reads the tags of a zone whose comment has a mark, since `zoneTags` alone would miss that.
Result<> addTextMark(Session& session, Object& zone, const std::string& comment,
                     const UidFilter& uid) {
  if (!session.markIn(marked::tagsInText(comment), uid)) return {};
  zone.tags = marked::withTextMark(BIVY_TRY(zoneTags(session, zone.id)), comment);
  return {};
}

/// A zone that another service has made, as Cloud Map does, goes with that service's object.
Result<Objects> listZones(Session& session, const UidFilter& uid) {
  const XmlCall call{"ListHostedZones", "GET", {kVersion, "hostedzone"}, "ListHostedZonesResponse"};
  Objects zones;
  std::vector<std::string> comments;
  for (const auto& zone : BIVY_TRY(session.client.xmlAll(kRoute53, call, "HostedZones"))) {
    if (!zone.at("LinkedService").name.empty()) continue;
    const auto id = lastPart(zone.text("Id"), '/');
    comments.push_back(zone.text("Config/Comment"));
    zones.push_back({.id = id,
                     .arn = fmt::format("arn:{}:route53:::hostedzone/{}",
                                        session.client.identity().partition, id)});
  }
  for (std::size_t first = 0; first < zones.size(); first += kZonesInOneRead) {
    const auto end = std::min(first + kZonesInOneRead, zones.size());
    Xml ids{"ResourceIds"};
    for (auto at = first; at < end; ++at) ids.children.push_back({"ResourceId", zones[at].id});
    auto tags = tagsOfZones(session, ids);
    // One zone that is gone or denied fails the call, and those ten are then read one by one.
    if (!tags && !isNotFound(tags.error()) && !tags.error().deniedByPolicy()) {
      return Failure(tags.error());
    }
    for (auto at = first; at < end; ++at) {
      if (tags) {
        zones[at].tags = marked::withTextMark((*tags)[zones[at].id], comments[at]);
      } else if (const auto read = addTextMark(session, zones[at], comments[at], uid);
                 !read && !isNotFound(read.error())) {
        return Failure(read.error());
      }
    }
  }
  return zones;
}

Result<Xml> readZone(Session& session, const std::string& id) {
  return session.client.xml(
      kRoute53, {"GetHostedZone", "GET", {kVersion, "hostedzone", id}, "GetHostedZoneResponse"});
}

Result<MaybeObject> describeZone(Session& session, const std::string& id) {
  const auto comment = BIVY_TRY(readZone(session, id)).text("HostedZone/Config/Comment");
  Object zone{.id = id};
  BIVY_TRY(addTextMark(session, zone, comment, std::nullopt));
  return zone;
}

/// Deletes records from the first page. Returns false if only the zone's own NS and SOA are left.
Result<bool> deleteRecords(Session& session, const std::string& id, const std::string& apex) {
  const auto page = BIVY_TRY(session.client.xml(kRoute53, {"ListResourceRecordSets",
                                                           "GET",
                                                           {kVersion, "hostedzone", id, "rrset"},
                                                           "ListResourceRecordSetsResponse"}));
  Xml changes{"Changes"};
  std::size_t size = 0;
  for (const auto& record : page.items("ResourceRecordSets")) {
    const auto& type = record.text("Type");
    if (record.text("Name") == apex && (type == "NS" || type == "SOA")) continue;
    size += writeXml(record).size();
    if (size > kLargestBatch && !changes.children.empty()) break;
    changes.children.push_back({"Change", "", {{"Action", "DELETE"}, record}});
  }
  if (changes.children.empty()) return false;
  Xml batch{"ChangeBatch"};
  batch.children.push_back(std::move(changes));
  Xml request{"ChangeResourceRecordSetsRequest"};
  request.children.push_back(std::move(batch));
  BIVY_TRY(session.client.xml(kRoute53, {"ChangeResourceRecordSets",
                                         "POST",
                                         {kVersion, "hostedzone", id, "rrset", ""},
                                         "ChangeResourceRecordSetsResponse",
                                         {},
                                         writeXml(request, kNamespace)}));
  return true;
}

Result<Removal> removeZone(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  const auto apex = BIVY_TRY(readZone(session, request.id)).text("HostedZone/Name");
  while (BIVY_TRY(deleteRecords(session, request.id, apex))) {
    if (slice.isOver()) return emptying("records");
  }
  return removedBy(session.client.xml(kRoute53, {"DeleteHostedZone",
                                                 "DELETE",
                                                 {kVersion, "hostedzone", request.id},
                                                 "DeleteHostedZoneResponse"}));
}

}  // namespace

Kinds zoneKinds() {
  // Route 53 allows an account five calls a second.
  return kindsOf({{.kind = kHostedZone,
                   .list = listZones,
                   .tags = zoneTags,
                   .describe = describeZone,
                   .remove = removeZone,
                   .before = {"vpc"},
                   .userNamed = false,
                   .reach = marked::Reach::Global,
                   .interval = 250ms}});
}

}  // namespace bivy::aws::services
