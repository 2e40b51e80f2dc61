bivy_add_test(base base_test.cpp)
target_link_libraries(test_base PRIVATE bivy::base)
