// The private directory, and the files in it.

#include "plugins/local/kinds.hpp"
#include "plugins/local/marked_kind.hpp"

#include <fcntl.h>
#include <climits>
#include <cstdio>
#include <ranges>
#include <span>

namespace bivy::local {
namespace {

/// The path goes into the mark, which some file systems limit to 1024 bytes.
constexpr std::size_t kMaxPathLength = 512;

std::string directoryName(const std::string& uid) { return stemOf(uid, {kDirectory}); }

class DirectoryKind final : public MarkedKind<sdk::NoSpec> {
  KindInfo info() const override {
    return {.name = kDirectory, .takesToken = true, .retaggable = true};
  }

  std::string idPrefix(const Root& root, const std::string& uid) const override {
    return directoryPath(root, uid);
  }

  std::vector<ObjectRef> removedAfter() const override { return {{kProcess}, {kFile}}; }

  Result<bool> exists(const Root& root, const Mark& mark) const override {
    return BIVY_TRY(typeOf(root.fd(), directoryName(mark.uid))).has_value();
  }

  Result<Record> make(Session& session, const Root::Lock& lock, const sdk::NoSpec& /*spec*/,
                      const Mark& mark) const override {
    const auto& root = session.root;
    const auto name = directoryName(mark.uid);
    BIVY_TRY(root.write(lock, {mark}));
    if (::mkdirat(root.fd().get(), name.c_str(), S_IRWXU) != 0) {
      return cannot("make", root.pathOf(name));
    }
    return Record{mark};
  }

  Result<Observation> observe(Session& session, const sdk::NoSpec& /*spec*/,
                              const Record& record) const override {
    const auto id = idOf(session.root, record.mark);
    if (BIVY_TRY(typeOf(session.root.fd(), directoryName(record.mark.uid))) != S_IFDIR) {
      return Observation{
          .state = Presence::Failed, .id = id, .reason = "it is no longer a directory"};
    }
    return Observation{.state = Presence::Ready, .id = id};
  }

  Result<> shrink(const Root& root, const DestroyRequest& request) const override {
    if (!BIVY_TRY(find(root, request.uid, request.id))) return {};
    return removeTree(root.fd(), directoryName(request.uid), request.id);
  }

  Result<Removal> remove(Session& session, const Root::Lock& /*lock*/, const Record& record,
                         const DestroyRequest& /*request*/) const override {
    if (BIVY_TRY(exists(session.root, record.mark))) return sdk::removing("it was made again");
    return sdk::removed();
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto& root = session.root;
    {
      const auto lock = BIVY_TRY(root.lock());
      auto record = BIVY_TRY(find(root, request.mark.uid, request.id));
      if (!record) return Retagged{.absent = true};
      record->mark.terms = request.mark.terms;
      record->mark.origin = request.mark.origin;
      BIVY_TRY(root.write(lock, *record));
    }
    // A power cut must not bring back an earlier expiry.
    if (::fsync(root.fd().get()) != 0) return cannot("save the mark of", request.id);
    return Retagged{};
  }
};

class FileKind final : public MarkedKind<FileSpec> {
  KindInfo info() const override { return {.name = kFile, .takesToken = true}; }

  std::string idPrefix(const Root& root, const std::string& uid) const override {
    return directoryPath(root, uid) + '/';
  }

  std::vector<ObjectRef> removedAfter() const override { return {{kProcess}}; }

  Result<bool> exists(const Root& root, const Mark& mark) const override {
    const auto steps = BIVY_TRY(stepsOf(mark));
    Fd folder = BIVY_TRY(openDirectory(root.fd(), directoryName(mark.uid)));
    for (const auto& step : foldersOf(steps)) {
      if (folder) folder = BIVY_TRY(openDirectory(folder, step));
    }
    return folder && BIVY_TRY(typeOf(folder, steps.back())).has_value();
  }

  Result<Record> make(Session& session, const Root::Lock& lock, const FileSpec& spec,
                      const Mark& mark) const override {
    const auto& root = session.root;
    const auto path = idOf(root, mark);
    const auto steps = BIVY_TRY(stepsOf(mark));
    Fd folder = BIVY_TRY(openOwnDirectory(root, mark.uid));
    BIVY_TRY(root.write(lock, {mark}));

    for (const auto& step : foldersOf(steps)) {
      if (::mkdirat(folder.get(), step.c_str(), 0755) != 0 && errno != EEXIST) {
        return cannot("write", path);
      }
      folder = BIVY_TRY(openDirectory(folder, step));
      if (!folder) return cannot("write", path, ENOTDIR);
    }
    // Written aside and moved in, so that a file that exists is complete.
    const auto draft = stemOf(mark) + kDraftSuffix;
    if (!writeFile(root.fd(), draft, spec.text) ||
        ::renameat(root.fd().get(), draft.c_str(), folder.get(), steps.back().c_str()) != 0) {
      return cannot("write", path);
    }
    return Record{mark};
  }

