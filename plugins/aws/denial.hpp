#pragma once

// AWS denies a call either for its credentials or by a policy. Only a policy lets other calls work.

#include <bivy/error.hpp>

namespace bivy::aws {

inline bool isAboutCredentials(const Error& error) {
  return error.code == kBadCredentials || error.code == kWrongScope;
}

inline bool isDeniedByPolicy(const Error& error) {
  return error.class_ == ErrorClass::Denied && !isAboutCredentials(error);
}

}  // namespace bivy::aws
