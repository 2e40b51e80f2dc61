#pragma once

// Judges the objects that a policy keeps a listing from reading. One protected object of a stranger
// must neither hide ours nor block every destroy in the account.

#include "plugins/aws/marked/marked.hpp"

namespace bivy::aws::services {

/// The tags that the tagging API shows, by ARN, of the objects that are marked for `uid`.
Result<std::map<std::string, Tags>> taggedObjects(Session& session, const UidFilter& uid);

/// `arn:<partition>:<service>:<region>:<account>:<resource>`.
std::string arnOf(const Session& session, std::string_view service, std::string_view resource);

/// The denied reads in one listing of one kind.
class Denials {
 public:
  /// Reads an object that does not exist, and returns true if AWS answers that.
  using Probe = std::function<bool()>;
  /// The name for such an object.
  static constexpr const char* kNoSuchName = "no-such-object-7c1e90d4";

  /// `verb` tells apart the reads of one kind that need different permissions.
  Denials(Session& session, std::string_view kind, const UidFilter& uid, const char* verb = "read")
      : session_(session), kind_(kind), uid_(uid), verb_(verb) {}

  /// Records that some object of the kind could be read.
  void noteRead() { mayRead_ = true; }

  /// An `arn` that ends in `*` stands for all that begin like it. It is empty for an object that
  /// the tagging API cannot show.
  void add(std::string id, std::string arn, Error error) {
    denied_.push_back({std::move(id), std::move(arn), std::move(error)});
  }

  /// Returns the tags, by id, of the denied objects that the tagging API shows to be marked. A
  /// stranger's object gets a notice. One that may be ours goes to `session.unreadable`.
  std::map<std::string, Tags> judge(const Probe& probe = {});

 private:
  struct Denial {
    std::string id;
    std::string arn;
    Error error;
  };

  bool mayReadOthers(const Probe& probe);

  Session& session_;
  std::string kind_;
  const UidFilter& uid_;
  const char* verb_;
  bool mayRead_ = false;
  std::vector<Denial> denied_;
};

/// Moves `session.unreadable` into `discovery`, which is then incomplete.
void addUnreadable(Discovery& discovery, Session& session);

}  // namespace bivy::aws::services
