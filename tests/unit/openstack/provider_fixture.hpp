#pragma once

#include "plugins/openstack/config.hpp"
#include "plugins/openstack/kinds.hpp"
#include "tests/unit/openstack/fake_openstack.hpp"

namespace bivy::openstack::test {

inline const std::string kUid = "0123456789abcdef0123456789abcdef";
inline const std::string kMarked = "'description':'bivy " + kUid + " part 1'";

inline Object objectIn(const std::string& text) {
  return Object(parseJson(answer(text).body).value());
}

inline Config configOf(const std::string& text) {
  return fromJsonText<Config>(answer(text).body).value();
}

class OpenStackKinds : public OpenStackTest {
 protected:
  const sdk::Removable<Session>& kindNamed(const std::string& name) const {
    return **std::ranges::find(kinds, name, [](const auto& each) { return each->info().name; });
  }

  Result<Removal> destroy(const char* name) {
    return kindNamed(name).destroy(session, {.uid = kUid, .kind = name, .id = "x"});
  }

  Kinds kinds = allKinds();
  Directory directory;
  Session session{cloud, login, directory, scope};
};

}  // namespace bivy::openstack::test
