#pragma once

#include "bivy/v1alpha1/provisioner.pb.h"
#include "core/model/record.hpp"

#include <bivy/problems.hpp>

#include <grpcpp/support/status_code_enum.h>

#include <string>

namespace bivy::server {

namespace api = bivy::v1alpha1;
using Code = grpc::StatusCode;

/// Whether advice names calls and fields, or commands and flags.
enum class Wording { Api, Cli };

/// The failure of a call. Handlers throw it, which also undoes what they wrote.
struct Refusal {
  Code code = Code::INTERNAL;
  std::string message;
  api::Reason reason = api::REASON_UNSPECIFIED;
  /// The problems are in the core's words, which are the command line's.
  Problems problems;
  /// The message for `Wording::Cli`, if that is another.
  std::string cliMessage;
  Uids uids;
};

/// A failed call names at most this many problems, or resources.
inline constexpr std::size_t kMostProblems = 10;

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

/// Returns the refusal for an error of the core about a pool or a claim.
Refusal poolRefusal(const Error& error);

/// Refuses the call because the cloud has failed. `what` says what that means for the call.
[[noreturn]] void refuseForCloud(std::string_view what, const Error& error);

/// Refuses a call that the server's next start can answer.
[[noreturn]] void refuseWhileStopping();

template <class T>
T orRefuse(Result<T> result) {
  if (!result) refuseWith(result.error());
  return detail::unwrap(std::move(result));
}

/// Runs `work`, and returns what it threw.
std::optional<Refusal> attempt(const std::function<void()>& work);

/// For `Wording::Api`, rewrites the commands and flags in the core's advice as calls and fields.
std::string worded(std::string message, Wording wording);

}  // namespace bivy::server
