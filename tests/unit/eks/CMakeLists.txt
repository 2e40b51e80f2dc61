bivy_add_test(eks eks_test.cpp)
target_link_libraries(test_eks PRIVATE bivy::eks)
