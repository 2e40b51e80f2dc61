#pragma once

// What bivyd and its client share beside the protocol files. The `cli_view` fields hold the core's
// own types, so that a command prints the same whether it reads a store or a server.

#include "core/lifecycle/plan_diff.hpp"

namespace bivy::server {

/// A caller that sends this header gets advice in the command line's words.
inline constexpr const char* kWordingHeader = "bivy-wording";
inline constexpr const char* kCliWording = "cli";
/// A claim that starts to wait sends this header, with the number of waiters before it.
inline constexpr const char* kAheadHeader = "bivy-ahead";

/// The API's enums list the core's values in the same order, after `UNSPECIFIED`.
template <class Api, class Core>
Api toApi(Core value) {
  return static_cast<Api>(static_cast<int>(value) + 1);
}

template <class Core>
Core toCore(int value) {
  return static_cast<Core>(value - 1);
}

using Observed = std::map<std::string, Observation>;

/// A record without its secrets. A secret output that was not asked for is null.
struct RecordView {
  std::string uid;
  Requests requests;
  Status status;
  /// Each part has only its kind, id and state.
  std::map<std::string, Part> parts;
  std::optional<Observed> observed;
};
BOOST_DESCRIBE_STRUCT(RecordView, (), (uid, requests, status, parts, observed))

struct PreviewView {
  Resource normalised;
  std::optional<std::vector<PartChange>> changes;
  std::vector<std::string> warnings;
};
BOOST_DESCRIBE_STRUCT(PreviewView, (), (normalised, changes, warnings))

}  // namespace bivy::server
