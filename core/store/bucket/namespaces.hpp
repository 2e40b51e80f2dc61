#pragma once

#include "core/store/bucket/machine.hpp"

namespace bivy::bucket {

/// This process's copies of the namespaces' objects, and its transactions on them.
///
/// A transaction edits a draft, which becomes one conditional write. If another process has written
/// first, the edits are made again on the new version, or else the whole transaction runs again.
class Namespaces {
 public:
  /// One step of a transaction. It returns false if it cannot be made on this version.
  using Edit = std::function<bool(NamespaceState&)>;

  /// What an edit rests on.
  enum class Basis {
    Itself,  ///< Only on what it checks itself, as a holder's progress rests on its lease.
    Reads,   ///< On all that the transaction has read in the namespace.
  };

  struct Copy {
    NamespaceState state;
    std::string etag;
    /// When the bucket last confirmed this version: by our boot clock, and by its own.
    Instant readAt;
    Time confirmedAt;
  };

  /// The arguments must outlive this object. A copy is read again once it is `maxAge` old.
  Namespaces(Objects& objects, const Machine& machine, const Clock& clock, Duration maxAge,
             Duration lease)
      : objects_(objects), machine_(machine), clock_(clock), maxAge_(maxAge), lease_(lease) {}

  Result<> atomically(const std::function<Result<>()>& work);

  // These three may be called only in a transaction, which sees one version of each namespace.
  // A state lasts until the next edit.
  const NamespaceState& read(const std::string& name);
  ReadSet& readSet(const std::string& name) { return transaction_->reads[name]; }
  bool edit(const std::string& name, Basis basis, const Edit& step);

  /// Returns the state as the transaction has it, or else as it was last read, with no request.
  const NamespaceState& peek(const std::string& name) const;
  const std::map<std::string, Copy>& copies() const { return copies_; }

  /// Returns the names of the namespaces that may not be empty, and reads none of them.
  std::set<std::string> listed();
  /// Reads all namespaces that are not empty, and returns their names.
  std::vector<std::string> readAllLive();
  /// Removes the keys under `live/` that a process has left behind as it died.
  void dropStaleListings();

  /// Returns a number that rises whenever another's write is seen.
  std::int64_t changesSeen() const { return changesSeen_; }

 private:
  struct Draft {
    NamespaceState state;
    std::vector<Edit> steps;
    Basis basis = Basis::Itself;
  };
  struct Transaction {
    std::map<std::string, ReadSet> reads;
    std::map<std::string, Draft> drafts;
  };

  bool due(const std::string& name) const;
  /// Returns true if the namespace has changed.
  bool fetch(const std::string& name, Copy& copy) const;
  /// Returns false if the transaction must run again.
  bool write(const std::string& name, Draft& draft, Objects::Retry& retry);
  bool landed(const NamespaceState& current, std::int64_t version) const;
  std::multimap<std::string, std::int64_t> listings();

  Objects& objects_;
  const Machine& machine_;
  const Clock& clock_;
  Duration maxAge_;
  Duration lease_;
  std::map<std::string, Copy> copies_;
  std::optional<Transaction> transaction_;
  std::int64_t changesSeen_ = 0;
};

}  // namespace bivy::bucket
