#pragma once

// Both sides of the C boundary in C++ terms.

#include <bivy/abi.h>
#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <functional>
#include <string>

namespace bivy::wire {

inline bivy_bytes borrow(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view view(bivy_bytes bytes) { return {bytes.data, bytes.size}; }

/// Hands `text` to the other side, which releases it.
void give(std::string text, bivy_buffer* buffer);

/// A buffer that the other side fills, released at the end of its scope.
class Received {
 public:
  Received() = default;
  Received(const Received&) = delete;
  Received& operator=(const Received&) = delete;
  ~Received();

  bivy_buffer* out() { return &buffer_; }
  std::string_view text() const { return view(buffer_.bytes); }

 private:
  bivy_buffer buffer_{};
};

/// Returns what `work` returns, and turns an exception into a `Fatal` error.
template <class Work>
auto catchExceptions(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& exception) {
    return fail(ErrorClass::Fatal, "threw an exception: {}", exception.what());
  } catch (...) {
    return fail(ErrorClass::Fatal, "threw an exception of an unknown type");
  }
}

/// Runs `work` and fills `reply` with its outcome. An exception becomes a `Fatal` error.
std::int32_t answer(bivy_buffer* reply, const std::function<Result<Json>()>& work) noexcept;

/// A reply that cannot be read says nothing about what the call did, so it is never `refused`.
Failure malformed(const Error& cause);

/// Reads a reply that the other side filled with `answer`.
template <class Reply>
Result<Reply> read(std::int32_t status, const Received& reply) {
  if (status == BIVY_OK) {
    auto value = fromJsonText<Reply>(reply.text());
    return value ? value : malformed(value.error());
  }
  const auto error = fromJsonText<Error>(reply.text());
  return error ? Failure(*error) : malformed(error.error());
}

}  // namespace bivy::wire
