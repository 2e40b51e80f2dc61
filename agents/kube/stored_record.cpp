#include "agents/kube/stored_record.hpp"

#include "core/store/compression.hpp"
#include "core/store/formats.hpp"

#include <zlib.h>

namespace bivy::pods {
namespace {

constexpr std::string_view kFormat = "2";
/// This format has flags in place of `Requests::desired`, and no groups.
constexpr std::string_view kFormat1 = "1";
constexpr std::size_t kEventsKept = 200;
constexpr std::size_t kLongestMessage = 4000;
constexpr std::size_t kLargestJournal = 32 << 20;

Failure unreadable(const std::string& uid, std::string_view cause) {
  return Failure(Error{.message = fmt::format("the Secret {}{} {}. `bivy sweep --uid {}` finds "
                                              "what it recorded",
                                              kRecordPrefix, uid, cause, uid),
                       .refused = true,
                       .code = kUnreadable});
}

Result<StoredRecord> decode(const std::string& uid, const Json& secret) {
  const auto member = [&](const std::string& name) {
    return kube::decodeBase64(kube::textAt(secret, "/data/" + name)).value_or("");
  };
  const auto format = member("format");
  if (format != kFormat && format != kFormat1) {
    return unreadable(uid, format.empty() ? "is damaged" : "is from a newer bivy, so upgrade");
  }
  const auto record = parseJson(member("record")).value_or(Json());
  auto stored = fromJson<StoredRecord>(record);
  if (stored && format == kFormat1) {
    stored->requests = upgradeRequests(kube::valueAt(record, "/requests")).value_or(Requests{});
  }
  if (!stored || stored->requests.document.metadata.name.empty()) {
    return unreadable(uid, "is damaged");
  }
  stored->uid = uid;
  stored->packedJournal = member("journal");
  stored->resourceVersion = kube::textAt(secret, "/metadata/resourceVersion");
  return stored;
}

}  // namespace

CheckedFields CheckedFields::of(const Resource& document) {
  const auto& spec = document.spec;
  return {document.metadata.labels, spec.dependsOn, spec.conflictsWith, spec.vars, spec.config};
}

void CheckedFields::applyTo(Resource& document) const {
  auto& spec = document.spec;
  std::tie(document.metadata.labels, spec.dependsOn, spec.conflictsWith, spec.vars, spec.config) =
      std::tie(labels, dependsOn, conflictsWith, vars, config);
}

void StoredRecord::note(Event event) {
  if (auto end = kLongestMessage; event.message.size() > end) {
    while (end > 0 && (event.message[end] & 0xc0) == 0x80) --end;  // Keep characters whole.
    event.message.replace(end, std::string::npos, "…");
  }
  events.push_back(std::move(event));
  ++eventCount;
  if (events.size() > kEventsKept) events.erase(events.begin());
}

Result<Journal> StoredRecord::journal() const {
  if (packedJournal.empty()) return Journal();
  const auto text = decompress(packedJournal, kLargestJournal).value_or("");
  auto parts = fromJsonText<std::map<std::string, Part>>(text);
  if (!parts) return unreadable(uid, "has a damaged journal");
  return Journal(std::move(*parts));
}

void StoredRecord::setJournal(const Journal& journal) {
  packedJournal = compress(serialize(toJson(journal.parts())));
}

Result<std::optional<StoredRecord>> RecordSecrets::find(const std::string& uid) const {
  const auto secret = BIVY_TRY(client_.find(kube::kSecrets, keyOf(uid)));
  if (!secret) return std::nullopt;
  return BIVY_TRY(decode(uid, *secret));
}

Result<> RecordSecrets::write(StoredRecord& stored) const {
  kube::Metadata metadata{.namespace_ = namespace_,
                          .name = keyOf(stored.uid).name,
                          .resourceVersion = stored.resourceVersion,
                          .labels = {{"app.kubernetes.io/managed-by", "bivy"}},
                          .annotations = {{"bivy.dev/resource", stored.qualifiedName()}}};
  if (const auto& ended = stored.status.endedAt) {
    metadata.labels[kEndedLabel] = std::to_string(ended->time_since_epoch() / 1s);
  }
  JsonObject data{{"format", kube::encodeBase64(kFormat)},
                  {"record", kube::encodeBase64(serialize(toJson(stored)))},
                  {"journal", kube::encodeBase64(stored.packedJournal)}};
  const auto current = BIVY_TRY(save(client_, kube::kSecrets, metadata,
                                     {{"type", "bivy.dev/record"}, {"data", std::move(data)}}));
  stored.resourceVersion = kube::textAt(current, "/metadata/resourceVersion");
  return {};
}

Result<> RecordSecrets::remove(const StoredRecord& stored) const {
  BIVY_TRY(client_.remove(kube::kSecrets, keyOf(stored.uid),
                          {.resourceVersion = stored.resourceVersion}));
  return {};
}

Result<std::vector<StoredRecord>> RecordSecrets::tombstones() const {
  std::vector<StoredRecord> records;
  BIVY_TRY(client_.forEach(kube::kSecrets, {namespace_, kEndedLabel}, [&](const Json& secret) {
    const auto name = kube::textAt(secret, "/metadata/name");
    if (!name.starts_with(kRecordPrefix)) return;
    auto stored = decode(name.substr(kRecordPrefix.size()), secret);
    if (!stored || stored->status.live()) return;
    stored->events = {};
    records.push_back(std::move(*stored));
  }));
  return records;
}

std::string digestOf(const Json& value) {
  const auto text = serialize(value);
  const auto* bytes = reinterpret_cast<const Bytef*>(text.data());
  return fmt::format("{:08x}{:x}", ::crc32_z(0, bytes, text.size()), text.size());
}

}  // namespace bivy::pods
