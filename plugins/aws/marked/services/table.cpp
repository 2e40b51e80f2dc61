#include "plugins/aws/marked/services/table.hpp"

namespace bivy::aws::services {
namespace {

/// So many reads go out at once, which spares a small account any wait.
constexpr int kBurst = 4;
/// For so long a new object may show no tags, as they lag or come in a call of their own.
constexpr Duration kTagsLag = 1min;

Result<std::optional<Tags>> readTags(Session& session, const Row& row, const std::string& id) {
  if (row.tags != nullptr) return ifFound(row.tags(session, id));
  const auto object = BIVY_TRY(readObject(session, row, id));
  return object ? object->tags : std::nullopt;
}

/// Reads the tags that one kind's listing leaves out. Unlike `scan`, it has no names from a journal
/// to go by, so it must judge whether an object that it may not read can be ours.
class TagScan {
 public:
  TagScan(Session& session, const Row& row, const UidFilter& uid)
      : session_(session), row_(row), uid_(uid), denials_(session, row.kind, uid) {}

  /// Gives `object` its tags, unless it is gone, cannot be ours, or may not be read.
  Result<> fill(Object& object) {
    if (object.created && object.created < marked::oldestOfInterest(session_, uid_)) return {};
    const auto key = fmt::format("{} {} {}", row_.kind, object.id,
                                 object.created.value_or(Time{}).time_since_epoch().count());
    if (isKnownStranger(key, object)) {
      denials_.noteRead();
      return {};
    }
    auto& host = session_.client.host();
    if (++reads_ > kBurst && row_.interval > 0ms) host.pause(row_.interval);
    const auto began = host.now();
    auto tags = readTags(session_, row_, object.id);
    if (!tags && !tags.error().deniedByPolicy()) return Failure(tags.error());
    if (!tags) {
      denials_.add(object.id, object.arn.empty() ? object.id : object.arn, std::move(tags).error());
      return {};
    }
    denials_.noteRead();
    object.tags = *std::move(tags);
    if (object.tags) session_.cache->putTags(key, *object.tags, began);
    return {};
  }

  /// Gives tags to those of the denied objects that the tagging API shows to be marked.
  void judgeDenials(Objects& objects) {
    const auto shown = denials_.judge();
    for (auto& object : objects) {
      if (shown.contains(object.id)) object.tags = shown.at(object.id);
    }
  }

 private:
  bool isKnownStranger(const std::string& key, const Object& object) const {
    const auto since = session_.hints.since;
    const auto tags = session_.cache->tagsSince(key, since);
    if (!tags || session_.markIn(*tags, uid_)) return false;
    const bool isOld = object.created && *object.created < session_.client.now() - 1h;
    return !tags->empty() || isOld || session_.cache->tagsSince(key, since + kTagsLag);
  }

