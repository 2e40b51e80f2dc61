// The two questions that the review asks of an expression: its value, and its origins.

#include "plugins/terraform/review/configuration.hpp"
#include "plugins/terraform/review/object.hpp"

#include <algorithm>
#include <span>

namespace bivy::terraform {
namespace {

using Tokens = std::span<const hcl::Token>;
using Type = hcl::Token::Type;
using Value = std::optional<Json>;

/// Returns the length of the first token, or of the whole bracket that it opens.
std::size_t firstTerm(Tokens tokens) {
  std::size_t length = 0;
  int open = 0;
  for (const auto& token : tokens) {
    ++length;
    open +=
        static_cast<int>(token.type == Type::Open) - static_cast<int>(token.type == Type::Close);
    if (open <= 0) break;
  }
  return length;
}

/// Returns the place of the first such symbol outside all brackets, or the size.
std::size_t placeOf(Tokens tokens, std::string_view symbol) {
  std::size_t place = 0;
  while (place < tokens.size() && !tokens[place].isSymbol(symbol)) {
    place += firstTerm(tokens.subspan(place));
  }
  return place;
}

/// Returns the names in a reference such as `aws_subnet.public[0].id`, which begins `tokens`.
std::vector<std::string> namesIn(Tokens tokens) {
  std::vector<std::string> names{tokens[0].text};
  for (tokens = tokens.subspan(1); tokens.size() > 1;) {
    if (tokens[0].opens("[")) {
      tokens = tokens.subspan(firstTerm(tokens));
    } else if (tokens[0].isSymbol(".")) {
      if (tokens[1].type == Type::Name) names.push_back(tokens[1].text);
      tokens = tokens.subspan(2);
    } else {
      break;
    }
  }
  return names;
}

using Expressions = std::vector<const hcl::Expression*>;

Expressions argumentsOf(const std::vector<const hcl::Block*>& blocks, std::string_view name) {
  Expressions found;
  for (const auto* block : blocks) {
    if (const auto* argument = block->argument(name)) found.push_back(argument);
  }
  return found;
}

Declaration callOf(const Module& module) {
  return {module.parent, module.parent->find("module", {module.name})};
}

}  // namespace

class Configuration::Evaluator {
 public:
  explicit Evaluator(const Configuration& configuration) : configuration_(configuration) {}

