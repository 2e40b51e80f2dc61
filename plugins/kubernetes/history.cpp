#include "plugins/kubernetes/history.hpp"

#include "plugins/kubernetes/manifests.hpp"
#include "plugins/kubernetes/marks.hpp"

#include <zlib.h>

#include <charconv>

namespace bivy::kubernetes {
namespace {

constexpr std::size_t kLargestRecord = 128 << 20;
/// How long after helm's last write the object of a hook that it had begun may appear.
constexpr Duration kHookDelay = 1min;

std::optional<std::string> gunzip(std::string bytes) {
  constexpr int kGzipFormat = 16;
  z_stream stream{};
  if (::inflateInit2(&stream, MAX_WBITS + kGzipFormat) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::string text;
  int result = Z_OK;
  while (result == Z_OK && text.size() < kLargestRecord) {
    text.resize(2 * text.size() + bytes.size());
    stream.next_out = reinterpret_cast<Bytef*>(text.data()) + stream.total_out;
    stream.avail_out = static_cast<uInt>(text.size() - stream.total_out);
    result = ::inflate(&stream, Z_NO_FLUSH);
  }
  text.resize(stream.total_out);
  ::inflateEnd(&stream);
  return result == Z_STREAM_END ? std::optional(std::move(text)) : std::nullopt;
}

/// Helm stores gzipped JSON in base64, and the Secret encodes that again.
Result<Rendering> renderingIn(const Json& secret) {
  auto text = decodeBase64(kube::textAt(secret, "/data/release"));
  if (text) text = decodeBase64(*text);
  if (text) text = gunzip(*std::move(text));
  const auto release = readJson(text.value_or(""));
  if (release) return Rendering::of(*release);
  return refuse(ErrorClass::Fatal, "the Secret {} holds no release that bivy can read",
                kube::metadataOf(secret).key().text());
}

Revision revisionOf(const Json& secret) {
  Revision revision{kube::metadataOf(secret)};
  const auto number = revision.metadata.label("version");
  std::from_chars(number.data(), number.data() + number.size(), revision.number);
  revision.written = revision.metadata.creationTimestamp.value_or(Time{});
  for (const auto& writer : kube::itemsAt(secret, "/metadata/managedFields")) {
    if (kube::textAt(writer, "/manager") == "bivy") continue;
    revision.written =
        std::max(revision.written, parseTime(kube::textAt(writer, "/time")).value_or(Time{}));
  }
  return revision;
}

/// An id from a rendering has a namespace even if its type has none.
bool names(const ObjectId& rendered, const Object& object) {
  return rendered.is(object.type) && rendered.key.name == object.metadata.name &&
         (!object.type.namespaced || rendered.key.namespace_ == object.metadata.namespace_);
}

/// Helm writes the release's name on no hook, so the hook must fit the record in every other way.
bool isHookOf(const Revision& revision, const Object& object) {
  const auto& metadata = object.metadata;
  // Helm goes on to make a hook's object even if it has failed to record the phase. A later write
  // has the phase, so only a record that helm has left unfinished may lack it.
  const auto status = revision.metadata.label("status");
  const bool unfinished = status.starts_with("pending-") || status == "uninstalling";
  return metadata.annotations.contains("helm.sh/hook") &&
         std::ranges::any_of(revision.rendering.hooks, [&](const Hook& hook) {
           if (hook.phase.empty() && !unfinished) return false;
           const bool mayRun = hook.phase.empty() || hook.phase == "Running";
           const auto latest = revision.written + (mayRun ? kHookDelay : 0s);
           return names(hook.id, object) && std::ranges::includes(metadata.labels, hook.labels) &&
                  metadata.creationTimestamp <= latest;
         });
}

bool owns(const History& history, const Object& object) {
  const auto& metadata = object.metadata;
  if (metadata.label(kKeptByKey) == history.mark->uid) return true;
  // An upgrade may have pruned the first revision.
  const auto& oldest = history.revisions.front();
  if (oldest.number == 1 && metadata.creationTimestamp < oldest.metadata.creationTimestamp) {
    return false;
  }
  if (metadata.annotations.contains("meta.helm.sh/release-name")) {
    return history.release == kube::Key{metadata.annotation("meta.helm.sh/release-namespace"),
                                        metadata.annotation("meta.helm.sh/release-name")};
  }
  return std::ranges::any_of(history.revisions,
                             [&](const Revision& each) { return isHookOf(each, object); });
}

}  // namespace

Result<Rendering> Rendering::of(const Json& release) {
  const auto space = kube::textAt(release, "/namespace");
  Rendering rendering;
  for (const auto& object : BIVY_TRY(readRendered(kube::textAt(release, "/manifest")))) {
    rendering.objects.push_back(ObjectId::of(object, space));
  }
  for (const auto& hook : kube::itemsAt(release, "/hooks")) {
    const auto& events = kube::itemsAt(hook, "/events");
    const bool onDelete =
        std::ranges::count(events, "pre-delete") + std::ranges::count(events, "post-delete") > 0;
    for (const auto& object : BIVY_TRY(readRendered(kube::textAt(hook, "/manifest")))) {
      rendering.hooks.push_back({ObjectId::of(object, space), kube::metadataOf(object).labels,
                                 onDelete, kube::textAt(hook, "/last_run/phase")});
    }
  }
  return rendering;
}

std::vector<ObjectId> Rendering::ids() const {
  auto all = objects;
  std::ranges::transform(hooks, std::back_inserter(all), &Hook::id);
  return all;
}

Result<History> History::read(const Connection& connection, const kube::Key& release,
                              const std::string& uid) {
  const auto secrets = BIVY_TRY(connection.client.list(
      kube::kSecrets, {release.namespace_, "owner=helm,name=" + release.name}));
  History history{connection.clusterId(), release};
  for (const auto& secret : secrets) {
    if (auto mark = releaseMarkOf(kube::metadataOf(secret))) history.mark = std::move(mark);
  }
  for (const auto& secret : secrets) {
    auto& revision = history.revisions.emplace_back(revisionOf(secret));
    if (history.belongsTo(uid)) revision.rendering = BIVY_TRY(renderingIn(secret));
  }
  std::ranges::sort(history.revisions, {}, &Revision::number);
  return history;
}

Result<Members> History::members(Connection& connection) const {
  std::vector<ObjectId> ids;
  for (const auto& revision : revisions) {
    std::ranges::move(revision.rendering.ids(), std::back_inserter(ids));
  }
  Members members;
  for (auto& object : BIVY_TRY(connection.findAll(ids))) {
    (owns(*this, object) ? members.ours : members.strangers).push_back(std::move(object));
  }
  return members;
}

}  // namespace bivy::kubernetes
