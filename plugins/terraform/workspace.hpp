#pragma once

// Runs Terraform or OpenTofu on a private view of a module. A verb is called again after each
// program, so every step here takes effect only the first time.

#include "plugins/terraform/module.hpp"

#include <filesystem>

namespace bivy::terraform {

/// Returns `wanted`, or without that the first of the two programs that is on the PATH.
Result<std::string> findProgram(const std::optional<std::string>& wanted);

class Workspace {
 public:
  /// `variables` are added to the program's environment.
  static Result<Workspace> open(Host& host, std::string program, StringMap variables);

  /// Fetches a module source, and returns the folder that then has the module.
  Result<std::filesystem::path> fetch(const Config& config);

  /// Lays out the module of `folder` or else of `saved`, gives it a private backend with the saved
  /// state in it, and installs its providers and child modules.
  Result<> initialize(const std::optional<std::filesystem::path>& folder, const Saved& saved,
                      const JsonObject& vars);
  /// Writes `kMarksFile` into each module that needs it and lies in the workspace. The review finds
  /// the objects of any other unmarked.
  Result<> markTexts(const std::string& textMark);
  /// Returns the lock file that names the installed providers, if there are any.
  std::optional<std::string> lockFile() const;

  /// Makes a plan, and returns it as the text of its JSON form.
  Result<std::string> plan();
  /// Returns the code of the module and of all its child modules, by path.
  Result<StringMap> sources() const;
  /// Applies that plan. `save` is committed first.
  Result<> apply(JsonObject save);
  Result<> destroy(JsonObject save);
  Result<Json> state() const;

  /// Returns what `make` has returned in the first of the verb's calls.
  Result<JsonObject> once(const std::string& name, const std::function<Result<JsonObject>()>& make);

 private:
  Workspace(Host& host, std::string program, StringMap variables, std::filesystem::path folder);

  /// Returns the command `name`, which only reads and prints nothing but its errors.
  Program command(const std::string& name, Words flags) const;
  Result<> savePlan(Words flags);
  /// Returns the program's output, or its complaint as an error.
  Result<std::string> run(const Program& program);

  Host& host_;
  std::string program_;
  StringMap variables_;
  std::filesystem::path folder_;
  std::filesystem::path root_;
};

}  // namespace bivy::terraform
