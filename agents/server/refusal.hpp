#pragma once

#include "bivy/v1alpha1/provisioner.pb.h"
#include "core/model/record.hpp"

#include <bivy/problems.hpp>

#include <grpcpp/support/status_code_enum.h>

#include <string>

namespace bivy::server {

namespace api = bivy::v1alpha1;
using Code = grpc::StatusCode;

/// The failure of a call. Handlers throw it, which also undoes what they wrote.
struct Refusal {
  Code code = Code::INTERNAL;
  std::string message;
  api::Reason reason = api::REASON_UNSPECIFIED;
  Problems problems;
};

/// Refuses a field of the request itself.
[[noreturn]] void refuseField(std::string field, std::string message,
                              Code code = Code::INVALID_ARGUMENT);

/// Refuses a field of the request if `check` has failed.
inline void require(const char* field, const Result<>& check, Code code = Code::INVALID_ARGUMENT) {
  if (!check) refuseField(field, check.error().message, code);
}

/// Refuses a call that the resource's phase does not allow.
[[noreturn]] void refuseInPhase(const Record& record, std::string_view advice = "");

/// Refuses the call if there are any problems.
void refuseOn(Problems problems, Code code = Code::INVALID_ARGUMENT);

/// Refuses the call with an error of the core.
[[noreturn]] void refuseWith(const Error& error);

template <class T>
T orRefuse(Result<T> result) {
  if (!result) refuseWith(result.error());
  return detail::unwrap(std::move(result));
}

/// Runs `work`, and returns what it threw.
std::optional<Refusal> attempt(const std::function<void()>& work);

/// Rewrites the commands and flags in the core's advice as gRPC calls and fields.
std::string inApiTerms(std::string message);

}  // namespace bivy::server
