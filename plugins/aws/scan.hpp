#pragma once

// Finds marks among objects whose listing leaves out tags, which costs one call for each object.
// In a shared account those are mostly strangers', so a listing for one uid first tries its names.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// One kind of such objects.
struct ScanType {
  const char* kind;
  NameKind nameKind;
  /// The wait between two reads, where AWS allows the whole account only a few each second.
  Duration interval{};
};

struct ListedObject {
  std::string name;
  /// Tells it from an earlier object of that name, if the listing can.
  std::string version;
};

/// Gives no value if the object is gone.
using TagReader = std::function<Result<std::optional<Tags>>(const std::string& name)>;

/// The tags of the listed objects, by name. One that was read since the sweep or teardown began,
/// and is not looked for, is not read again. One that may not be read goes to `session.unreadable`.
Result<std::map<std::string, Tags>> scan(Session& session, const ScanType& type,
                                         const std::vector<ListedObject>& listed,
                                         const UidFilter& uid, const TagReader& read);

/// Records that an object with `tags` shows `name` to be its resource's, if that is our mark.
void noteName(Session& session, NameKind kind, const Tags& tags, const std::string& name);

/// The names that the cloud has shown to be those of `uid` since the sweep or teardown began.
std::set<std::string> provenNames(const Session& session, NameKind kind, const std::string& uid);

/// An entry for each kind of which `scan` could not read something that `uid` may own.
std::vector<Unlisted> unreadableKinds(const Session& session, const UidFilter& uid);

}  // namespace bivy::aws
