#include "agents/import/import.hpp"

namespace bivy::import {

Problems translate(const std::string&, std::vector<Document>&, const Options&, Problems&) {
  return {};
}

}  // namespace bivy::import
