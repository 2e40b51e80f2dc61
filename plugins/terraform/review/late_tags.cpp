// The tables follow version 6.46 of the AWS provider.

#include "plugins/terraform/review/late_tags.hpp"

#include "plugins/aws/marked/text_mark.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

/// A type whose text can have the mark.
struct TextArgument {
  std::string_view type;
  std::string_view name;
  std::size_t longest;
  /// What the provider sends if the argument is null.
  std::string_view byDefault;
};
constexpr TextArgument kTextArguments[] = {
    {"aws_route53_zone", "comment", 256, "Managed by Terraform"},
    {"aws_ami", "description", 255, ""},
    {"aws_ami_copy", "description", 255, ""},
};

/// A type that is tagged late if one of the arguments is set, or always if it lists none.
struct LateType {
  std::string_view type;
  std::string_view arguments;
};
constexpr LateType kLateTypes[] = {
    {"aws_ebs_snapshot_import", ""},
    {"aws_network_interface", "ipv4_prefixes ipv6_prefixes"},
    {"aws_dynamodb_table",
     "restore_source_name restore_source_table_arn restore_backup_arn import_table"},
    {"aws_ssm_parameter", "overwrite"},
};

template <class Row, std::size_t Size>
const Row* rowOf(std::string_view type, const Row (&table)[Size]) {
  const auto* row = std::ranges::find(table, type, &Row::type);
  return row == std::end(table) ? nullptr : row;
}

/// Returns the files that the program reads, in the order in which it merges them.
std::vector<std::string> filesInOrder(const StringMap& code, bool isTofu) {
  std::vector<std::string> primary;
  std::vector<std::string> overrides;
  for (const auto& file : code) {
    const auto& name = file.first;
    const std::string json = name.ends_with(".json") ? ".json" : "";
    const auto stem = name.substr(0, name.rfind('.', name.size() - json.size() - 1));
    const auto tofuName = fmt::format("{}.tofu{}", stem, json);
    const bool isRead = name == fmt::format("{}.tf{}", stem, json)
                            ? !isTofu || !code.contains(tofuName)
                            : isTofu && name == tofuName;
    if (!isRead || name == kMarksFile) continue;
    (stem == "override" || stem.ends_with("_override") ? overrides : primary).push_back(name);
  }
  primary.insert(primary.end(), overrides.begin(), overrides.end());
  return primary;
}

/// The provider may count bytes where `substr` counts characters, so `base64encode` measures the
/// text. `own` has lines to itself, as it may be a heredoc.
std::string overrideOf(const TextArgument& argument, const std::string& label,
                       const std::string& own, const std::string& textMark) {
  const auto room = argument.longest - std::min(argument.longest, textMark.size() + 1);
  return fmt::format(R"(resource "{type}" "{label}" {{
  {name} = [
    for text in [for own in [
{own}
    ] : own == null ? "{byDefault}" : tostring(own)] :
    trimspace("${{[
      for size in range({room}, -1, -1) : substr(text, 0, size)
      if length(base64encode(substr(text, 0, size))) <= {encodedRoom}
    ][0]}} {mark}")
  ][0]
}}
)",
                     fmt::arg("type", argument.type), fmt::arg("label", label),
                     fmt::arg("name", argument.name), fmt::arg("own", own),
                     fmt::arg("byDefault", argument.byDefault), fmt::arg("room", room),
                     fmt::arg("encodedRoom", room / 3 * 4), fmt::arg("mark", textMark));
}

/// Returns the expression that counts for an argument, or null if no block sets it.
const hcl::Expression* expressionOf(const Declaration& declaration, std::string_view name) {
  const hcl::Expression* last = nullptr;
  for (const auto* block : declaration.blocks) {
    if (const auto* expression = block->argument(name)) last = expression;
  }
  return last;
}

bool hasTextMark(const Object& object, const Declaration& declaration, std::string_view argument,
                 const std::string& textMark) {
  const auto isMarked = [&](const std::string& text) {
    return text.ends_with(textMark) && !aws::marked::tagsInText(text).empty();
  };
  if (!object.isUnknown(argument)) return isMarked(object.text(argument));
  // The plan shows nothing of a text that is partly unknown.
  const auto* expression = expressionOf(declaration, argument);
  return expression != nullptr && std::ranges::any_of(*expression, [&](const hcl::Token& token) {
           return isMarked(token.text);
         });
}

bool isSet(const Object& object, const Declaration& declaration, std::string_view argument) {
  // The provider computes some of these if the module does not set them.
  if (object.isUnknown(argument) && expressionOf(declaration, argument) != nullptr) return true;
  return std::ranges::any_of(valuesAt(object.values, argument), [](const Json* value) {
    return *value != Json(false) && *value != Json("");
  });
}

}  // namespace

std::string marksOverride(const StringMap& code, bool isTofu, const std::string& textMark) {
  std::map<std::pair<const TextArgument*, std::string>, std::string> ownValues;
  for (const auto& name : filesInOrder(code, isTofu)) {
    // The review reports a file that cannot be parsed.
    for (const auto& block : hcl::parse(name, code.at(name)).value_or(hcl::Block()).blocks) {
      if (block.type != "resource" || block.labels.size() != 2) continue;
      const auto* argument = rowOf(block.labels[0], kTextArguments);
      if (argument == nullptr) continue;
      auto& own = ownValues.try_emplace({argument, block.labels[1]}, "null").first->second;
      const auto written = block.written.find(argument->name);
      if (written != block.written.end()) own = written->second;
    }
  }
  std::string text;
  for (const auto& [resource, own] : ownValues) {
    text += overrideOf(*resource.first, resource.second, own, textMark);
  }
  return text;
}

bool isMarkedLate(const Object& object, const Configuration& configuration,
                  const std::string& textMark) {
  if (!object.isAws() || !object.isNew) return false;
  if (const auto* argument = rowOf(object.type, kTextArguments)) {
    return !hasTextMark(object, configuration.declarationOf(object.resource), argument->name,
                        textMark);
  }
  const auto* late = rowOf(object.type, kLateTypes);
  if (late == nullptr) return false;
  const auto declaration = configuration.declarationOf(object.resource);
  return late->arguments.empty() ||
         std::ranges::any_of(split(late->arguments, ' '), [&](std::string_view argument) {
           return isSet(object, declaration, argument);
         });
}

}  // namespace bivy::terraform
