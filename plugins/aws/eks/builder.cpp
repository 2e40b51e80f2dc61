#include "plugins/aws/eks/builder.hpp"

#include "plugins/aws/limits.hpp"

#include <bivy/encoding.hpp>

#include <cctype>
#include <span>

namespace bivy::eks {
namespace {

/// Of AWS's 50, the rest are kept for the mark, its labels and a name.
constexpr std::size_t kMostTags = 30;
constexpr std::size_t kLongestTagKey = 127;

/// IAM takes the fewest characters. Which letters beyond ASCII it takes is left to it.
bool suitsEveryService(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter > 127 ||
           std::string_view(" _.:/=+-@").find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

std::string lowerCase(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

Result<> checkInlinePolicy(const JsonObject& document, const std::string& field) {
  constexpr std::ptrdiff_t kLongest = 10240;
  if (!document.contains("Statement")) return invalidField(field, "needs a Statement");
  // IAM counts characters, and leaves out spaces.
  const auto length = std::ranges::count_if(bivy::serialize(document), [](unsigned char byte) {
    return byte != ' ' && (byte & 0xC0) != 0x80;
  });
  if (length <= kLongest) return {};
  return invalidField(field, fmt::format("has {} characters, and IAM takes {}; make it a managed "
                                         "policy, and list that in policies",
                                         length, kLongest));
}

Result<> requireNewName(const Plan& plan, const std::string& name, const std::string& field) {
  for (const auto& part : plan.parts) {
    const auto* other = part.kind == aws::kRole ? part.spec.if_contains("name") : nullptr;
    if (other == nullptr || lowerCase(std::string(other->as_string())) != lowerCase(name)) continue;
    return invalidField(field, "another role has this name; choose another, or give its arn");
  }
  return {};
}

}  // namespace

Result<aws::Tags> PartsBuilder::checkedTags(const aws::Tags& more, const std::string& field) const {
  for (const auto& [key, value] : more) {
    const auto problem = [&](std::string_view what) {
      return invalidField(field, fmt::format("the tag \"{}\" {}", key, what));
    };
    const auto lower = lowerCase(key);
    if (lower.starts_with("aws:") || lower.starts_with("bivy.dev/") ||
        lower.starts_with("eks.bivy.dev/")) {
      return problem("has a reserved prefix; choose another key");
    }
    const auto differsInCase = [&](const auto& other) {
      return other.first != key && lowerCase(other.first) == lower;
    };
    if (commonTags.contains(key) && std::ranges::any_of(commonTags, differsInCase)) {
      return problem("differs from another only in case, which IAM refuses; remove one");
    }
    if (key.empty() || key.size() > kLongestTagKey) return problem("needs a key of 1 to 127 bytes");
    if (!suitsEveryService(key + value)) {
      return problem("may have only letters, digits, spaces and _.:/=+-@");
    }
  }
  auto all = tags(more);
  if (all.size() <= kMostTags) return all;
  return invalidField(field, fmt::format("an object can take {} tags beside bivy's own, not {}",
                                         kMostTags, all.size()));
}

std::string keyWord(const std::string& text) {
  constexpr std::size_t kLongest = 24;
  constexpr std::size_t kHashLength = 8;
  auto word = lowerCase(text);
  std::ranges::replace_if(
      word, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  if (word == text && word.size() <= kLongest) return word;
  return word.substr(0, kLongest - kHashLength - 1) + '_' + sha256Hex(text).substr(0, kHashLength);
}

JsonObject withoutEmpty(const JsonObject& settings) {
  JsonObject kept;
  for (const auto& [name, value] : settings) {
    const Json pruned = value.is_object() ? Json(withoutEmpty(value.get_object())) : value;
    if (pruned != JsonObject{} && pruned != JsonArray{}) kept.emplace(name, pruned);
  }
  return kept;
}

std::string upperCase(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

Result<> requireAlone(const std::string& field, Given first, std::initializer_list<Given> others) {
  Names clashing;
  for (const auto& [name, isGiven] : others) {
    if (isGiven) clashing.emplace_back(name);
  }
  if (!first.isGiven || clashing.empty()) return {};
  return invalidField(
      fmt::format("{}.{}", field, first.name),
      fmt::format("stands instead of {}: remove one or the other", fmt::join(clashing, " and ")));
}

Result<PlannedRole> addRole(PartsBuilder& builder, const RolePurpose& purpose,
                            const RoleConfig& config, const std::string& field) {
  BIVY_TRY(requireAlone(field, {"arn", config.arn.has_value()},
                        {{"policies", !config.policies.empty()},
                         {"inlinePolicy", config.inlinePolicy.has_value()},
                         {"permissionsBoundary", config.permissionsBoundary.has_value()},
                         {"name", config.name.has_value()}}));
  if (config.arn) return PlannedRole{{.borrowedArn = *config.arn}};
  if (config.inlinePolicy) {
    BIVY_TRY(checkInlinePolicy(*config.inlinePolicy, field + ".inlinePolicy"));
  }

  auto spec = purpose.trust;
  spec.tags = builder.tags(spec.tags);
  spec.name = config.name;
  spec.permissionsBoundary =
      config.permissionsBoundary ? config.permissionsBoundary : builder.permissionsBoundary;
  const bool trustsPart = spec.webIdentity && !spec.webIdentity->borrowedArn;
  auto needs = trustsPart ? Keys{spec.webIdentity->provider} : Keys{};
  const auto role = purpose.name + "-role";
  if (config.name) {
    BIVY_TRY(requireNewName(builder.plan, *config.name, field + ".name"));
    needs.push_back(builder.addPointer(role, aws::kNamedRoleTag, *config.name));
  }
  const auto first = builder.plan.parts.size();
  builder.add(role, aws::kRole, spec, {}, needs);

  // One of AWS's policies may be listed by its ARN, by its name, or needlessly.
  const auto identity = [](const std::string& policy) {
    const bool isUsers =
        policy.starts_with("arn:") && policy.find(":iam::aws:") == std::string::npos;
    return isUsers ? policy : aws::nameInArn(policy);
  };
  auto policies = purpose.policies;
  for (const auto& policy : config.policies) {
    const auto isSame = [&](const auto& each) { return identity(each.second) == identity(policy); };
    if (std::ranges::any_of(policies, isSame)) continue;
    const auto word = keyWord(identity(policy));
    policies.emplace(fmt::format("{}.policy-{}", role, word), policy);
  }

  Keys parts{role};
  for (const auto& [key, policy] : policies) {
    parts.push_back(
        builder.add(key, aws::kPolicyAttachment, aws::PolicyAttachmentSpec{role, policy}, {role}));
  }
  if (config.inlinePolicy) {
    parts.push_back(builder.add(role + ".inline-policy", aws::kInlinePolicy,
                                aws::InlinePolicySpec{role, *config.inlinePolicy}, {role}));
  }
  for (auto& part : std::span(builder.plan.parts).subspan(first))
    part.userNamed = config.name.has_value();
  return PlannedRole{{role}, parts};
}

JsonObject withStatement(const std::optional<JsonObject>& policy, const Names& actions,
                         const std::string& resource) {
  auto document = policy.value_or(JsonObject{{"Version", "2012-10-17"}});
  auto& statements = document["Statement"];
  if (!statements.is_array()) statements = JsonArray(statements.is_null() ? 0 : 1, statements);
  statements.get_array().push_back(
      {{"Effect", "Allow"}, {"Action", toJson(actions)}, {"Resource", resource}});
  return document;
}

RolePurpose nodePurpose(const std::string& name) {
  return {name,
          {"ec2.amazonaws.com"},
          {{name + "-worker-policy", "AmazonEKSWorkerNodePolicy"},
           {name + "-cni-policy", "AmazonEKS_CNI_Policy"},
           {name + "-registry-policy", "AmazonEC2ContainerRegistryReadOnly"}}};
}

Result<> checkTaints(const std::vector<Taint>& taints, const std::string& field) {
  for (int index = 0; const auto& taint : taints) {
    const auto item = fmt::format("{}[{}]", field, index++);
    BIVY_TRY(aws::checkKubernetesKey(taint.key, item + ".key"));
    BIVY_TRY(aws::checkKubernetesValue(taint.value.value_or(""), item + ".value"));
  }
  return requireDistinct(taints, field, "",
                         [](const Taint& taint) { return taint.key + ':' + taint.effect; });
}

}  // namespace bivy::eks
