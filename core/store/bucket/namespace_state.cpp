#include "core/store/bucket/namespace_state.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/secrets.hpp"
#include "core/model/text.hpp"
#include "core/store/database.hpp"

#include <ranges>

namespace bivy::bucket {
namespace {

/// A destroy that stays blocked gains events with each `resume`.
constexpr std::size_t kEventsKept = 1000;
constexpr std::size_t kWritersKept = 64;
constexpr std::size_t kLargestObject = 256 << 20;

}  // namespace

bool Entry::mentions(const std::string& other) const {
  return status.live() &&
         (contains(spec().dependsOn, other) || contains(spec().conflictsWith, other));
}

void Entry::append(Event event) {
  events.push_back(std::move(event));
  if (events.size() > kEventsKept) events.erase(events.begin());
}

void Entry::removeSecrets() {
  for (auto& event : events) maskVariables(event.message, requests.vars);
  if (status.failure) maskVariables(status.failure->message, requests.vars);
  for (auto& [key, part] : parts) part = withoutSecrets(std::move(part));
  requests = withoutSecrets(std::move(requests));
}

const Entry* NamespaceState::find(const std::string& uid) const {
  const auto entry = std::ranges::find(entries, uid, &Entry::uid);
  return entry == entries.end() ? nullptr : &*entry;
}

Entry* NamespaceState::find(const std::string& uid) {
  return const_cast<Entry*>(std::as_const(*this).find(uid));
}

const Entry* NamespaceState::latest(const std::string& name) const {
  const auto entry = std::find_if(entries.rbegin(), entries.rend(),
                                  [&](const Entry& each) { return each.name() == name; });
  return entry == entries.rend() ? nullptr : &*entry;
}

const Writer* NamespaceState::writer(WorkerId id) const {
  const auto found = std::ranges::find(writers, id, &Writer::id);
  return found == writers.end() ? nullptr : &*found;
}

bool NamespaceState::holdsLease(WorkerId worker) const {
  return std::ranges::any_of(entries,
                             [&](const Entry& each) { return each.lease.holder == worker; });
}

bool NamespaceState::ownsRun(WorkerId worker) const {
  return std::ranges::any_of(groups, [&](const auto& each) {
    const auto& group = each.second.group;
    return group.id.starts_with(runIdOf("")) && !group.outcome && group.owner.worker == worker;
  });
}

bool NamespaceState::involves(WorkerId worker) const {
  return holdsLease(worker) || ownsRun(worker) || std::ranges::any_of(pools, [&](const auto& each) {
           return each.second.pool.waits(worker);
         });
}

void NamespaceState::stamp(Writer writer) {
  writer.version = ++version;
  std::erase_if(writers, [&](const Writer& each) { return each.id == writer.id; });
  writers.push_back(std::move(writer));
  if (writers.size() <= kWritersKept) return;
  const auto last = writers.end() - kWritersKept;
  const auto idle = std::find_if(writers.begin(), last,
                                 [this](const Writer& each) { return !involves(each.id); });
  if (idle == last) return;
  forgotten = std::max(forgotten, idle->version);
  writers.erase(idle);
}

void NamespaceState::erase(const Uids& uids) {
  const std::set going(uids.begin(), uids.end());
  std::erase_if(entries, [&](const Entry& entry) { return going.contains(entry.uid); });
  for (auto& [id, each] : groups) {
    std::erase_if(each.members, [&](const std::string& uid) { return going.contains(uid); });
  }
  std::erase_if(groups, [](const auto& each) { return each.second.members.empty(); });
}

Json NamespaceState::project(const ReadSet& reads) const {
  JsonArray seen;
  for (const auto& entry : entries) {
    const auto mentioned = [&](const std::string& name) { return entry.mentions(name); };
    // A tombstone never changes, and may be archived at any time.
    if (entry.status.live() && (reads.everything || reads.names.contains(entry.name()) ||
                                std::ranges::any_of(reads.referredTo, mentioned))) {
      seen.push_back(JsonArray{Json(entry.uid), toJson(entry.requests), toJson(entry.status),
                               toJson(entry.lease)});
    }
  }
  for (const auto& [id, each] : groups) {
    if (reads.groups.contains(id)) seen.push_back(toJson(each));
  }
  if (reads.pools) seen.push_back(toJson(pools));
  for (const auto& each : writers) {
    if (reads.silent.contains(each.id)) seen.emplace_back(each.version);
  }
  return seen;
}

std::string pack(Json value) {
  value.as_object()["format"] = kFormat;
  return compress(serialize(value));
}

UnreadableNamespace damaged(const Objects& objects, const std::string& key) {
  return UnreadableNamespace(
      objects.error(fmt::format("its object {} is damaged. {}", key, kSweepAdvice)).what());
}

Json unpackJson(const Objects& objects, const std::string& key, std::string_view bytes) {
  auto value = parseJson(decompress(bytes, kLargestObject).value_or("")).value_or(Json());
  const auto format = fromJson<int>(valueAt(value, "/format"));
  if (!format) throw damaged(objects, key);
  if (*format <= kFormat) return value;
  throw UnreadableNamespace(objects
                                .error(fmt::format("its object {} has format {}, from a newer "
                                                   "bivy; this one reads format {}, so upgrade. {}",
                                                   key, *format, kFormat, kSweepAdvice))
                                .what());
}

bool isWellNamed(const Record& record) {
  return checkName(record.namespaceName()) && checkName(record.name()) && !record.uid.empty() &&
         std::ranges::all_of(record.uid,
                             [](unsigned char each) { return std::isalnum(each) != 0; });
}

bool isWellNamed(const Pool& pool) {
  const auto valid = [](const std::string& name) { return checkName(name).has_value(); };
  return valid(pool.id.name) &&
         std::ranges::all_of(pool.members,
                             [&](const Member& each) {
                               return valid(each.name) &&
                                      std::ranges::all_of(each.resources, valid);
                             }) &&
         std::ranges::all_of(pool.template_.resources, [&](const PoolResource& each) {
           return valid(each.document.metadata.name);
         });
}

}  // namespace bivy::bucket
