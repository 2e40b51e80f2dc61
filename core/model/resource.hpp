#pragma once

// What a user declares. schemas/resource.schema.json describes each field.

#include <bivy/json.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy {

inline constexpr const char* kApiVersion = "bivy.dev/v1alpha1";
inline constexpr Duration kDefaultTimeout = 30min;

/// How long a resource may live. Its text is a duration, or `never`.
struct Ttl {
  /// No length means that the resource never expires.
  std::optional<Duration> length;

  bool operator==(const Ttl&) const = default;
};

/// The ttl of a new resource whose document names none.
inline constexpr Ttl kDefaultTtl{24h};

std::optional<Ttl> parseTtl(std::string_view text);
std::string formatTtl(const Ttl& ttl);
Json toJson(const Ttl& ttl);
void decode(const Json& json, Ttl& out);

enum class OnFailure { Destroy, Keep };
BOOST_DESCRIBE_ENUM(OnFailure, Destroy, Keep)
template <>
inline constexpr bool kLowerCamelCase<OnFailure> = true;

enum class DestructionPolicy { OnDeletion, OnTestSuccess, OnTestCompletion, Never };
BOOST_DESCRIBE_ENUM(DestructionPolicy, OnDeletion, OnTestSuccess, OnTestCompletion, Never)
template <>
inline constexpr bool kLowerCamelCase<DestructionPolicy> = true;

enum class OnError { Continue, Block };
BOOST_DESCRIBE_ENUM(OnError, Continue, Block)
template <>
inline constexpr bool kLowerCamelCase<OnError> = true;

struct Hook {
  std::string name;
  std::vector<std::string> command;
  Duration timeout = 5min;
  OnError onError = OnError::Continue;
};
BOOST_DESCRIBE_STRUCT(Hook, (), (name, command, timeout, onError))

/// It has no `onError`, since its failure always fails the create.
struct PostCreateHook {
  std::string name;
  std::vector<std::string> command;
  Duration timeout = 5min;
};
BOOST_DESCRIBE_STRUCT(PostCreateHook, (), (name, command, timeout))

struct Hooks {
  std::vector<Hook> preDestroy;
  /// Absent and not empty without any, since a bucket signs the document's JSON.
  std::optional<std::vector<PostCreateHook>> postCreate;

  bool any() const { return !preDestroy.empty() || (postCreate && !postCreate->empty()); }
};
BOOST_DESCRIBE_STRUCT(Hooks, (), (preDestroy, postCreate))

struct Metadata {
  std::string name;
  std::string namespace_;
  StringMap labels;
  StringMap annotations;
  std::vector<std::string> finalizers;
};
BOOST_DESCRIBE_STRUCT(Metadata, (), (name, namespace_, labels, annotations, finalizers))

struct Spec {
  std::string provider;
  /// These include the dependencies that references imply.
  std::vector<std::string> dependsOn;
  std::vector<std::string> conflictsWith;
  /// With no ttl, a new resource gets the default, and an existing one keeps its expiry.
  std::optional<Ttl> ttl;
  Duration timeout = kDefaultTimeout;
  OnFailure onFailure = OnFailure::Destroy;
  DestructionPolicy destructionPolicy = DestructionPolicy::OnDeletion;
  bool protected_ = false;
  JsonObject vars;
  Hooks hooks;
  /// The config is kept as it was written, with its references.
  JsonObject config;
};
BOOST_DESCRIBE_STRUCT(Spec, (),
                      (provider, dependsOn, conflictsWith, ttl, timeout, onFailure,
                       destructionPolicy, protected_, vars, hooks, config))

/// What the command line put on top of a document. It lasts until it is given again.
struct Flags {
  std::optional<Ttl> ttl;
  StringMap labels;
};
BOOST_DESCRIBE_STRUCT(Flags, (), (ttl, labels))

struct Resource {
  std::string apiVersion = kApiVersion;
  std::string kind = "Resource";
  Metadata metadata;
  Spec spec;
};
BOOST_DESCRIBE_STRUCT(Resource, (), (apiVersion, kind, metadata, spec))

}  // namespace bivy
