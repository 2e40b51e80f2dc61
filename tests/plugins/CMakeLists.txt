# Plugins for the tests alone, in a directory where bivy does not look by itself.
set(directory ${PROJECT_BINARY_DIR}/tests/plugins)

bivy_add_plugin(probe probe.cpp)
bivy_add_plugin(slow slow.cpp)
set_target_properties(plugin_probe plugin_slow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${directory})

# In C, which also proves that the ABI header is.
foreach(fault future short nameless garbled)
  add_library(plugin_${fault} MODULE faulty.c)
  string(TOUPPER ${fault} macro)
  target_compile_definitions(plugin_${fault} PRIVATE ${macro})
  target_include_directories(plugin_${fault} PRIVATE ${PROJECT_SOURCE_DIR}/sdk/protocol/include)
  set_target_properties(plugin_${fault} PROPERTIES
    PREFIX "" OUTPUT_NAME ${fault} LIBRARY_OUTPUT_DIRECTORY ${directory})
endforeach()

# The example in C, against a copy of the header that stays as version 1 had it.
add_library(plugin_frozen MODULE ${PROJECT_SOURCE_DIR}/examples/c-plugin/toy.c)
target_include_directories(plugin_frozen PRIVATE abi_1)
target_link_libraries(plugin_frozen PRIVATE jansson)
set_target_properties(plugin_frozen PROPERTIES
  PREFIX "" OUTPUT_NAME toy LIBRARY_OUTPUT_DIRECTORY ${directory})

# Tests copy it under any name, with a description of their own. It too has the frozen header.
add_library(plugin_described MODULE described.c)
target_include_directories(plugin_described PRIVATE abi_1)
set_target_properties(plugin_described PROPERTIES
  PREFIX "" OUTPUT_NAME described LIBRARY_OUTPUT_DIRECTORY ${directory}/described)

# Only for clang-tidy and editors. The tests build the template as users do, outside this tree.
add_library(template_sources OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/sdk/template/provider.cpp)
target_link_libraries(template_sources PRIVATE bivy::sdk)
