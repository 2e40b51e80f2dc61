#pragma once

#include "bivy/v1alpha1/provisioner.pb.h"

#include <bivy/error.hpp>
#include <bivy/problems.hpp>

#include <grpcpp/support/status_code_enum.h>

#include <string>

namespace bivy::server {

namespace api = bivy::v1alpha1;
using Code = grpc::StatusCode;

/// How a call fails. Handlers throw it, which also undoes what they wrote.
struct Refusal {
  Code code = Code::INTERNAL;
  std::string message;
  api::Reason reason = api::REASON_UNSPECIFIED;
  Problems problems;
};

/// For a field of the request itself.
[[noreturn]] void refuseField(std::string field, std::string message,
                              Code code = Code::INVALID_ARGUMENT);

/// Does nothing if there are no problems.
void refuseOn(Problems problems, Code code = Code::INVALID_ARGUMENT);

/// For an error of the core.
[[noreturn]] void refuseWith(const Error& error);

template <class T>
T orRefuse(Result<T> result) {
  if (!result) refuseWith(result.error());
  return detail::unwrap(std::move(result));
}

/// Runs `work`, and returns what it threw.
std::optional<Refusal> attempt(const std::function<void()>& work);

/// The core's advice names commands and flags. This names calls and fields.
std::string inApiTerms(std::string message);

}  // namespace bivy::server