  Result<Observation> observe(Session& session, const FileSpec& /*spec*/,
                              const Record& record) const override {
    return Observation{.state = Presence::Ready, .id = idOf(session.root, record.mark)};
  }

  Result<Removal> remove(Session& session, const Root::Lock& /*lock*/, const Record& record,
                         const DestroyRequest& request) const override {
    const auto& root = session.root;
    const auto steps = BIVY_TRY(stepsOf(record.mark));
    // Whatever resists is in the directory, whose own removal takes it or names it.
    if (BIVY_TRY(root.read(request.uid, {kDirectory}))) {
      const auto directory = openForRemoval(root.fd(), directoryName(request.uid), request.id);
      if (directory && *directory) prune(*directory, steps);
    }
    return sdk::removed();
  }

  static Result<std::vector<std::string>> stepsOf(const Mark& mark) {
    return splitPath(PartKey::parse(mark.part).subject);
  }

  static std::span<const std::string> foldersOf(std::span<const std::string> steps) {
    return steps.first(steps.size() - 1);
  }

  /// On failure, `errno` says why.
  static bool writeFile(const Fd& folder, const std::string& name, std::string_view text) {
    ::unlinkat(folder.get(), name.c_str(), 0);
    const Fd file =
        openAt(folder, name, O_WRONLY | O_CREAT | O_EXCL, text.starts_with("#!") ? 0755 : 0644);
    if (!file) return false;
    while (!text.empty()) {
      const auto written = TEMP_FAILURE_RETRY(::write(file.get(), text.data(), text.size()));
      if (written < 0) return false;
      text.remove_prefix(written);
    }
    return true;
  }

  /// Removes a file, and those of its folders that this leaves empty.
  static void prune(const Fd& folder, std::span<const std::string> steps) {
    const auto& name = steps.front();
    if (steps.size() == 1) {
      ::unlinkat(folder.get(), name.c_str(), 0);
    } else if (const auto inner = openForRemoval(folder, name, name); inner && *inner) {
      prune(*inner, steps.subspan(1));
      ::unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR);
    }
  }
};

}  // namespace

std::unique_ptr<sdk::Removable<Session>> directoryKind() {
  return std::make_unique<DirectoryKind>();
}

std::unique_ptr<sdk::Removable<Session>> fileKind() { return std::make_unique<FileKind>(); }

std::string directoryPath(const Root& root, const std::string& uid) {
  return root.pathOf(directoryName(uid));
}

Result<Fd> openOwnDirectory(const Root& root, const std::string& uid) {
  if (BIVY_TRY(root.read(uid, {kDirectory}))) {
    if (Fd directory = BIVY_TRY(openDirectory(root.fd(), directoryName(uid)))) return directory;
  }
  return refuse(ErrorClass::Fatal, "the directory {} was removed or replaced",
                directoryPath(root, uid));
}

Result<std::vector<std::string>> splitPath(std::string_view path) {
  const auto invalid = [](const std::string& rule) {
    return refuse(ErrorClass::Invalid, "the path must {}", rule);
  };
  if (path.empty()) return invalid("not be empty");
  if (path.starts_with('/')) return invalid("be relative to the directory");
  if (path.find('\0') != std::string_view::npos) return invalid("not contain a NUL character");
  if (path.size() > kMaxPathLength) return invalid(fmt::format("fit in {} bytes", kMaxPathLength));

  std::vector<std::string> steps;
  for (const auto letters : std::views::split(path, '/')) {
    const auto& step = steps.emplace_back(letters.begin(), letters.end());
    if (step == "..") return invalid("stay in the directory, with no \"..\"");
    if (step.empty() || step == ".") return invalid("have no empty or \".\" step");
    if (step.size() > NAME_MAX) return invalid(fmt::format("have no step over {} bytes", NAME_MAX));
  }
  return steps;
}

}  // namespace bivy::local
