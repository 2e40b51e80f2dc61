#include "core/manifest/settings_file.hpp"

#include "core/manifest/schema.hpp"

namespace bivy {

tl::expected<SettingsFile, Problem> SettingsFile::parse(const std::string& path, std::string bytes,
                                                        std::string_view schema) {
  auto documents = readYaml(path, std::move(bytes));
  if (!documents) return tl::unexpected(documents.error());
  if (documents->size() > 1) {
    return tl::unexpected(Problem{.file = path, .message = "it may hold only one document"});
  }
  auto document = documents->empty() ? Document{JsonObject()} : std::move(documents->front());
  SchemaCheck check;
  check.conform(document.root, parseJson(schema).and_then(Schema::parse).value(), "");
  return SettingsFile{path, std::move(document), std::move(check.findings)};
}

Problems SettingsFile::problems() const {
  Problems problems;
  for (const auto& [field, message] : findings) {
    problems.push_back({path, document.positionOf(field), field, message});
  }
  return problems;
}

}  // namespace bivy
