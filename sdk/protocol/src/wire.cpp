#include <bivy/wire.hpp>

namespace bivy::wire {

void give(std::string text, bivy_buffer* buffer) {
  auto* owner = new std::string(std::move(text));
  *buffer = {borrow(*owner), owner, [](void* owned) { delete static_cast<std::string*>(owned); }};
}

Received::~Received() {
  if (buffer_.release != nullptr) buffer_.release(buffer_.owner);
}

std::int32_t answer(bivy_buffer* reply, const std::function<Result<Json>()>& work) noexcept {
  try {
    const auto outcome = catchExceptions(work);
    give(serialize(outcome ? *outcome : toJson(outcome.error())), reply);
    return outcome ? BIVY_OK : BIVY_ERROR;
  } catch (...) {
    return BIVY_ERROR;  // Out of memory: the caller finds the empty reply malformed.
  }
}

Failure malformed(const Error& cause) {
  return fail(ErrorClass::Fatal, "malformed reply: {}", cause.text());
}

}  // namespace bivy::wire