  Value evaluate(const Module& module, Tokens tokens) {
    // These limits keep a circle or a huge expression from taking the stack or the time.
    if (tokens.empty() || depth_ > 100 || ++steps_ > 10'000) return std::nullopt;
    ++depth_;
    auto value = evaluateOperators(module, tokens);
    --depth_;
    return value;
  }

 private:
  Value evaluateOperators(const Module& module, Tokens tokens) {
    if (const auto question = placeOf(tokens, "?"); question < tokens.size()) {
      const auto condition = evaluate(module, tokens.first(question));
      const auto branches = tokens.subspan(question + 1);
      const auto colon = placeOf(branches, ":");
      if (!condition || !condition->is_bool() || colon >= placeOf(branches, "?")) return {};
      return evaluate(module,
                      condition->get_bool() ? branches.first(colon) : branches.subspan(colon + 1));
    }
    if (std::min(placeOf(tokens, "&&"), placeOf(tokens, "||")) < tokens.size()) return {};
    for (const std::string_view comparison : {"==", "!="}) {
      const auto place = placeOf(tokens, comparison);
      if (place == tokens.size()) continue;
      const auto left = evaluate(module, tokens.first(place));
      const auto right = evaluate(module, tokens.subspan(place + 1));
      if (!left || !right) return {};
      // A variable's value may not have been converted to its type yet.
      if (left->kind() != right->kind() && !left->is_null() && !right->is_null()) return {};
      return Json((*left == *right) == (comparison == "=="));
    }
    if (tokens[0].isSymbol("!")) {
      const auto operand = evaluate(module, tokens.subspan(1));
      return operand && operand->is_bool() ? Value(!operand->get_bool()) : Value();
    }
    if (tokens.size() == 1) return literal(tokens[0]);
    if (tokens[0].type == Type::Name) return evaluateReference(module, tokens);
    if (firstTerm(tokens) < tokens.size()) return {};
    return evaluateBracket(module, tokens[0].text, tokens.subspan(1, tokens.size() - 2));
  }

  static Value literal(const hcl::Token& token) {
    if (token.type == Type::Text) return Json(token.text);
    auto parsed = parseJson(token.text);
    return parsed ? Value(*std::move(parsed)) : Value();
  }

  Value evaluateBracket(const Module& module, std::string_view bracket, Tokens inside) {
    if (bracket == "(") return evaluate(module, inside);
    if (bracket == "{") return inside.empty() ? Value(JsonObject()) : Value();
    if (bracket == "[") {
      JsonArray items;
      while (!inside.empty()) {
        const auto comma = placeOf(inside, ",");
        const auto item = evaluate(module, inside.first(comma));
        if (!item) return {};
        items.push_back(*item);
        inside = inside.subspan(std::min(inside.size(), comma + 1));
      }
      return Json(std::move(items));
    }
    if (bracket != "\"") return {};
    if (firstTerm(inside) == inside.size()) return evaluate(module, inside);
    std::string text;
    for (; !inside.empty(); inside = inside.subspan(firstTerm(inside))) {
      const auto piece = evaluate(module, inside.first(firstTerm(inside)));
      if (!piece || !(piece->is_string() || piece->is_number())) return {};
      text += piece->is_string() ? std::string(piece->get_string()) : serialize(*piece);
    }
    return Json(text);
  }

  Value evaluateReference(const Module& module, Tokens tokens) {
    const auto names = namesIn(tokens);
    if (names.size() < 2 || tokens.size() != (2 * names.size()) - 1) return {};
    Value value;
    if (names[0] == "local")
      value = agreed(module, argumentsOf(module.find("locals", {}), names[1]));
    if (names[0] == "var") value = evaluateVariable(module, names[1]);
    for (const auto& name : std::span(names).subspan(2)) {
      if (!value || !value->is_object() || !value->get_object().contains(name)) return {};
      value = Json(value->at(name));
    }
    return value;
  }

  Value evaluateVariable(const Module& module, const std::string& name) {
    if (module.parent == nullptr) {
      const auto* variable = configuration_.variables_.if_contains(name);
      if (variable == nullptr || !variable->is_object()) return {};
      const auto* value = variable->get_object().if_contains("value");
      return value == nullptr ? Json() : *value;
    }
    const auto declared = module.find("variable", {name});
    const auto given = argumentsOf(callOf(module).blocks, name);
    if (given.empty()) return agreed(module, argumentsOf(declared, "default"));
    auto value = agreed(*module.parent, given);
    // A variable that is not nullable takes its default for null.
    if (value && value->is_null() && !argumentsOf(declared, "nullable").empty()) {
      const auto fallback = agreed(module, argumentsOf(declared, "default"));
      if (!fallback || !fallback->is_null()) return {};
    }
    return value;
  }

  /// Returns the value that all these definitions have.
  Value agreed(const Module& module, const Expressions& definitions) {
    Value value;
    for (const auto* definition : definitions) {
      auto next = evaluate(module, *definition);
      if (!next || (value && *value != *next)) return {};
      value = std::move(next);
    }
    return value;
  }

  const Configuration& configuration_;
  int depth_ = 0;
  int steps_ = 0;
};

/// Follows references from a list of expressions, each of them once.
class Configuration::Tracer {
 public:
  explicit Tracer(const Configuration& configuration) : configuration_(configuration) {}

  /// `owner` gives `each.value` its meaning.
  void add(const Declaration& owner, const Expressions& expressions) {
    for (const auto* expression : expressions) {
      if (expression != nullptr && seen_.emplace(owner.module, expression).second) {
        pending_.emplace_back(owner, expression);
      }
    }
  }

  void addAt(const Declaration& owner, const hcl::Block& block, std::string_view path) {
    const auto dot = path.find('.');
    add(owner, {block.argument(path.substr(0, dot))});
    if (dot == std::string_view::npos) return;
    for (const auto& [body, forEach] : hcl::nested(block, path.substr(0, dot))) {
      add(owner, {forEach});
      addAt(owner, *body, path.substr(dot + 1));
    }
  }

  void addAll(const Declaration& owner, const hcl::Block& block) {
    for (const auto& argument : block.arguments) add(owner, {&argument.second});
    for (const auto& inner : block.blocks) addAll(owner, inner);
  }

