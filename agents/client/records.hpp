#pragma once

#include "agents/client/connection.hpp"

namespace bivy::client {

/// Reads the server's records. Commands read one record many times over, so each is kept until
/// `forget`, or for a few seconds.
class Records {
 public:
  /// The arguments must outlive this object.
  Records(const Clock& clock, Connection& connection, const Settings& settings)
      : clock_(clock), connection_(connection), settings_(settings) {}

  std::optional<Record> get(const std::string& uid);
  std::optional<Record> latest(const std::string& namespaceName, const std::string& name);
  /// Returns all that match, or only the first. With `writable`, a query of all namespaces leaves
  /// out those that the caller may only read.
  std::vector<Record> list(const Query& query, bool writable, bool firstOnly = false);
  Journal journal(const std::string& uid);
  std::vector<Event> events(const Record& record);
  Record withSecrets(const std::string& uid);
  Result<cli::Observed> observe(const std::string& uid);

  /// Decodes a resource that has its `cli_view`.
  Record take(const api::Resource& message);
  /// Says that any record may have changed.
  void forget() { known_.clear(); }

 private:
  struct Known {
    Record record;
    Journal journal;
    std::optional<cli::Observed> observed;
    Instant readAt;
  };

  std::optional<Record> fetch(api::GetRequest request);

  const Clock& clock_;
  Connection& connection_;
  const Settings& settings_;
  std::map<std::string, Known> known_;
};

Event toEvent(const api::Event& message, const std::string& resource);

/// Reads a `cli_view`. Throws if it is not what this client expects.
template <class View>
View readView(const std::string& text) {
  auto view = fromJsonText<View>(text);
  if (view) return std::move(*view);
  throw std::runtime_error("cannot read the server's answer; use the same version of bivy as it");
}

}  // namespace bivy::client
