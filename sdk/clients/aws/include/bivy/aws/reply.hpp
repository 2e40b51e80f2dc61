#pragma once

#include <bivy/host.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::aws {

/// An element of a reply.
struct Xml {
  std::string name;
  std::string value;
  std::vector<Xml> children;

  /// The first element at a path such as `attachment/instanceId`, or one with no name.
  const Xml& at(std::string_view path) const;
  const std::string& text(std::string_view path) const { return at(path).value; }
  const std::vector<Xml>& items(std::string_view path) const { return at(path).children; }
};

/// The root element, if `text` is a whole document.
std::optional<Xml> parseXml(std::string_view text);

/// Writes an element for a request, with `xmlns` as its namespace if there is one.
std::string writeXml(const Xml& root, std::string_view xmlns = {});

/// What a response that is not a success means. `operation` is such as `ec2:CreateVpc`.
Error errorOf(const HttpResponse& response, std::string_view operation);

/// AWS said by a code that it does not know the object. As new objects take a while to show, the
/// class of such an error is `Transient`.
bool isNotFound(const Error& error);

/// Turns "not found" into no value, and leaves every other error one.
template <class T>
Result<std::optional<T>> ifFound(Result<T> result) {
  if (result) return std::optional<T>(*std::move(result));
  if (isNotFound(result.error())) return std::optional<T>();
  return Failure(std::move(result).error());
}

}  // namespace bivy::aws
