add_executable(load load.cpp)
target_link_libraries(load PRIVATE bivy_stubs fmt::fmt)
set_target_properties(load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
