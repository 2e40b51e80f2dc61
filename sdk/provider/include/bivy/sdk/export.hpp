#pragma once

#include <bivy/abi.h>
#include <bivy/sdk/provider.hpp>

namespace bivy::sdk::detail {

const bivy_plugin* exportProvider(const bivy_host* host, Verbs& (*instance)()) noexcept;

}  // namespace bivy::sdk::detail

/// Makes a default-constructible provider the plugin. Write it once, outside any namespace.
#define BIVY_EXPORT_PROVIDER(Type)                                                 \
  extern "C" const bivy_plugin* bivy_plugin_init(const bivy_host* host) {          \
    return ::bivy::sdk::detail::exportProvider(host, []() -> ::bivy::sdk::Verbs& { \
      static Type provider;                                                        \
      return provider;                                                             \
    });                                                                            \
  }
