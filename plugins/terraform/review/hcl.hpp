#pragma once

// Reads the structure of a module's files. A plan's JSON leaves out locals, dynamic blocks and
// `lifecycle`, and the review needs all three.

#include <bivy/error.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::terraform::hcl {

struct Token {
  enum class Type { Name, Number, Text, Symbol, Open, Close, Newline };
  Type type;
  std::string text;
  /// How far the lexer had read when it added the token. This is valid only during `parse`.
  const char* end = nullptr;

  bool isSymbol(std::string_view symbol) const { return type == Type::Symbol && text == symbol; }
  bool opens(std::string_view bracket) const { return type == Type::Open && text == bracket; }
};

/// The tokens of an expression, with no comments and no line breaks. A string that has
/// interpolations is bracketed by `"`, and each interpolation by `(`.
using Expression = std::vector<Token>;

struct Block {
  std::string type;
  std::vector<std::string> labels;
  std::map<std::string, Expression, std::less<>> arguments;
  std::vector<Block> blocks;
  /// The text of each argument, in the native syntax. A JSON array or object has none.
  std::map<std::string, std::string, std::less<>> written;

  /// Returns null if the block does not set the argument.
  const Expression* argument(std::string_view name) const;
};

/// A block inside another one.
struct Nested {
  const Block* body;
  /// The `for_each` of a dynamic block, or null for a plain one.
  const Expression* forEach = nullptr;
};

/// Returns the plain and the dynamic blocks of that type in `parent`.
std::vector<Nested> nested(const Block& parent, std::string_view type);

/// Returns a file as one block. `path` decides between the native syntax and JSON.
Result<Block> parse(const std::string& path, std::string_view text);

}  // namespace bivy::terraform::hcl
