bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(local
  launch.cpp
  posix.cpp
  process.cpp
  process_tree.cpp
  provider.cpp
  root.cpp
  storage.cpp)
target_link_libraries(plugin_local PRIVATE ${CMAKE_DL_LIBS})

add_executable(bivy-supervisor supervisor/main.cpp)
target_include_directories(bivy-supervisor PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(bivy-supervisor PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/bivy)
add_dependencies(plugin_local bivy-supervisor)
