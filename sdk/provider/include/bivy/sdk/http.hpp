#pragma once

#include <bivy/error.hpp>

#include <string>

namespace bivy::sdk {

/// What an HTTP status other than 2xx usually means. Its `code` is the status in digits. Correct
/// the result where your cloud differs, as when a 409 means that a name is taken.
inline Error httpError(int status, std::string message) {
  const bool clientFault = status / 100 == 4 && status != 408;
  Error error{.class_ = clientFault ? ErrorClass::Invalid : ErrorClass::Transient,
              .message = std::move(message),
              .refused = clientFault,
              .code = std::to_string(status)};
  if (status / 100 == 3) error.class_ = ErrorClass::Fatal;
  if (status == 401 || status == 403) error.class_ = ErrorClass::Denied;
  if (status == 409) error.class_ = ErrorClass::InUse;
  if (status == 429) error.class_ = ErrorClass::Throttled;
  return error;
}

}  // namespace bivy::sdk
