#include "core/model/origin.hpp"

#include <boost/algorithm/string/trim.hpp>

namespace bivy {
namespace {

constexpr std::size_t kLongestOwner = 64;
constexpr std::size_t kLongestJob = 256;

/// IAM takes the fewest characters, and fails the whole create for a wrong one.
bool suitsEveryCloud(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return (byte < 128 && std::isalnum(byte) != 0) ||
         std::string_view(" _.:/=+-@").find(letter) != std::string_view::npos;
}

bool continuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

std::string toOwner(std::string_view name) {
  std::string owner;
  for (const char letter : name) {
    if (!continuesCharacter(letter)) owner += suitsEveryCloud(letter) ? letter : '_';
  }
  return boost::trim_copy(owner.substr(0, kLongestOwner));
}

Origin makeOrigin(std::string_view owner, std::string_view job) {
  const bool fits = job.size() <= kLongestJob && std::ranges::all_of(job, suitsEveryCloud);
  return {toOwner(owner), std::string(fits ? job : "")};
}

}  // namespace bivy
