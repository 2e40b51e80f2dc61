#include "plugins/openstack/ssh_key.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/hex.hpp>

#include <openssl/evp.h>

#include <memory>
#include <stdexcept>

namespace bivy::openstack {
namespace {

constexpr std::string_view kKeyType = "ssh-ed25519";
constexpr std::size_t kKeyBytes = 32;
constexpr std::size_t kBlockBytes = 8;
constexpr std::size_t kLineLength = 70;

const unsigned char* bytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* roomIn(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string sshNumber(std::size_t number) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::string sshString(std::string_view bytes) { return sshNumber(bytes.size()).append(bytes); }

std::string publicHalf(const std::string& secret) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytesOf(secret), secret.size()),
      EVP_PKEY_free);
  std::string half(kKeyBytes, '\0');
  auto size = half.size();
  if (!key || EVP_PKEY_get_raw_public_key(key.get(), roomIn(half), &size) != 1) {
    throw std::runtime_error("cannot derive an Ed25519 key from the part's seed");
  }
  return half;
}

}  // namespace

// The layout is that of PROTOCOL.key in OpenSSH, with no cipher.
SshKey deriveSshKey(const std::string& seed) {
  const auto secret = boost::algorithm::unhex(seed);
  const auto half = publicHalf(secret);
  const auto blob = sshString(kKeyType) + sshString(half);

  const auto check = half.substr(0, 4);
  auto section = check + check + blob + sshString(secret + half) + sshString("bivy");
  for (char padding = 1; section.size() % kBlockBytes != 0; ++padding) section += padding;
  const auto body =
      encodeBase64(std::string("openssh-key-v1") + '\0' + sshString("none") + sshString("none") +
                   sshString("") + sshNumber(1) + sshString(blob) + sshString(section));

  std::string armored = "-----BEGIN OPENSSH PRIVATE KEY-----\n";
  for (std::size_t at = 0; at < body.size(); at += kLineLength) {
    armored += body.substr(at, kLineLength) + '\n';
  }
  return {std::string(kKeyType) + ' ' + encodeBase64(blob),
          armored + "-----END OPENSSH PRIVATE KEY-----\n"};
}

}  // namespace bivy::openstack
