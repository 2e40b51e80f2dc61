#include "agents/verify/junit.hpp"

#include "core/model/text.hpp"

#include <pugixml.hpp>

#include <sstream>

namespace bivy::junit {
namespace {

void count(pugi::xml_node total, Outcome outcome) {
  for (const auto& [name, counts] : {std::pair{"tests", true},
                                     {"failures", outcome == Outcome::Failed},
                                     {"errors", outcome == Outcome::Error},
                                     {"skipped", outcome == Outcome::Skipped}}) {
    auto tally = total.attribute(name);
    if (tally.empty()) tally = total.append_attribute(name);
    tally = tally.as_int() + (counts ? 1 : 0);
  }
}

}  // namespace

std::string toXml(const std::string& name, const std::vector<Case>& cases) {
  pugi::xml_document document;
  auto root = document.append_child("testsuites");
  root.append_attribute("name") = name.c_str();
  for (const auto& each : cases) {
    auto suite = root.find_child_by_attribute("testsuite", "name", each.suite.c_str());
    if (suite.empty()) {
      suite = root.append_child("testsuite");
      suite.append_attribute("name") = each.suite.c_str();
    }
    count(root, each.outcome);
    count(suite, each.outcome);
    auto test = suite.append_child("testcase");
    test.append_attribute("classname") = each.suite.c_str();
    test.append_attribute("name") = printable(each.name).c_str();
    test.append_attribute("time") =
        fmt::format("{:.3f}", std::chrono::duration<double>(each.time).count()).c_str();
    if (each.outcome == Outcome::Passed) continue;
    auto detail = test.append_child(each.outcome == Outcome::Failed  ? "failure"
                                    : each.outcome == Outcome::Error ? "error"
                                                                     : "skipped");
    detail.append_attribute("message") = printable(each.message).c_str();
    if (!each.type.empty()) detail.append_attribute("type") = each.type.c_str();
  }
  std::ostringstream text;
  document.save(text, "  ");
  return std::move(text).str();
}

}  // namespace bivy::junit
