#include "core/manifest/secrets.hpp"

#include "core/manifest/references.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace bivy {

Resource maskFields(const Resource& resource, const std::vector<std::string>& paths) {
  if (paths.empty()) return resource;
  auto document = toJson(resource);
  forEachText(document, "", [&](Json& text, const std::string& path) {
    const auto covers = [&](const std::string& field) {
      return path == field || path.starts_with(field + '.') || path.starts_with(field + '[');
    };
    if (std::ranges::any_of(paths, covers)) text = "[secret]";
  });
  return fromJson<Resource>(document).value();
}

Requests withoutSecrets(Requests requests) {
  requests.document = maskFields(requests.document, requests.secretFields);
  requests.vars.clear();
  return requests;
}

bool maskVariables(std::string& text, const JsonObject& vars) {
  const auto before = text;
  for (const auto& [name, value] : vars) {
    const auto given = plainText(value);
    if (given.size() < kShortestSecret) continue;
    boost::replace_all(text, given, fmt::format("${{var.{}}}", std::string_view(name)));
  }
  return text != before;
}

Part withoutSecrets(Part part) {
  part.plan.spec.clear();
  part.outputs.clear();
  part.seed.clear();
  part.saved.reset();
  return part;
}

}  // namespace bivy
