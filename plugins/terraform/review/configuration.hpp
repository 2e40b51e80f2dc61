#pragma once

// A plan's tree of modules, joined with the files that declare them.

#include "plugins/terraform/review/hcl.hpp"

#include <bivy/json.hpp>

#include <list>
#include <optional>
#include <set>

namespace bivy::terraform {

/// All the instances of one module call, or the root.
struct Module {
  /// Such as `module.a.module.b.`; empty for the root.
  std::string prefix;
  /// The label of the call in `parent`.
  std::string name;
  const Module* parent = nullptr;
  std::vector<const hcl::Block*> blocks;

  /// Returns several blocks if override files add to one.
  std::vector<const hcl::Block*> find(std::string_view type,
                                      const std::vector<std::string>& labels) const;
};

/// The blocks that declare a resource, a module call or a provider, and the module that has them.
struct Declaration {
  const Module* module = nullptr;
  std::vector<const hcl::Block*> blocks;
  /// For messages, such as `provider aws.east`.
  std::string title;
};

/// What an expression is computed from, after following locals, variables and modules' outputs.
struct Origins {
  /// Resources as in `Object::resource`, each with the attribute that is read, if one is named.
  std::set<std::pair<std::string, std::string>> reads;
  std::set<std::string> functions;
  std::set<std::string> texts;
};

class Configuration {
 public:
  /// Fails if a module of the plan has no folder among `sources`.
  Result<> read(const Json& plan, const StringMap& sources);

  /// The result has no blocks if the plan has no such resource.
  Declaration declarationOf(const std::string& resource) const;
  /// The result has no blocks if the module leaves the provider to its environment.
  Declaration providerOf(const std::string& resource) const;

  /// Returns what the argument at a path such as `launch_template.id` is computed from.
  Origins originsOf(const Declaration& declaration, std::string_view path) const;
  /// Returns the resources that are applied before this one, as far as it names them.
  std::set<std::string> dependenciesOf(const Declaration& declaration) const;

  /// Returns the value of an expression made of literals, variables, locals, lists, comparisons and
  /// conditions. Any other has no value here.
  std::optional<Json> evaluate(const Module& module, const hcl::Expression& expression) const;

 private:
  class Evaluator;
  class Tracer;

  struct Folder {
    std::list<hcl::Block> files;
    /// The resources, calls, variables and outputs that its files declare.
    std::set<std::string> declared;
  };

  struct Resource {
    const Module* module;
    std::string type;
    std::string name;
    std::string providerKey;
  };

  Result<> addModule(const Json& described, Module module);

  std::map<std::string, Folder> folders_;
  /// Why each file that could not be parsed was left out.
  std::vector<std::string> unreadable_;
  /// By prefix.
  std::map<std::string, Module> modules_;
  std::map<std::string, Resource> resources_;
  JsonObject variables_;
};

}  // namespace bivy::terraform
