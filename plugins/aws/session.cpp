#include "plugins/aws/session.hpp"

#include <array>
#include <charconv>
#include <set>

namespace bivy::aws {
namespace {

constexpr const char* kNameTag = "bivy.dev/name";
constexpr const char* kPartTag = "bivy.dev/part";
constexpr const char* kAttemptTag = "bivy.dev/attempt";
constexpr const char* kHoldTag = "bivy.dev/hold";
constexpr std::string_view kLabelPrefix = "bivy.dev/label/";
constexpr const char* kOwnerTag = "bivy.dev/owner";
constexpr const char* kCreatedTag = "bivy.dev/created";
constexpr const char* kJobTag = "bivy.dev/job";

/// AWS takes 50 tags. A mark needs 5, and its terms may grow to an expiry, a hold and 10 labels.
constexpr std::size_t kRoomBesideMark = 50 - 5 - 12;

/// Returns as many tags of the origin as fit beside `others` tags and any later terms.
Tags originTags(const Origin& origin, std::size_t others) {
  Tags tags;
  const auto created = origin.createdAt ? formatTime(*origin.createdAt) : "";
  for (const auto& [key, value] :
       {std::pair{kOwnerTag, origin.owner}, {kCreatedTag, created}, {kJobTag, origin.job}}) {
    if (!value.empty() && others + tags.size() < kRoomBesideMark) tags[key] = value;
  }
  return tags;
}

std::optional<Origin> originIn(const Tags& tags) {
  const Origin origin{valueOf(tags, kOwnerTag), valueOf(tags, kJobTag),
                      parseTime(valueOf(tags, kCreatedTag))};
  return origin == Origin{} ? std::nullopt : std::optional(origin);
}

Tags termTags(const Terms& terms) {
  Tags tags{{kExpiresTag, terms.expires ? formatTime(*terms.expires) : "never"}};
  if (terms.hold) tags[kHoldTag] = "true";
  for (const auto& [key, value] : terms.labels) tags[std::string(kLabelPrefix) + key] = value;
  return tags;
}

Terms termsIn(const Tags& tags) {
  // An expiry that cannot be read is "never": doubt must not get anything deleted.
  Terms terms{.expires = parseTime(valueOf(tags, kExpiresTag)), .hold = tags.contains(kHoldTag)};
  for (const auto& [key, value] : tags) {
    if (key.starts_with(kLabelPrefix)) terms.labels[key.substr(kLabelPrefix.size())] = value;
  }
  return terms;
}

}  // namespace

std::optional<Mark> anyMarkIn(const Tags& tags) {
  Mark mark{.uid = valueOf(tags, kUidTag),
            .name = valueOf(tags, kNameTag),
            .provider = valueOf(tags, kProviderTag),
            .part = valueOf(tags, kPartTag),
            .terms = termsIn(tags),
            .origin = originIn(tags)};
  if (mark.uid.empty()) return std::nullopt;
  const auto attempt = valueOf(tags, kAttemptTag);
  std::from_chars(attempt.data(), attempt.data() + attempt.size(), mark.attempt);
  return mark;
}

std::optional<Mark> Session::markIn(const Tags& tags, const UidFilter& uid) const {
  const auto owner = valueOf(tags, kUidTag);
  if (valueOf(tags, kProviderTag) != provider ||
      (uid ? owner != *uid : hints.ignore.contains(owner))) {
    return std::nullopt;
  }
  return anyMarkIn(tags);
}

Tags tagsOf(const Mark& mark, Tags others) {
  Tags tags{{kUidTag, mark.uid},
            {kNameTag, mark.name},
            {kProviderTag, mark.provider},
            {kPartTag, mark.part},
            {kAttemptTag, std::to_string(mark.attempt)}};
  if (mark.terms) tags.merge(termTags(*mark.terms));
  if (mark.terms && mark.origin) tags.merge(originTags(*mark.origin, others.size()));
  tags.merge(others);
  return tags;
}

std::string keepNotice(std::string_view kind, std::string_view id) {
  return fmt::format("{} {} has the tag {}, and is left alone", kind, id, kKeepTag);
}

Removal keptByTag() {
  return {.state = Presence::Absent,
          .kept = Kept{fmt::format("it has the tag {}", kKeepTag), "remove it by hand"}};
}

std::string nameOf(const Mark& mark) {
  return fmt::format("bivy-{}-{}", shortUid(mark.uid), mark.part);
}

bool sameAttempt(const Mark& left, const Mark& right) {
  return left.uid == right.uid && left.part == right.part && left.attempt == right.attempt;
}

std::vector<ObjectRef> allOf(std::initializer_list<const char*> kinds) {
  std::vector<ObjectRef> references;
  for (const char* kind : kinds) references.push_back({.kind = kind});
  return references;
}

std::pair<std::string, std::string> splitId(const std::string& id) {
  const auto slash = id.find('/');
  return {id.substr(0, slash), slash == std::string::npos ? "" : id.substr(slash + 1)};
}

ArnParts splitArn(std::string_view arn) {
  // The fields are "arn", partition, service, region, account and resource.
  std::array<std::string_view, 5> fields;
  for (auto& field : fields) {
    field = arn.substr(0, arn.find(':'));
    arn.remove_prefix(std::min(field.size() + 1, arn.size()));
  }
  return {fields[2], arn};
}

Result<Removal> removalOf(const Result<Xml>& reply) {
  if (reply) return sdk::removed();
  if (isNotFound(reply.error())) return sdk::notFound();
  return Failure(reply.error());
}

Result<Removal> namingHolders(Result<Removal> removal,
                              const std::function<Result<Holders>()>& findHolders) {
  if (removal || removal.error().class_ != ErrorClass::InUse) return removal;
  const auto holders = findHolders().value_or(Holders{});
  const std::set<ObjectRef> distinct(holders.begin(), holders.end());
  removal.error().holders.assign(distinct.begin(), distinct.end());
  return removal;
}

Observation judgeByMark(const Session& session, const Tags& tags, const StatusRequest& request,
                        Observation ifOurs) {
  const auto mark = session.markIn(tags, request.mark.uid);
  if (!mark) {
    return {.state = Presence::Foreign,
            .reason = fmt::format("the {} {} is someone else's", request.kind, ifOurs.id)};
  }
  if (request.id.empty() && !sameAttempt(*mark, request.mark)) return {Presence::Absent};
  return ifOurs;
}

Result<Observation> resolveNameClash(Error clash, Result<Observation> holder,
                                     std::string_view advice) {
  if (!holder) return holder;
  if (holder->state == Presence::Absent) {
    // The holder does not show yet, or is an earlier attempt on its way out.
    clash.class_ = ErrorClass::Transient;
  } else if (holder->state == Presence::Foreign) {
    clash.class_ = ErrorClass::Conflict;
    clash.message = fmt::format("{}; {}", holder->reason, advice);
  } else {
    return holder;
  }
  return Failure(std::move(clash));
}

Result<std::vector<std::string>> clusterNames(Session& session) {
  const RestCall call{"ListClusters", "GET", {"clusters"}, "clusters", {{"maxResults", "100"}}};
  auto names = fromJson<std::vector<std::string>>(BIVY_TRY(session.client.restAll(kEks, call)));
  if (names) return names;
  return refuse(ErrorClass::Transient, "eks:ListClusters: in the reply, {}", names.error().text());
}

TagWriter eksTagWriter(Session& session, const std::string& arn) {
  const auto put = [&session, arn](const Tags& tags) {
    return withoutValue(session.client.rest(
        kEks, {"TagResource", "POST", {"tags", arn}, {}, {}, {{"tags", toJson(tags)}}}));
  };
  const auto remove = [&session, arn](const std::vector<std::string>& keys) {
    Params query;
    for (const auto& key : keys) query.emplace("tagKeys", key);
    return withoutValue(
        session.client.rest(kEks, {"UntagResource", "DELETE", {"tags", arn}, {}, query}));
  };
  return {put, remove};
}

Result<Retagged> rewriteTerms(const Session& session, const Tags& tags, const RetagRequest& request,
                              const TagWriter& writer) {
  const auto current = session.markIn(tags, request.mark.uid);
  if (!current) return Retagged{.absent = true};

  auto wanted = termTags(request.mark.terms.value_or(Terms{}));
  // The read may lag behind an earlier rewrite, which `previous` makes up for.
  auto written = termTags(*current->terms);
  written.merge(termTags(request.previous));
  if (request.mark.origin) {
    const auto own = tagsOf(*current);
    const auto others =
        std::ranges::count_if(tags, [&](const auto& tag) { return !own.contains(tag.first); });
    wanted.merge(originTags(*request.mark.origin, others));
    written.merge(originTags(current->origin.value_or(Origin{}), 0));
  }
  std::vector<std::string> unwanted;
  for (const auto& [key, value] : written) {
    if (!wanted.contains(key)) unwanted.push_back(key);
  }

  auto outcome = writer.put(wanted);
  if (outcome && !unwanted.empty()) {
    outcome = writer.remove(unwanted);
    if (!outcome) outcome.error().refused = false;
  }
  if (outcome || isNotFound(outcome.error())) return Retagged{.absent = !outcome};
  return Failure(outcome.error());
}

}  // namespace bivy::aws
