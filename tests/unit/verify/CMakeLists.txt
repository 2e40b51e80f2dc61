bivy_add_plugin(toy toy.cpp)
set_target_properties(plugin_toy PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/verify)

bivy_add_test(verify conformance_test.cpp)
target_link_libraries(test_verify PRIVATE bivy::conformance)
target_compile_definitions(test_verify PRIVATE TOY_PLUGIN="$<TARGET_FILE:plugin_toy>")
add_dependencies(test_verify plugin_toy)
