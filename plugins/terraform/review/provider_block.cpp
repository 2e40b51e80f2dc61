#include "plugins/terraform/review/provider_block.hpp"

#include "plugins/terraform/review/object.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

constexpr std::string_view kCredentialArguments =
    "profile access_key secret_key token shared_config_files shared_credentials_files "
    "shared_credentials_file ec2_metadata_service_endpoint";

bool isEmpty(const std::optional<Json>& value) {
  return value && (value->is_null() || *value == Json("") || *value == Json(JsonArray()) ||
                   *value == Json(JsonObject()));
}

class Reader {
 public:
  Reader(const Configuration& configuration, const Declaration& provider, const Allowed& allowed)
      : configuration_(configuration), provider_(provider), allowed_(allowed) {}

  ProviderBlock read() && {
    result_.title = provider_.title;
    result_.region = readRegion();
    for (const auto* block : provider_.blocks) {
      checkAccount(*block);
      checkEndpoints(*block);
      checkIgnoredTags(*block);
    }
    result_.mayOverrideMark = std::ranges::any_of(
        configuration_.originsOf(provider_, "default_tags.tags").texts, isBivysKey);
    return std::move(result_);
  }

 private:
  /// An argument that is not set is null.
  std::optional<Json> valueOf(const hcl::Block& block, std::string_view name) const {
    const auto* expression = block.argument(name);
    if (expression == nullptr) return Json();
    return configuration_.evaluate(*provider_.module, *expression);
  }

  /// Leaves out the dynamic blocks that are known to repeat no times.
  std::vector<const hcl::Block*> blocksIn(const hcl::Block& parent, std::string_view type) const {
    std::vector<const hcl::Block*> blocks;
    for (const auto& [body, forEach] : hcl::nested(parent, type)) {
      if (forEach == nullptr || !isEmpty(configuration_.evaluate(*provider_.module, *forEach))) {
        blocks.push_back(body);
      }
    }
    return blocks;
  }

  void refuse(std::string_view reason) {
    result_.refusals.push_back(fmt::format("{}: {}", provider_.title, reason));
  }

  /// The blocks of override files must agree.
  std::optional<std::string> readRegion() const {
    std::set<std::string> regions;
    for (const auto* block : provider_.blocks) {
      const auto region = valueOf(*block, "region");
      if (isEmpty(region)) continue;
      if (!region || !region->is_string()) return std::nullopt;
      regions.emplace(region->get_string());
    }
    // bivy gives the program its first region in the environment.
    if (regions.empty()) return allowed_.regions.front();
    return regions.size() == 1 ? std::optional(*regions.begin()) : std::nullopt;
  }

  void checkAccount(const hcl::Block& block) {
    // The provider itself then stops in any other account.
    if (valueOf(block, "allowed_account_ids") == Json(JsonArray{Json(allowed_.account)})) return;
    const auto mayLeave = [&](std::string_view setting) {
      refuse(fmt::format(
          "{} may lead to another account than {}, where bivy would not find the objects; remove "
          "it, or add allowed_account_ids = [\"{}\"]",
          setting, allowed_.account, allowed_.account));
    };
    for (const auto name : split(kCredentialArguments, ' ')) {
      if (!isEmpty(valueOf(block, name))) mayLeave(name);
    }
    for (const auto* type : {"assume_role", "assume_role_with_web_identity"}) {
      for (const auto* role : blocksIn(block, type)) {
        const auto arn = valueOf(*role, "role_arn");
        if (isEmpty(arn)) continue;
        const auto text = arn ? textAt(*arn, "") : "";
        const auto fields = split(text, ':');
        if (fields.size() < 5 || fields[4] != allowed_.account) mayLeave(type);
      }
    }
  }

  void checkEndpoints(const hcl::Block& block) {
    for (const auto* endpoints : blocksIn(block, "endpoints")) {
      for (const auto& argument : endpoints->arguments) {
        if (isEmpty(valueOf(*endpoints, argument.first))) continue;
        refuse(
            "endpoints sends its calls where bivy would not look; remove the block, and set "
            "AWS_ENDPOINT_URL_<SERVICE> for both");
        return;
      }
    }
  }

  void checkIgnoredTags(const hcl::Block& block) {
    for (const auto* ignored : blocksIn(block, "ignore_tags")) {
      for (const std::string_view list : {"keys", "key_prefixes"}) {
        const auto entries = valueOf(*ignored, list);
        result_.mayIgnoreMark = result_.mayIgnoreMark || !entries;
        if (!entries) continue;
        for (const auto* entry : valuesAt(*entries, "")) {
          const auto text = textAt(*entry, "");
          const auto hides = [&](const auto& tag) {
            return list == "keys" ? tag.first == text : tag.first.starts_with(text);
          };
          if (std::ranges::none_of(allowed_.mark, hides)) continue;
          refuse(
              fmt::format("ignore_tags hides bivy's mark; remove \"{}\" from its {}", text, list));
        }
      }
    }
  }

  const Configuration& configuration_;
  const Declaration& provider_;
  const Allowed& allowed_;
  ProviderBlock result_;
};

}  // namespace

ProviderBlock readProviderBlock(const Configuration& configuration, const Declaration& provider,
                                const Allowed& allowed) {
  return Reader(configuration, provider, allowed).read();
}

}  // namespace bivy::terraform
