#include <bivy/encoding.hpp>

#include <curl/curl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace bivy {
namespace {

const unsigned char* bytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* bufferOf(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string encodeBase64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(bufferOf(text), bytesOf(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> decodeBase64(std::string_view text) {
  std::string input(text);
  std::erase_if(input, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  const auto padding = input.size() - std::min(input.find('='), input.size());
  if (padding > 2 || (padding > 0 && input.back() != '=')) return std::nullopt;
  std::string bytes(input.size(), '\0');
  const int size = EVP_DecodeBlock(bufferOf(bytes), bytesOf(input), static_cast<int>(input.size()));
  if (size < static_cast<int>(padding)) return std::nullopt;
  bytes.resize(size - padding);
  return bytes;
}

std::string sha256Hex(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (SHA256(bytesOf(bytes), bytes.size(), bufferOf(digest)) == nullptr) {
    throw std::runtime_error("OpenSSL offers no SHA-256");
  }
  return boost::algorithm::hex_lower(digest);
}

std::string percentEncode(std::string_view text) {
  // libcurl takes a length of 0 to mean that the text ends with a NUL.
  if (text.empty()) return {};
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::length_error("the text is too long for a URL");
  return encoded.get();
}

std::optional<Time> parseHttpDate(const std::string& text) {
  const std::chrono::seconds date(curl_getdate(text.c_str(), nullptr));
  return date > 0s ? std::optional(Time(date)) : std::nullopt;
}

std::string singleQuote(std::string_view text) {
  return '\'' + boost::replace_all_copy(std::string(text), "'", R"('\'')") + '\'';
}

std::string shellQuote(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./_-";
  const bool plain = !text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos;
  return plain ? std::string(text) : singleQuote(text);
}

}  // namespace bivy