  Origins finish() {
    while (!pending_.empty()) {
      const auto [owner, expression] = std::move(pending_.back());
      pending_.pop_back();
      scan(owner, *expression);
    }
    return std::move(origins_);
  }

 private:
  void scan(const Declaration& owner, Tokens tokens) {
    // A branch that is known not to be taken is no origin.
    if (const auto question = placeOf(tokens, "?"); question < tokens.size()) {
      const auto condition =
          Evaluator(configuration_).evaluate(*owner.module, tokens.first(question));
      const auto branches = tokens.subspan(question + 1);
      const auto colon = placeOf(branches, ":");
      if (condition && condition->is_bool() && colon < placeOf(branches, "?")) {
        tokens = condition->get_bool() ? branches.first(colon) : branches.subspan(colon + 1);
      }
    }
    for (std::size_t place = 0; place < tokens.size(); ++place) {
      const auto& token = tokens[place];
      if (token.type == Type::Text) origins_.texts.insert(token.text);
      if (token.type != Type::Name || (place > 0 && tokens[place - 1].isSymbol("."))) continue;
      if (place + 1 < tokens.size() && tokens[place + 1].opens("(")) {
        origins_.functions.insert(token.text);
      } else {
        follow(owner, namesIn(tokens.subspan(place)));
      }
    }
  }

  void follow(const Declaration& owner, std::vector<std::string> names) {
    if (names.size() < 2) return;
    names.resize(4);
    const auto& module = *owner.module;
    if (names[0] == "local") {
      add({&module}, argumentsOf(module.find("locals", {}), names[1]));
    } else if (names[0] == "var") {
      followVariable(module, names[1]);
    } else if (names[0] == "each") {
      if (names[1] == "value") add(owner, argumentsOf(owner.blocks, "for_each"));
    } else if (names[0] == "module") {
      followOutput(fmt::format("{}module.{}.", module.prefix, names[1]), names[2]);
    } else if (names[0] == "data") {
      origins_.reads.emplace(fmt::format("{}data.{}.{}", module.prefix, names[1], names[2]),
                             names[3]);
    } else {
      origins_.reads.emplace(fmt::format("{}{}.{}", module.prefix, names[0], names[1]), names[2]);
    }
  }

  void followVariable(const Module& module, const std::string& name) {
    if (module.parent != nullptr) {
      const auto call = callOf(module);
      const auto given = argumentsOf(call.blocks, name);
      add(call, given);
      if (given.empty()) add({&module}, argumentsOf(module.find("variable", {name}), "default"));
    } else if (const auto* variable = configuration_.variables_.if_contains(name)) {
      for (const auto* value : valuesAt(*variable, "value")) {
        if (!value->is_object()) continue;
        for (const auto& entry : value->get_object()) origins_.texts.emplace(entry.key());
      }
    }
  }

  /// An empty name means all the module's outputs.
  void followOutput(const std::string& prefix, const std::string& name) {
    const auto child = configuration_.modules_.find(prefix);
    if (child == configuration_.modules_.end()) return;
    for (const auto* block : child->second.blocks) {
      if (block->type == "output" && (name.empty() || block->labels == std::vector{name})) {
        add({&child->second}, {block->argument("value")});
      }
    }
  }

  const Configuration& configuration_;
  std::set<std::pair<const Module*, const hcl::Expression*>> seen_;
  std::vector<std::pair<Declaration, const hcl::Expression*>> pending_;
  Origins origins_;
};

Value Configuration::evaluate(const Module& module, const hcl::Expression& expression) const {
  return Evaluator(*this).evaluate(module, expression);
}

Origins Configuration::originsOf(const Declaration& declaration, std::string_view path) const {
  Tracer tracer(*this);
  for (const auto* block : declaration.blocks) tracer.addAt(declaration, *block, path);
  return tracer.finish();
}

std::set<std::string> Configuration::dependenciesOf(const Declaration& declaration) const {
  Tracer tracer(*this);
  for (const auto* block : declaration.blocks) tracer.addAll(declaration, *block);
  for (const auto* module = declaration.module; module->parent != nullptr;
       module = module->parent) {
    const auto call = callOf(*module);
    tracer.add(call, argumentsOf(call.blocks, "depends_on"));
  }
  std::set<std::string> resources;
  for (const auto& read : tracer.finish().reads) resources.insert(read.first);
  return resources;
}

}  // namespace bivy::terraform
