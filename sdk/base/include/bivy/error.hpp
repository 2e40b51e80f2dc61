#pragma once

#include <bivy/time.hpp>

#include <fmt/format.h>
#include <boost/describe.hpp>
#include <tl/expected.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// What the caller should do next.
enum class ErrorClass {
  Invalid,    ///< Correct the input.
  Denied,     ///< Get other credentials or more rights. Says nothing about what exists.
  Throttled,  ///< Try again, more slowly.
  Transient,  ///< Try again.
  InUse,      ///< Remove its holders first.
  Quota,      ///< Make room, or ask for more.
  Conflict,   ///< The name or range is taken.
  Fatal,      ///< Nothing known helps.
};
BOOST_DESCRIBE_ENUM(ErrorClass, Invalid, Denied, Throttled, Transient, InUse, Quota, Conflict,
                    Fatal)

/// Codes of `Denied` errors after which no call can succeed, so that bivy does not try to roll
/// back.
inline constexpr const char* kWrongScope = "WrongScope";
inline constexpr const char* kBadCredentials = "BadCredentials";

/// An object in a cloud.
struct ObjectRef {
  std::string kind;
  std::string id;

  auto operator<=>(const ObjectRef&) const = default;
};
BOOST_DESCRIBE_STRUCT(ObjectRef, (), (kind, id))

struct Error {
  ErrorClass class_ = ErrorClass::Fatal;
  std::string message;
  /// The call certainly changed nothing. Left false, bivy assumes that it may have.
  bool refused = false;
  /// The cloud's own code and request id.
  std::string code;
  std::string requestId;
  /// For `Invalid`: the path in the config, such as `nodeGroups[0].name`.
  std::string field;
  std::optional<Duration> retryAfter;
  /// For `InUse`: what stands in the way.
  std::vector<ObjectRef> holders;
  /// With `kBadCredentials`: none are set up at all. This does not cross the plugin boundary.
  bool noCredentials = false;

  bool operator==(const Error&) const = default;

  bool retryable() const;
  /// True if the credentials are bad or lead to another scope, so that no other call can work.
  bool aboutCredentials() const;
  /// True if the credentials are good and lack a right, so that other calls may work.
  bool deniedByPolicy() const;
  /// Returns one line with field, message, code and holders, which is the same for every repeat.
  std::string summary() const;
  /// Returns the summary and the request id.
  std::string text() const;
};
BOOST_DESCRIBE_STRUCT(Error, (),
                      (class_, message, refused, code, requestId, field, retryAfter, holders))

template <class T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

/// A failure that may have changed something.
template <class... Args>
Failure fail(ErrorClass errorClass, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{errorClass, fmt::format(format, std::forward<Args>(args)...)});
}

/// A failure that changed nothing.
template <class... Args>
Failure refuse(ErrorClass errorClass, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{errorClass, fmt::format(format, std::forward<Args>(args)...), true});
}

/// A failure to get credentials that work.
template <class... Args>
Failure badCredentials(fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{ErrorClass::Denied, fmt::format(format, std::forward<Args>(args)...), true,
                       kBadCredentials});
}

/// A failure to find any credentials, which means that the operator does not use this cloud.
template <class... Args>
Failure noCredentials(fmt::format_string<Args...> format, Args&&... args) {
  auto failure = badCredentials(format, std::forward<Args>(args)...);
  failure.value().noCredentials = true;
  return failure;
}

/// A mistake in the config at `field`. bivy adds the file and line.
Failure invalidField(std::string field, std::string message);

namespace detail {
template <class T>
T unwrap(Result<T>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}
}  // namespace detail

}  // namespace bivy

/// The value of a Result; its error is returned from the enclosing function. Do not nest two.
/// In a braced initializer it must be the first element: g++ does not destroy earlier ones.
#define BIVY_TRY(...)                                                     \
  __extension__({                                                         \
    auto bivyTried = (__VA_ARGS__);                                       \
    if (!bivyTried) return ::bivy::Failure(std::move(bivyTried).error()); \
    ::bivy::detail::unwrap(std::move(bivyTried));                         \
  })
