# Plugins for the tests alone, in a directory where bivy does not look by itself.
set(directory ${PROJECT_BINARY_DIR}/tests/plugins)

bivy_add_plugin(probe probe.cpp)
set_target_properties(plugin_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${directory})

# In C, which also proves that the ABI header is.
foreach(fault future short nameless garbled)
  add_library(plugin_${fault} MODULE faulty.c)
  string(TOUPPER ${fault} macro)
  target_compile_definitions(plugin_${fault} PRIVATE ${macro})
  target_include_directories(plugin_${fault} PRIVATE ${PROJECT_SOURCE_DIR}/sdk/protocol/include)
  set_target_properties(plugin_${fault} PROPERTIES
    PREFIX "" OUTPUT_NAME ${fault} LIBRARY_OUTPUT_DIRECTORY ${directory})
endforeach()
