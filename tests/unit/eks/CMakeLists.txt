bivy_add_test(eks parts_test.cpp plan_test.cpp)
target_link_libraries(test_eks PRIVATE bivy::eks)
