#include <bivy/file.hpp>

#include <array>
#include <cstring>
#include <memory>

namespace bivy {

Result<std::string> readFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "rbe"),
                                                               std::fclose);
  return readFile(path, stream.get());
}

Result<std::string> readFile(const std::string& name, std::FILE* stream) {
  std::string bytes;
  std::array<char, 4096> piece{};
  while (stream != nullptr && std::ferror(stream) == 0) {
    if (bytes.size() > kMaxFileBytes) {
      return refuse(ErrorClass::Invalid, "{}: larger than {} MiB; split it", name,
                    kMaxFileBytes >> 20);
    }
    if (std::feof(stream) != 0) return bytes;
    bytes.append(piece.data(), std::fread(piece.data(), 1, piece.size(), stream));
  }
  return refuse(ErrorClass::Invalid, "cannot read {}: {}", name, std::strerror(errno));
}

Result<> writePrivately(const std::string& path, std::string_view text) {
  std::string draft = path + ".XXXXXX";
  const int descriptor = ::mkstemp(draft.data());
  const bool written = descriptor >= 0 &&
                       ::write(descriptor, text.data(), text.size()) == std::ssize(text) &&
                       ::rename(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (written) return {};
  ::unlink(draft.c_str());
  return refuse(ErrorClass::Fatal, "cannot write {}: {}", path, std::strerror(error));
}

}  // namespace bivy
