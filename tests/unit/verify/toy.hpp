#pragma once

// What the toy provider and its cloud agree on.
//
//   POST /KIND (a Thing)   GET /KIND   GET /KIND/ID   PUT /KIND/ID (a Mark)   DELETE /KIND/ID
//
// Names are unique, a repeated token returns the first thing, and a parent cannot be deleted.

#include <bivy/mark.hpp>

namespace toy {

struct Thing {
  std::string id;
  std::string name;
  std::string parent;
  std::string token;
  bivy::Mark mark;
  bool ready = false;
};
BOOST_DESCRIBE_STRUCT(Thing, (), (id, name, parent, token, mark, ready))

}  // namespace toy
