bivy_add_test(local fixture.cpp process_test.cpp storage_test.cpp)
target_link_libraries(test_local PRIVATE bivy::protocol ${CMAKE_DL_LIBS})
add_dependencies(test_local plugin_local)
