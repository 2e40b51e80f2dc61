#include "core/store/bucket/machine.hpp"

#include "core/engine/environment.hpp"

#include <bivy/file.hpp>

namespace bivy::bucket {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyDigits = 64;

std::string loadKey(const fs::path& directory, const Random& random) {
  const auto file = directory / "key";
  std::error_code ignored;
  if (fs::create_directories(directory, ignored))
    fs::permissions(directory, fs::perms::owner_all, ignored);
  if (!fs::exists(file, ignored)) {
    const auto draft = fmt::format("{}.{:x}", file.string(), random());
    if (const auto written = writePrivately(draft, randomHex(random, kKeyDigits)); !written) {
      throw StoreError(written.error().message +
                       "; set XDG_STATE_HOME to a folder that you may write");
    }
    // A link fails if another process has been quicker, whose key then counts.
    fs::create_hard_link(draft, file, ignored);
    fs::remove(draft, ignored);
  }
  const auto key = readFile(file);
  if (!key) throw StoreError(key.error().message);
  if (key->size() != kKeyDigits) throw StoreError(file.string() + " is damaged; remove it");
  return *key;
}

}  // namespace

Machine::Machine(const fs::path& directory, const Clock& clock, const Random& random)
    : key_(loadKey(directory, random)),
      lock_(directory / "workers.lock"),
      // Machines that start from one disk image have the same file, but not the same boot.
      id_(sha256Hex(lock_.fileId() + clock.bootId()).substr(0, 32)) {}

/// The inner digest has a fixed length, so a signature cannot be extended.
std::string Machine::sign(const Json& value) const {
  return sha256Hex(key_ + sha256Hex(serialize(value)));
}

std::string Machine::signDocument(const Entry& entry) const {
  const auto& requests = entry.requests;
  // A claim from any machine adds labels and a ttl, which run nothing.
  auto document = requests.document;
  document.metadata.labels.clear();
  document.spec.ttl.reset();
  JsonArray signedValues{Json(entry.uid), toJson(document), Json(requests.vars),
                         Json(requests.directory)};
  // A record of an earlier version has no such folder, and keeps its signature.
  if (requests.manifestDirectory) signedValues.emplace_back(*requests.manifestDirectory);
  return sign(signedValues);
}

std::string Machine::signTemplate(const Pool& pool) const {
  return sign(JsonArray{Json(pool.id.text()), toJson(pool.template_)});
}

/// The signature covers only what reaches a provider or a hook, since any takeover edits the rest.
std::string Machine::signJournal(const Entry& entry) const {
  JsonArray signedValues{Json(entry.uid), toJson(entry.status.scope),
                         Json(entry.status.outputTemplate), Json(entry.status.outputs)};
  for (const auto& [key, part] : entry.parts) {
    signedValues.push_back(JsonArray{Json(key), toJson(part.plan), toJson(part.mark), Json(part.id),
                                     Json(part.token), Json(part.seed), Json(part.outputs)});
    if (part.saved) signedValues.emplace_back(*part.saved);
  }
  return sign(signedValues);
}

Authorship Machine::authorship(const Entry& entry) const {
  const bool untouched = !entry.status.scope && entry.parts.empty() &&
                         entry.status.outputs.empty() && entry.status.outputTemplate.empty();
  return {entry.documentSignature == signDocument(entry),
          untouched || entry.journalSignature == signJournal(entry)};
}

}  // namespace bivy::bucket
