#pragma once

#include "core/manifest/references.hpp"
#include "core/model/pool.hpp"

#include <bivy/problems.hpp>
#include <bivy/yaml.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

struct SourceFile {
  std::string name;
  std::string bytes;
  /// The absolute path of the folder where its relative paths start, if it is on this machine.
  std::optional<std::string> directory;
};

/// What the command line adds to every document.
struct Overrides {
  /// A document that names another namespace is refused, unless `replaceNamespace`.
  std::optional<std::string> namespaceName;
  bool replaceNamespace = false;
  /// Without `namespaceName`, this is the namespace of a document that names none.
  std::string defaultNamespace = "default";
  StringMap vars;
  Flags flags;
  /// Without this, a Pool is refused.
  bool takesPools = false;
  /// Rewrites each file's documents before they are read, such as those of other tools.
  std::function<void(const std::string& file, std::vector<Document>&, Problems&)> translate;
};

/// Where a resource or a pool was written.
struct Source {
  std::string file;
  std::shared_ptr<const Document> document;
  /// The object as written, inside `document`, and its path there if it is in a list.
  const Json* source = nullptr;
  std::string path;
  /// See `SourceFile::directory`.
  std::optional<std::string> directory;

  Problem problem(const Finding& finding) const;
};

struct PoolManifest;

/// A resource and where it was written. Its config has not been checked against its provider yet.
struct Manifest : Source {
  Resource resource;
  /// The values of `Overrides::vars` that the resource uses.
  JsonObject vars;
  /// These flags have been applied to `resource`.
  Flags flags;
  /// This is false if the resource could not be read. Then only its name and namespace are set.
  bool readable = false;
  /// The pool whose template has the resource, if any. The namespace is then that of a made-up
  /// member.
  std::shared_ptr<const PoolManifest> pool;
};

/// Puts the namespace that counts in place of the one that `metadata` was written with.
void placeInNamespace(Metadata& metadata, const Overrides& overrides, Findings& findings);

/// Returns the resources of a document by path: the document itself, or the items of a list.
std::vector<std::pair<std::string, Json*>> resourcesIn(Json& root);

/// Sets the labels and the ttl. A resource whose destruction policy is `never` gets no ttl.
void applyFlags(Resource& resource, const Flags& flags);

/// Reads every document of every file, in order. All that is wrong goes to `problems`.
std::vector<Manifest> readManifests(const std::vector<SourceFile>& files,
                                    const Overrides& overrides, Problems& problems);

/// Reads a document that was never text, so its numbers stay numbers. `name` stands for its file.
Manifest readManifest(const std::string& name, const Json& root, Overrides overrides,
                      Problems& problems);

/// Works as `readManifest` for a document that may be a Pool.
std::vector<Manifest> readManifests(const std::string& name, const Json& root, Overrides overrides,
                                    Problems& problems);

/// Reads names and namespaces, and leaves providers and configs unchecked, so that a file that no
/// longer validates can still be destroyed. A Pool is one entry, with that kind.
std::vector<Resource> readNames(const std::vector<SourceFile>& files, const Overrides& overrides,
                                Problems& problems);

/// Answers `var.*` and `self.*`, and passes references to resources on to `outputs`. An empty
/// `uid` is not known yet. The arguments must outlive the result.
Lookup lookupFor(const Resource& resource, const JsonObject& vars, const std::string& uid,
                 Lookup outputs);

}  // namespace bivy