  Session& session_;
  const Row& row_;
  const UidFilter& uid_;
  int reads_ = 0;
  Denials denials_;
};

std::vector<ObjectRef> allOfKinds(const std::vector<const char*>& kinds) {
  std::vector<ObjectRef> references;
  references.reserve(kinds.size());
  for (const char* kind : kinds) references.push_back({.kind = kind});
  return references;
}

}  // namespace

Result<std::vector<Found>> listMarked(Session& session, const Row& row, const UidFilter& uid) {
  auto objects = BIVY_TRY(row.list(session, uid));
  TagScan scan(session, row, uid);
  for (auto& object : objects) {
    if (!object.tags) BIVY_TRY(scan.fill(object));
  }
  scan.judgeDenials(objects);

  std::vector<Found> all;
  for (auto& object : objects) {
    if (!object.tags || !session.markIn(*object.tags, uid)) continue;
    if (row.describe != nullptr) {
      // A denial is left for the destroy, where it blocks this object alone.
      const auto described = ifFound(row.describe(session, object.id));
      if (!described && !described.error().deniedByPolicy()) return Failure(described.error());
      if (described) {
        const auto now = described->value_or(std::nullopt);
        if (!now) continue;
        if (now->created) object.created = now->created;
        if (now->tags) object.tags = now->tags;
      }
    }
    auto found =
        marked::claim(session, uid, row.kind, object.id, *object.tags, object.created, row.reach);
    if (!found) continue;
    found->userNamed = row.userNamed;
    found->before = allOfKinds(row.before);
    found->after = allOfKinds(row.after);
    all.push_back(*std::move(found));
  }
  return all;
}

Result<MaybeObject> readObject(Session& session, const Row& row, const std::string& id) {
  MaybeObject object = Object{.id = id};
  if (row.describe != nullptr) {
    object = BIVY_TRY(ifFound(row.describe(session, id))).value_or(std::nullopt);
  }
  if (!object || object->tags || object->deleting) return object;
  object->tags = BIVY_TRY(ifFound(row.tags(session, id)));
  return object->tags ? object : std::nullopt;
}

Result<Removal> destroyMarked(Session& session, const Row& row, const DestroyRequest& request) {
  const auto object = BIVY_TRY(readObject(session, row, request.id));
  if (!object) return sdk::notFound();
  if (object->tags) {
    if (auto reply = marked::spare(session, request, *object->tags, object->created)) return *reply;
  }
  if (object->deleting) return sdk::removing();
  if (!object->unprotect.empty()) {
    return stopWithAdvice("it has deletion protection",
                          fmt::format("turn that off with `{} --region {}`", object->unprotect,
                                      session.client.identity().region));
  }
  auto removal = row.remove(session, request);
  if (removal || !isNotFound(removal.error())) return removal;
  // What was not found may be something inside the object, so the next call reads it again.
  return Removal{};
}

Kinds kindsOf(std::vector<Row> rows) {
  Kinds kinds;
  for (auto& row : rows) kinds.push_back(std::make_unique<RowKind<>>(std::move(row)));
  return kinds;
}

std::string arnOf(const Session& session, std::string_view service, std::string_view resource) {
  const auto& identity = session.client.identity();
  return fmt::format("arn:{}:{}:{}:{}:{}", identity.partition, service, identity.region,
                     identity.account, resource);
}

std::string lastPart(std::string_view text, char separator) {
  return std::string(text.substr(text.rfind(separator) + 1));
}

const Json& memberOf(const Json& object, std::string_view name) {
  static const Json kMissing;
  const auto* member = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  return member == nullptr ? kMissing : *member;
}

std::string textOf(const Json& object, std::string_view name) {
  const auto& member = memberOf(object, name);
  return member.is_string() ? std::string(member.get_string()) : "";
}

bool isTrue(const Json& object, std::string_view name) { return memberOf(object, name) == true; }

const JsonArray& itemsOf(const Json& object, std::string_view name) {
  static const JsonArray kNone;
  const auto& member = memberOf(object, name);
  return member.is_array() ? member.get_array() : kNone;
}

std::optional<Time> timeOf(const Json& object, std::string_view name) {
  const auto& member = memberOf(object, name);
  if (!member.is_number()) return parseTime(textOf(object, name));
  return Time(
      std::chrono::round<Duration>(std::chrono::duration<double>(member.to_number<double>())));
}

Tags tagsIn(const Json& tags) {
  if (!tags.is_array()) return fromJson<Tags>(tags).value_or(Tags{});
  Tags all;
  for (const auto& tag : tags.get_array()) {
    all[textOf(tag, "Key") + textOf(tag, "key") + textOf(tag, "TagKey")] =
        textOf(tag, "Value") + textOf(tag, "value") + textOf(tag, "TagValue");
  }
  return all;
}

Tags tagsIn(const Xml& list) {
  Tags all;
  for (const auto& tag : list.children) all[tag.text("Key")] = tag.text("Value");
  return all;
}

Result<Tags> jsonTags(Session& session, const Service& service, const std::string& action,
                      const JsonObject& body, std::string_view member) {
  return tagsIn(BIVY_TRY(session.client.json(service, action, body))[member]);
}

Result<Objects> objectsOf(Result<JsonArray> ids) {
  Objects objects;
  for (const auto& id : BIVY_TRY(std::move(ids))) {
    if (!id.is_string())
      return refuse(ErrorClass::Transient, "a listing has an id that is not text");
    objects.push_back({.id = std::string(id.get_string())});
  }
  return objects;
}

Removal emptying(std::string_view contents) {
  return {.reason = fmt::format("removing its {}", contents)};
}

Failure stopWithAdvice(std::string_view problem, std::string_view advice) {
  return refuse(ErrorClass::Fatal, "{}; {}, then destroy again", problem, advice);
}

Result<> requireRemovable(const DestroyRequest& container, const ObjectRef& content,
                          const Tags& tags) {
  const bool isKept = tags.contains(kKeepTag);
  if (!isKept && (!tags.contains(kUidTag) || tags.at(kUidTag) == container.uid)) return {};
  auto failure = refuse(ErrorClass::InUse, "it holds something with {}",
                        isKept ? fmt::format("the tag {}", kKeepTag) : "another resource's mark");
  failure.value().holders = {content};
  return failure;
}

}  // namespace bivy::aws::services
