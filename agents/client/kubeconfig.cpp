#include "agents/client/kubeconfig.hpp"

#include "core/engine/environment.hpp"

namespace bivy::client {
namespace {

/// The eks provider's kubeconfigs start the arguments of `bivy` with this text.
constexpr std::string_view kTokenCall = R"(args: ["token")";

std::string withFlags(std::string kubeconfig, const Words& flags) {
  const auto call = kubeconfig.find(kTokenCall);
  if (call == std::string::npos) return kubeconfig;
  std::string added;
  for (const auto& flag : flags) added += ", " + serialize(Json(flag));
  return kubeconfig.insert(call + kTokenCall.size(), added);
}

}  // namespace

void addTokenFlags(JsonObject& outputs, const Words& flags) {
  for (auto& output : outputs) {
    if (!output.value().is_string()) continue;
    if (output.key() == kKubeconfigOutput) {
      output.value() = withFlags(plainText(output.value()), flags);
    } else if (output.key() == "encodedKubeconfig") {
      const auto decoded = decodeBase64(plainText(output.value()));
      if (decoded) output.value() = encodeBase64(withFlags(*decoded, flags));
    }
  }
}

}  // namespace bivy::client
