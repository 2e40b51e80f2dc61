#include <bivy/error.hpp>

namespace bivy {

bool Error::retryable() const {
  return class_ == ErrorClass::Throttled || class_ == ErrorClass::Transient ||
         class_ == ErrorClass::InUse;
}

bool Error::aboutCredentials() const { return code == kBadCredentials || code == kWrongScope; }

bool Error::deniedByPolicy() const { return class_ == ErrorClass::Denied && !aboutCredentials(); }

std::string Error::summary() const {
  std::string line = field.empty() ? message : fmt::format("{}: {}", field, message);
  if (!code.empty() && line.find(code) == std::string::npos) line += fmt::format(" ({})", code);
  const char* separator = "; held by ";
  for (const auto& holder : holders) {
    line += fmt::format("{}{} {}", std::exchange(separator, ", "), holder.kind, holder.id);
  }
  return line;
}

std::string Error::text() const {
  return requestId.empty() ? summary() : fmt::format("{} [request {}]", summary(), requestId);
}

Failure invalidField(std::string field, std::string message) {
  return Failure(Error{.class_ = ErrorClass::Invalid,
                       .message = std::move(message),
                       .refused = true,
                       .field = std::move(field)});
}

}  // namespace bivy
